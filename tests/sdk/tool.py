"""The Python twin of tool.mjs: does what its argument names."""

import asyncio
import os
import subprocess

from touba_sdk import ToubaHandlerError, create_tool_result, define_tool

print("printed at import time", flush=True)
print("and left in the buffer", end="")


async def run(request, context):
    match request["do"]:
        case "echo":
            return request["value"]
        case "context":
            return {
                "config": context.resource_bindings[0]["config"],
                "partition": context.resource_bindings[0]["partition"],
                "secret": context["env"]["KEY"] + context.secrets["KEY"],
                "shown": "hunter2" in repr(dict(context)),
                "run": context["execution_context"]["run_id"],
            }
        case "print":
            print('{"ok": true, "value": "printed"}')
            os.write(1, b"raw\n")
            subprocess.run(["echo", "from a child"], check=True)
            return "quiet"
        case "metadata":
            return create_tool_result(1, memory_metadata=request["value"])
        case "receipt":
            fields = {"outcome": request["value"], "receipt_ref": "r"}
            receipt = context["create_effect_receipt"](fields)
            return create_tool_result(1, effect_receipt=receipt)
        case "decline":
            receipt = context.effect and context.create_effect_receipt(outcome="not_applied")
            raise ToubaHandlerError("Declined", "no", {"effect_receipt": receipt})
        case "compensate":
            return create_tool_result(1, compensation_receipt=request["value"])
        case "not json":
            return {1}
        case "not finite":
            return {"mean": [float("nan")]}
    raise KeyError("hunter2")


asyncio.run(
    define_tool(
        tool_ref="tool:app/Recall",
        run=run,
        input_signature=[{"name": "key", "type_ref": "type:app/Order"}],
        required_grants=["memory_read"],
        required_secret_handles=["KEY"],
    )
)
