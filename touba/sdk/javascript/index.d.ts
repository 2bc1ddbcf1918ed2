export const TOOL_HANDLER_PROTOCOL_VERSION: "touba-tool-handler-v1";

export interface ResourceBinding {
  resource_ref: string;
  kind: string;
  provider: string;
  grants: string[];
  secret_handles: string[];
  required_secret_handles: string[];
  /** Whose data this call may touch. Present for a memory that is `per` a key. */
  partition?: string;
  config?: Record<string, any>;
  limits?: { max_payload_bytes?: number };
}

export interface MemoryMetadata {
  memory_ref: string;
  operation: "read" | "write";
  source_kind:
    | "touba_run"
    | "human_input"
    | "external_content"
    | "tool_result"
    | "backend_import"
    | "unknown";
  source_ref: string;
  integrity_evidence:
    | "none"
    | "handler_reported"
    | "digest_reported"
    | "digest_matched"
    | "digest_mismatch"
    | "stale_by_policy";
  digest_kind?: "sha256";
  digest?: string;
  written_at?: string;
  writer_ref?: string;
  schema_ref?: string;
  version_ref?: string;
}

export interface Effect {
  effect_id: string;
  attempt_index: number;
  request_digest: string;
}

export interface ReceiptOptions {
  outcome: "applied" | "not_applied" | "unknown";
  receiptRef?: string;
  receiptDigest?: string;
}

export interface EffectReceipt {
  effect_id: string;
  request_digest: string;
  outcome: ReceiptOptions["outcome"];
  receipt_ref?: string;
  receipt_digest?: string;
}

export interface Parameter {
  name: string;
  type_ref: string;
}

/** One call's own copy of its envelope. Nested data keeps its wire names. */
export interface Context {
  toolRef: string;
  callId?: string;
  arguments: Record<string, any>;
  grants: string[];
  memoryAccesses: { memory_ref: string; access: "read" | "write" | "append" }[];
  /** Only the bindings of the memories that this tool uses. */
  resourceBindings: ResourceBinding[];
  secretHandles: string[];
  /** The value of each granted secret, by handle. */
  secrets: Record<string, string>;
  env: Record<string, string | undefined>;
  limits: { timeout_ms?: number; max_payload_bytes?: number };
  configuration: Record<string, string | number | boolean>;
  executionContext?: {
    run_id: string;
    caller_ref: string | null;
    agent_ref: string | null;
    agent_invocation_id: string | null;
  };
  /** Present when the binding is an `external_write`. */
  effect?: Effect;
  createEffectReceipt(options: ReceiptOptions): EffectReceipt;
  inputSignature?: Parameter[];
  outputType?: string;
  /** The whole request envelope. */
  request: Record<string, any>;
  rawInput: string;
}

export interface ToolResult<Value> {
  readonly value: Value;
  readonly memoryMetadata?: MemoryMetadata[];
  readonly effectReceipt?: EffectReceipt;
}

export type Run<Request, Value> = (call: {
  request: Request;
  context: Context;
}) => Value | ToolResult<Value> | Promise<Value | ToolResult<Value>>;

export interface HandlerOptions {
  /** With exactly one entry, `request` is that argument; otherwise it holds all of them. */
  inputSignature?: Parameter[];
  outputType?: string;
  requiredGrants?: string[];
  requiredSecretHandles?: string[];
  /** Stands in for `process.env`, as in a test. */
  env?: Record<string, string | undefined>;
}

export interface ToolDefinition<Request = any, Value = unknown> extends HandlerOptions {
  toolRef: string;
  run: Run<Request, Value>;
}

export type Reply =
  | { ok: true; value: unknown; memory_metadata?: MemoryMetadata[]; effect_receipt?: EffectReceipt }
  | { ok: false; error: { code: string; message: string }; effect_receipt?: EffectReceipt };

/** An expected failure: the handler knows what happened, and says so with `code`.
 * An agent that continues after the failure is told `message`, so write it for a model. */
export class ToubaHandlerError extends Error {
  constructor(code: string, message: string, details?: ToubaHandlerError["details"]);
  code: string;
  details?: { effect_receipt?: EffectReceipt; [key: string]: unknown };
}

/** Answer each line of stdin, until stdin ends. From now on, printing goes to stderr. */
export function defineTool<Request = any, Value = unknown>(
  definition: ToolDefinition<Request, Value>,
): Promise<void>;

/** `handleToolRequest` with everything but the request filled in. It can also be its `handler`. */
export function createToolHandler<Request = any, Value = unknown>(
  definition: ToolDefinition<Request, Value>,
): ToolHandler;

export type ToolHandler = (rawInput: string) => Promise<Reply>;

/** Answer one request. The handler's argument also has each other member of the context. */
export function handleToolRequest<Request = any, Value = unknown>(
  rawInput: string,
  toolRef: string,
  handler:
    | ((
        call: { request: Request; context: Context } & Omit<Context, "request">,
      ) => ReturnType<Run<Request, Value>>)
    | ToolHandler,
  options?: HandlerOptions,
): Promise<Reply>;

/** A tool's value, with its provenance metadata or the receipt of its external write. */
export function createToolResult<Value>(
  value: Value,
  options?: { memoryMetadata?: MemoryMetadata[]; effectReceipt?: EffectReceipt },
): ToolResult<Value>;

/** Say what became of the external write that `context.effect` identifies. */
export function createEffectReceipt(effect: Effect | undefined, options: ReceiptOptions): EffectReceipt;

/** For handlers that also serve compensations. Touba never asks for one, so this throws. */
export function createCompensationReceipt(...ignored: unknown[]): never;

/** Which SDK this is, and the protocol that it speaks. */
export function toubaSdkMetadata(): { name: string; protocol: string };
