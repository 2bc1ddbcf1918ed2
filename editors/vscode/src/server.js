// Starts and stops `toubac lsp`.
const { execFile } = require("node:child_process");
const { promisify } = require("node:util");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { findProgram, inWorkspace, settings } = require("./programs");

class Server {
  #client;
  #turn = Promise.resolve();
  #output = vscode.window.createOutputChannel("Touba", { log: true });

  /** Requests take turns, so that two never leave two servers running. */
  restart() {
    this.#turn = this.stop().then(() => this.#start()).catch((error) => void complain(error));
    return this.#turn;
  }

  stop() {
    return this.#turn.then(async () => {
      const client = this.#client;
      this.#client = undefined;
      if (client?.isRunning()) await client.stop();
    });
  }

  async #start() {
    const command = findProgram("toubac");
    const args = ["lsp", ...settings().get("roots").map((root) => `--root=${inWorkspace(root)}`)];
    await tryOnce(command, args);
    const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "touba" }));
    const options = { documentSelector, outputChannel: this.#output };
    this.#client = new LanguageClient("touba", "Touba", { command, args }, options);
    await this.#client.start();
  }
}

/** The client would only say that the server crashed, and not that an extra or a root is missing. */
async function tryOnce(command, args) {
  const run = promisify(execFile)(command, args, { timeout: 60_000 });
  run.child.stdin.end();
  await run.catch((error) => {
    // With nothing on stdin, a sound server exits with 1 and says nothing.
    if (error.code !== 1 || error.stderr) throw new Error(error.stderr || error.message);
  });
}

async function complain(error) {
  const [button, ...command] = vscode.workspace.isTrusted
    ? ["Open Settings", "workbench.action.openSettings", "touba."]
    : ["Manage Trust", "workbench.trust.manage"];
  // A notification would turn `[text](command:...)` into a link.
  const message = error.message.replaceAll("](", "] (");
  if (await vscode.window.showErrorMessage(message, button)) vscode.commands.executeCommand(...command);
}

module.exports = { Server };
