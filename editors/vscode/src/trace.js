// The trace view: the page of `touba inspect --html`, unchanged, in an editor tab.
const { execFile } = require("node:child_process");
const fs = require("node:fs/promises");
const os = require("node:os");
const path = require("node:path");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { findProgram } = require("./programs");

const VIEW = "touba.trace";
const AS_TEXT = "workbench.action.reopenTextEditor";

const provider = {
  openCustomDocument: (uri) => ({ uri, dispose() {} }),

  async resolveCustomEditor({ uri }, panel) {
    const { webview } = panel;
    let latest = 0;
    const show = async () => {
      const turn = ++latest;
      const [html, failed] = await render(uri).then((page) => [page, false], (error) => [errorPage(error), true]);
      if (turn !== latest) return;
      webview.options = { enableScripts: !failed, enableCommandUris: failed && [AS_TEXT], localResourceRoots: [] };
      webview.html = html;
    };
    const watcher = vscode.workspace.createFileSystemWatcher(
      new vscode.RelativePattern(vscode.Uri.joinPath(uri, ".."), "*"),
    );
    const showIfOurs = (changed) => changed.path === uri.path && show();
    const listeners = vscode.Disposable.from(
      watcher,
      watcher.onDidChange(showIfOurs),
      watcher.onDidCreate(showIfOurs),
      vscode.workspace.onDidGrantWorkspaceTrust(show),
    );
    panel.onDidDispose(() => {
      latest++;
      listeners.dispose();
    });
    await show();
  },
};

async function render(uri) {
  const touba = findProgram("touba");
  if (uri.scheme !== "file") throw new Error("The trace view needs a file on a disk.");
  const folder = await fs.mkdtemp(path.join(os.tmpdir(), "touba-"));
  try {
    const page = path.join(folder, "trace.html");
    await promisify(execFile)(touba, ["inspect", uri.fsPath, "--html", page], { maxBuffer: Infinity });
    return await fs.readFile(page, "utf8");
  } finally {
    await fs.rm(folder, { recursive: true, force: true });
  }
}

function errorPage(error) {
  const text = (error.stderr || error.message).replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
  return `<!doctype html>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'">
<h2>Touba cannot show this trace</h2>
<p>${text.replaceAll("\n", "<br>")}</p>
<p><a href="command:${AS_TEXT}">Open it as text</a></p>`;
}

function showTrace(uri = vscode.window.tabGroups.activeTabGroup.activeTab?.input?.uri) {
  if (!uri) return vscode.window.showInformationMessage("Touba: open a trace file first.");
  return vscode.commands.executeCommand("vscode.openWith", uri, VIEW);
}

function registerTraceView() {
  return vscode.Disposable.from(
    vscode.window.registerCustomEditorProvider(VIEW, provider, { webviewOptions: { retainContextWhenHidden: true } }),
    vscode.commands.registerCommand("touba.showTrace", showTrace),
  );
}

module.exports = { registerTraceView };
