// Serving a tool on stdin and stdout, as a `process` or a `worker`.

import { closeSync, fstatSync, openSync, writeSync } from "node:fs";

import { failureReply } from "./replies.js";
import { createToolHandler } from "./requests.js";

// Tells the runtime to drop whatever the script printed earlier. To JSON it is only whitespace.
const REPLIES_BEGIN = "\t \t \t";

export async function defineTool(definition) {
  const handle = createToolHandler({ env: { ...process.env }, ...definition });
  const send = await claimStdout();
  for await (const line of linesOf(process.stdin)) {
    if (line.trim()) await send(lineOf(await handle(line)));
  }
}

// `readline` also splits at U+2028, which JSON allows inside a string.
async function* linesOf(stream) {
  let pending = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const lines = chunk.split("\n");
    lines[0] = pending + lines[0];
    pending = lines.pop();
    yield* lines;
  }
  yield pending;
}

function finite(key, value) {
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError("NaN and the infinities have no JSON form");
  }
  return value;
}

function lineOf(reply) {
  try {
    const text = JSON.stringify(reply); // It writes NaN as null. A replacer would slow every reply.
    return `${text.includes("null") ? JSON.stringify(reply, finite) : text}\n`;
  } catch (error) {
    return lineOf(failureReply(error));
  }
}

// Sends later output to stderr, and returns the only way left to write to the real stdout.
async function claimStdout() {
  const write = process.stdout.write.bind(process.stdout);
  const send = (text) => new Promise((resolve) => write(text, resolve));
  process.stdout.write = process.stderr.write.bind(process.stderr);
  process.stderr.on("drain", () => process.stdout.emit("drain"));
  if (!process.stdout.isTTY) await send(REPLIES_BEGIN);
  const replies = moveDescriptorOne();
  return replies === undefined ? send : (text) => writeAll(replies, Buffer.from(text));
}

// Lets child processes print too. Node has no `dup2`, but `open` takes the lowest free number.
function moveDescriptorOne() {
  const replies = fstatSync(1).isFIFO() ? reopen("/dev/fd/1") : undefined;
  if (replies !== undefined) {
    closeSync(1);
    reopen("/dev/fd/2") ?? reopen("/dev/null");
  }
  return replies;
}

function reopen(path) {
  try {
    return openSync(path, "a");
  } catch {
    return undefined;
  }
}

function writeAll(descriptor, bytes) {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(descriptor, bytes, written);
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
    }
  }
}
