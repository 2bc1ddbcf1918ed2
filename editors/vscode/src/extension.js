const vscode = require("vscode");
const { Server } = require("./server");
const { registerTraceView } = require("./trace");

let server;

function activate(context) {
  const { commands, workspace } = vscode;
  server = new Server();
  // Someone who only reads traces needs no language server, nor its extra.
  let wanted = false;
  const restart = () => wanted && server.restart();
  const startFor = (document) => {
    if (wanted || document.languageId !== "touba") return;
    wanted = true;
    restart();
  };
  context.subscriptions.push(
    registerTraceView(),
    commands.registerCommand("touba.restartServer", restart),
    workspace.onDidOpenTextDocument(startFor),
    workspace.onDidGrantWorkspaceTrust(restart),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("touba") && restart()),
  );
  workspace.textDocuments.forEach(startFor);
}

module.exports = { activate, deactivate: () => server?.stop() };
