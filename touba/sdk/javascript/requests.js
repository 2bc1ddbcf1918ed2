// From one request envelope to one reply envelope.

import {
  ToubaHandlerError,
  createEffectReceipt,
  failureReply,
  isObject,
  successReply,
} from "./replies.js";

export const TOOL_HANDLER_PROTOCOL_VERSION = "touba-tool-handler-v1";

const checkedLater = () => true;
const ENVELOPE_TYPES = new Map([
  ["protocol", checkedLater],
  ["operation", checkedLater],
  ["tool_ref", checkedLater],
  ["arguments", checkedLater],
  ["call_id", (value) => typeof value === "string"],
  ["grants", Array.isArray],
  ["memory_accesses", Array.isArray],
  ["resource_bindings", Array.isArray],
  ["secret_handles", Array.isArray],
  ["limits", isObject],
  ["configuration", isObject],
  ["execution_context", isObject],
  ["effect", isObject],
  ["compensation", isObject],
]);

export function toubaSdkMetadata() {
  return { name: "@touba/sdk", protocol: TOOL_HANDLER_PROTOCOL_VERSION };
}

const definitions = new WeakMap();

export async function handleToolRequest(rawInput, toolRef, handler, options = {}) {
  if (definitions.has(handler)) {
    const { run, ...own } = definitions.get(handler);
    return handleToolRequest(rawInput, toolRef, run, { ...own, ...options });
  }
  try {
    const envelope = parse(rawInput);
    check(envelope, toolRef);
    requireAll("MissingGrant", options.requiredGrants, envelope.grants);
    requireAll("MissingSecretHandle", options.requiredSecretHandles, envelope.secret_handles);
    const request = requestOf(envelope.arguments, options.inputSignature);
    const context = contextOf(envelope, String(rawInput), options);
    return successReply(await handler({ ...context, request, context }), "effect" in envelope);
  } catch (error) {
    return failureReply(error);
  }
}

export function createToolHandler({ toolRef, run, ...options }) {
  if (typeof toolRef !== "string" || typeof run !== "function") {
    throw new TypeError("a tool needs a `toolRef` string and a `run` function");
  }
  const handler = (rawInput) => handleToolRequest(rawInput, toolRef, run, options);
  definitions.set(handler, { run, ...options });
  return handler;
}

function parse(rawInput) {
  try {
    return JSON.parse(String(rawInput).replace(/^\uFEFF/, ""));
  } catch {
    throw new ToubaHandlerError("InvalidHandlerJson", "the request is not JSON");
  }
}

function check(envelope, toolRef) {
  const fits = ([key, value]) => ENVELOPE_TYPES.get(key)?.(value);
  if (!isObject(envelope) || !Object.entries(envelope).every(fits)) {
    const message = "the request must be an object with only the protocol's keys and types";
    throw new ToubaHandlerError("InvalidHandlerRequest", message);
  }
  for (const [code, key, expected] of [
    ["InvalidProtocol", "protocol", TOOL_HANDLER_PROTOCOL_VERSION],
    ["InvalidHandlerOperation", "operation", "invoke"],
    ["InvalidToolRef", "tool_ref", toolRef],
  ]) {
    if (envelope[key] !== expected) throw new ToubaHandlerError(code, `${key} must be ${expected}`);
  }
  if (!isObject(envelope.arguments)) {
    throw new ToubaHandlerError("InvalidArguments", "arguments must be an object");
  }
}

function requireAll(code, required = [], given = []) {
  for (const name of required) {
    if (!given.includes(name)) throw new ToubaHandlerError(code, `the request lacks ${name}`);
  }
}

function requestOf(values, signature) {
  const names = (signature ?? []).map((parameter) => parameter.name);
  requireAll("InvalidArguments", names, Object.keys(values));
  return names.length === 1 ? values[names[0]] : values;
}

function contextOf(envelope, rawInput, { env = process.env, inputSignature, outputType }) {
  const secretHandles = envelope.secret_handles ?? [];
  const secrets = secretHandles.filter((it) => it in env).map((it) => [it, env[it]]);
  return {
    toolRef: envelope.tool_ref,
    callId: envelope.call_id,
    arguments: envelope.arguments,
    grants: envelope.grants ?? [],
    memoryAccesses: envelope.memory_accesses ?? [],
    resourceBindings: envelope.resource_bindings ?? [],
    secretHandles,
    secrets: masked(Object.fromEntries(secrets)),
    env: masked({ ...env }),
    limits: envelope.limits ?? {},
    configuration: envelope.configuration ?? {},
    executionContext: envelope.execution_context,
    effect: envelope.effect,
    createEffectReceipt: (fields) => createEffectReceipt(envelope.effect, fields),
    inputSignature,
    outputType,
    request: envelope,
    rawInput,
  };
}

// Shows its names and never its values, so that a stray `console.log` leaks nothing.
function masked(values) {
  const value = () => Object.fromEntries(Object.keys(values).map((it) => [it, "[redacted-secret]"]));
  return Object.defineProperty(values, Symbol.for("nodejs.util.inspect.custom"), { value });
}
