// The JavaScript twin of tool.py: does what its argument names.

import { execFileSync } from "node:child_process";
import { writeSync } from "node:fs";
import { inspect } from "node:util";

import { ToubaHandlerError, createToolResult, defineTool } from "@touba/sdk";

console.log("printed at import time");

async function run({ request, context }) {
  switch (request.do) {
    case "echo":
      return request.value;
    case "context":
      return {
        config: context.resourceBindings[0].config,
        partition: context.resourceBindings[0].partition,
        secret: context.env.KEY + context.secrets.KEY,
        shown: inspect(context).includes("hunter2"),
        run: context.executionContext.run_id,
      };
    case "print":
      console.log('{"ok": true, "value": "printed"}');
      writeSync(1, "raw\n");
      execFileSync("echo", ["from a child"], { stdio: "inherit" });
      return "quiet";
    case "metadata":
      return createToolResult(1, { memoryMetadata: request.value });
    case "receipt": {
      const effectReceipt = context.createEffectReceipt({ outcome: request.value, receiptRef: "r" });
      return createToolResult(1, { effectReceipt });
    }
    case "decline": {
      const receipt = context.effect && context.createEffectReceipt({ outcome: "not_applied" });
      throw new ToubaHandlerError("Declined", "no", { effect_receipt: receipt });
    }
    case "compensate":
      return createToolResult(1, { compensationReceipt: request.value });
    case "not json":
      return 1n;
    case "not finite":
      return { mean: [0 / 0] };
  }
  throw new Error("hunter2");
}

await defineTool({
  toolRef: "tool:app/Recall",
  run,
  inputSignature: [{ name: "key", type_ref: "type:app/Order" }],
  requiredGrants: ["memory_read"],
  requiredSecretHandles: ["KEY"],
});
