// Fills dist/ with the bundle, the host files' schemas and the licences of what is bundled.
const fs = require("node:fs");
const path = require("node:path");
const esbuild = require("esbuild");

process.chdir(__dirname);
fs.rmSync("dist", { recursive: true, force: true });
const { metafile } = esbuild.buildSync({
  entryPoints: ["src/extension.js"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  metafile: true,
  platform: "node",
  external: ["vscode"],
});

for (const { url } of require("./package.json").contributes.jsonValidation) {
  fs.cpSync(path.join("../../touba/schemas", path.basename(url)), url);
}

const packageOf = (file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0];
const notices = [...new Set(Object.keys(metafile.inputs).map(packageOf))].filter(Boolean).map((folder) => {
  const licence = fs.readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `${path.basename(folder)}\n\n${fs.readFileSync(path.join(folder, licence), "utf8")}`;
});
fs.writeFileSync("dist/THIRD-PARTY-NOTICES.txt", notices.join("\n\n"));
