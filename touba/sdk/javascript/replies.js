// What a handler may give back, and the reply envelope that each becomes.

const METADATA_KEYS = new Set([
  "memory_ref",
  "operation",
  "source_kind",
  "source_ref",
  "integrity_evidence",
  "digest_kind",
  "digest",
  "written_at",
  "writer_ref",
  "schema_ref",
  "version_ref",
]);

export class ToubaHandlerError extends Error {
  constructor(code, message, details) {
    super(message);
    this.name = "ToubaHandlerError";
    this.code = code;
    this.details = details;
  }
}

class ToolResult {
  constructor(value, memoryMetadata, effectReceipt) {
    Object.assign(this, { value, memoryMetadata, effectReceipt });
  }
}

export function createToolResult(value, options = {}) {
  const { memoryMetadata, effectReceipt, compensationReceipt, ...unknown } = options;
  if (compensationReceipt != null) createCompensationReceipt();
  refuseUnknown(unknown, "memoryMetadata and effectReceipt");
  if (memoryMetadata != null && !(Array.isArray(memoryMetadata) && memoryMetadata.every(isMetadata))) {
    throw new ToubaHandlerError(
      "MemoryMetadataInvalid",
      "memoryMetadata must list entries of known text fields, each with a `memory:` ref " +
        "and the operation `read` or `write`",
      { effect_receipt: effectReceipt },
    );
  }
  return new ToolResult(value, memoryMetadata, effectReceipt);
}

function isMetadata(entry) {
  return (
    isObject(entry) &&
    Object.entries(entry).every(
      ([key, it]) => METADATA_KEYS.has(key) && (typeof it === "string" || it === undefined),
    ) &&
    entry.memory_ref?.startsWith("memory:") &&
    ["read", "write"].includes(entry.operation)
  );
}

export function createEffectReceipt(effect, options = {}) {
  const { outcome, receiptRef, receiptDigest, receipt_ref, receipt_digest, ...unknown } = options;
  // Not ToubaHandlerErrors: the write may be done, so these must count as a crash.
  refuseUnknown(unknown, "outcome, receiptRef and receiptDigest");
  if (!effect) {
    throw new TypeError("this call has no effect: its binding is not an `external_write`");
  }
  if (!["applied", "not_applied", "unknown"].includes(outcome)) {
    throw new TypeError("outcome must be `applied`, `not_applied` or `unknown`");
  }
  return present({
    effect_id: effect.effect_id,
    request_digest: effect.request_digest,
    outcome,
    receipt_ref: receiptRef ?? receipt_ref,
    receipt_digest: receiptDigest ?? receipt_digest,
  });
}

export function createCompensationReceipt() {
  throw new TypeError("this call is not a compensation");
}

export function successReply(returned, hasEffect) {
  if (returned instanceof ToolResult) {
    const { value = null, memoryMetadata, effectReceipt } = returned;
    const extras = present({ memory_metadata: memoryMetadata, effect_receipt: effectReceipt });
    return { ok: true, value, ...extras };
  }
  if (hasEffect && isObject(returned) && "value" in returned && "effect_receipt" in returned) {
    return { ...returned, ok: true };
  }
  return { ok: true, value: returned ?? null };
}

export function failureReply(error) {
  if (!(error instanceof ToubaHandlerError)) {
    console.error(error); // Its text may hold data, so only stderr gets it.
    return failureReply(new ToubaHandlerError("UnhandledHandlerError", "the handler crashed"));
  }
  return {
    ok: false,
    error: { code: String(error.code), message: error.message },
    ...present({ effect_receipt: error.details?.effect_receipt }),
  };
}

export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

// A misspelt option would otherwise drop provenance or a receipt without a word.
function refuseUnknown(options, known) {
  const [name] = Object.keys(options);
  if (name !== undefined) throw new TypeError(`unknown option ${name}: there are only ${known}`);
}

function present(fields) {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));
}
