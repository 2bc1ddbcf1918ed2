"""Failures of a tool's handler."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "ToolHandlerProcessError": Entry(
        "handler",
        "The handler could not start, or exited without a reply. For a command, check `command`, "
        "`args` and `cwd` in the manifest: no shell is involved, and `cwd` starts from the "
        "manifest's folder. For a Python function, the message names the module, function or "
        "parameter that is missing.",
    ),
    "ToolHandlerTimeout": Entry(
        "handler",
        "The handler gave no reply within its binding's `timeout_ms`. Its processes were killed; "
        "a Python function on a thread cannot be, and keeps its memory locks until it returns. "
        "A write may have happened. Raise `timeout_ms`, or make the handler quicker.",
    ),
    "ToolHandlerOutputTooLarge": Entry(
        "handler",
        "The handler's reply is longer than `max_payload_bytes`, in its manifest binding or in "
        "the resource binding of one of its memories. Return less, or raise the limit.",
    ),
    "ToolHandlerNonZeroExit": Entry(
        "handler",
        "The handler's process crashed or was killed. Its stderr may hold secrets or business "
        "data, so it is never shown: run the command by hand with a request on stdin to see it. "
        'To report an expected failure, reply `{"ok": false, ...}` and exit with status 0.',
    ),
    "ToolHandlerSdkMissing": Entry(
        "handler",
        'The handler could not import the Touba SDK. For Node, run `npm install "$(touba sdk '
        'path)"` beside the script. For Python, import `touba.sdk` (not `touba_sdk`), and use the '
        "command `python`, which is the interpreter that runs Touba. For an `mcp` handler, "
        "install Touba with its `mcp` extra.",
    ),
    "McpImportFailed": Entry(
        "setup",
        "`touba mcp import` wrote nothing: the server did not start or list any tool that Touba "
        "can express, an option is malformed, or the import would replace something of yours. "
        "The message says which. To import a server again, choose another `--module` and compare.",
    ),
}
