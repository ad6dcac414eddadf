const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("nesal").get("command");
  const documentSelector = [{ scheme: "file", language: "nesal" }];
  client = new LanguageClient("nesal", "NeSAL", { command, args: ["lsp"] }, { documentSelector });
  return client.start();
};

exports.deactivate = () => client?.stop();
