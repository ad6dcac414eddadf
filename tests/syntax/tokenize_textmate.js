// Prints the innermost scope at each character of each line: node tokenize_textmate.js GRAMMAR FILE
const fs = require("fs");
const textmate = require("vscode-textmate");
const oniguruma = require("vscode-oniguruma");

async function main([grammarPath, path]) {
  await oniguruma.loadWASM(fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm")));
  const registry = new textmate.Registry({
    onigLib: Promise.resolve(oniguruma),
    loadGrammar: async () => textmate.parseRawGrammar(fs.readFileSync(grammarPath, "utf8"), grammarPath),
  });
  const grammar = await registry.loadGrammar("source.nesal");
  const scopes = (line) =>
    grammar.tokenizeLine(line).tokens.flatMap((t) => Array(t.endIndex - t.startIndex).fill(t.scopes.at(-1)));
  console.log(JSON.stringify(fs.readFileSync(path, "utf8").split("\n").map(scopes)));
}

main(process.argv.slice(2));
