// Finds Touba's commands. Whatever runs a program gets its path here.
const fs = require("node:fs");
const path = require("node:path");
const vscode = require("vscode");

const WINDOWS = process.platform === "win32";

/** The absolute path of `toubac` or `touba`. Throws an error that says what to do. */
function findProgram(name) {
  if (!vscode.workspace.isTrusted) {
    throw new Error("Touba runs no program in Restricted Mode. Use “Workspaces: Manage Workspace Trust” to allow it.");
  }
  const chosen = settings().get("binFolder");
  const environments = workspaceFolders().map((folder) => path.join(folder, ".venv", WINDOWS ? "Scripts" : "bin"));
  const onPath = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  const folders = chosen ? [inWorkspace(chosen)] : [...environments, ...onPath];
  const found = folders.map((folder) => path.join(folder, WINDOWS ? `${name}.exe` : name)).find(isProgram);
  if (!found) {
    const where = chosen ? "the folder that touba.binFolder names" : ".venv or on PATH";
    throw new Error(
      `${name} was not found in ${where}. In a clone of Touba, run: pip install ".[lsp]". ` +
        "If it is installed elsewhere, set touba.binFolder.",
    );
  }
  return found;
}

function isProgram(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

const settings = () => vscode.workspace.getConfiguration("touba");
const workspaceFolders = () => (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
const inWorkspace = (folder) => path.resolve(workspaceFolders()[0] ?? "", folder);

module.exports = { findProgram, inWorkspace, settings };
