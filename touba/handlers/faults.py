"""The faults that every kind of handler can meet."""

from typing import TYPE_CHECKING

from touba.dispatch.ports import HandlerFault
from touba.guard.verdicts import Permit

if TYPE_CHECKING:
    from touba.handlers.functions.calling import Fault


def handler_fault(fault: "Fault") -> HandlerFault:
    return HandlerFault(fault.code, fault.message, help=fault.help, started=fault.started)


def cannot_start(reason: str, help: str | None) -> HandlerFault:
    message = f"the handler could not start: {reason}"
    return HandlerFault("ToolHandlerProcessError", message, help=help, started=False)


def timed_out(permit: Permit, advice: str = "") -> HandlerFault:
    return HandlerFault(
        "ToolHandlerTimeout",
        f"the handler gave no reply within {permit.binding.timeout_ms} ms",
        help=f"If it needs longer, raise `timeout_ms` in its binding. {advice}".rstrip(),
    )


def too_large(permit: Permit) -> HandlerFault:
    return HandlerFault(
        "ToolHandlerOutputTooLarge",
        f"the handler's reply is over the limit of {permit.max_reply_bytes} bytes",
        help="Return less, or raise `max_payload_bytes` in its binding and in its memories'.",
    )
