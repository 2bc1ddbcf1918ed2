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
    "ToolHandlerHung": Entry(
        "handler",
        "64 calls of this Python function are past their `timeout_ms` and still running, so it "
        "is given no more until some end. This call did not start. Give whatever the function "
        "waits for a timeout of its own, or run it in a worker, which can be killed: "
        '`{"kind": "worker", "function": ...}`.',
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
    "ToolHandlerSandboxAccessDenied": Entry(
        "handler",
        "A sandboxed handler failed, and its stderr shows that it was denied something. The help "
        "names what to add: `read_paths` with the grant `filesystem_read`, `write_paths` with "
        "`filesystem_write`, `local_sockets` with `network_local`, `code_paths`, or the grant "
        "`network` or `process`. It had started, so a write may have happened.",
    ),
    "HandlerSandboxGrantMissing": Entry(
        "authority",
        "A sandbox has a list without its grant. `read_paths` needs `filesystem_read`, "
        "`write_paths` needs `filesystem_write`, and `local_sockets` needs `network_local`. Add "
        "the grant to the binding's `grants`, or empty the list.",
    ),
    "HandlerSandboxPathInvalid": Entry(
        "handler",
        "A path that a sandbox needs does not exist, is of the wrong kind, or goes through a link "
        "that a handler could have made. A sandbox's lists start from the handler's `cwd`, and a "
        "memory's `paths` from the resources file's folder. `code_paths` takes only files. The "
        "`command` is an absolute path, `python` or `node`.",
    ),
    "HandlerSandboxUnavailable": Entry(
        "handler",
        "The binding requires a sandbox, and bubblewrap is missing or cannot work here, so the "
        "handler did not run. Install it, as with `apt-get install bubblewrap`, so that `bwrap` "
        "is on PATH. It needs unprivileged user namespaces, which containers often forbid. "
        "`toubac check --host` tries it beforehand.",
    ),
    "ToolHandlerSdkMissing": Entry(
        "handler",
        'The handler could not import the Touba SDK. For Node, run `npm install "$(touba sdk '
        'path)"` beside the script. For Python, use the '
        "command `python`, which is the interpreter that runs Touba. For an `mcp` handler, "
        "install Touba with its `mcp` extra.",
    ),
    "McpImportFailed": Entry(
        "setup",
        "`touba mcp import` wrote nothing: the server did not start or list any tool that Touba "
        "can express, an option is malformed, or the import would replace something of yours. "
        "The message says which. To import a server again, choose another `--module` and compare.",
    ),
    "PythonImportFailed": Entry(
        "setup",
        "`touba python import` wrote nothing: a module could not be imported, no function of it "
        "can be a tool, an option is malformed, or the import would replace something of yours. "
        "The message says which. To import again, choose another `--module` and compare.",
    ),
}
