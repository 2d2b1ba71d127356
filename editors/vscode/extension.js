const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("remodeler").get("path");
  // A registry may have any name, so the server tells which of these files are one.
  const documentSelector = ["yaml", "json"].map((language) => ({ scheme: "file", language }));
  client = new LanguageClient(
    "remodeler",
    "shape-remodeler",
    { command, args: ["lsp"] },
    { documentSelector },
  );
  return client.start();
};

exports.deactivate = () => client?.stop();
