// The verbs of probe.py that the tests of Node use.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { defineTool } from "@touba/sdk";

async function act(verb, ...rest) {
  if (verb === "try") return act(...rest).catch((error) => error.code);
  if (verb === "read") return readFileSync(rest[0], "utf8");
  if (verb === "write") writeFileSync(rest[0], "written");
  if (verb === "spawn") execFileSync(process.execPath, ["--version"]);
  if (verb === "connect") {
    const socket = connect(Number(rest[0]), "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
  }
  return "done";
}

await defineTool({ toolRef: process.argv[2], run: ({ request }) => act(...request.key.split("|")) });
