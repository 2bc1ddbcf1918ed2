"""Which grant or list a confined handler lacked. Its stderr is searched, and never repeated."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from touba.dispatch.ports import HandlerFault
from touba.handlers.sandbox.bubblewrap import ALLOW_NAMESPACES, refusal

_READ = (
    "List it in the sandbox's `read_paths` and grant `filesystem_read`, or in `code_paths` if it "
    "is a file of code, or in the `paths` of the tool's memory. Touba's own secrets and state, and "
    "the paths of other memories, stay hidden."
)
_WRITE = (
    "List its folder in the sandbox's `write_paths` and grant `filesystem_write`. A memory's "
    "`paths` can be written only by a tool that writes or appends to it."
)
_CLOSED = (
    "Nothing can be added to, removed from or renamed in {}, since the handler could otherwise "
    "plant or replace one of Touba's own files there. Write in a folder inside it."
)
_CODE = (
    "List the module's file in the sandbox's `code_paths`, or its package in `read_paths` with "
    "the grant `filesystem_read`."
)
_NETWORK = "Add `network` to the binding's `grants`."
_SOCKET = "List the socket in the sandbox's `local_sockets`, and grant `network_local`."
_PROCESS = "Add `process` to the binding's `grants`, and list the program in `code_paths`."
GENERAL = (
    "It runs in a sandbox, where other code needs `code_paths`, files need `read_paths` and "
    "`filesystem_read` or `write_paths` and `filesystem_write`, the network needs `network`, and "
    "a child process needs `process`."
)

_MISSING_PATH = re.compile(
    r"(?:No such file or directory:|ENOENT:[^'\n]*|Cannot find module) '([^'\0\n]{1,4096})'"
)
_MISSING_MODULE = re.compile(r"No module named '([\w.]{1,255})'")
_NO_NETWORK = re.compile(
    r"ENETUNREACH|ECONNREFUSED|EAI_AGAIN|ENOTFOUND|Network is unreachable|Connection refused|"
    r"Connect call failed|name resolution|Name or service not known"
)
_NO_SOCKET = re.compile(r"EAFNOSUPPORT|Address family not supported")
_READ_ONLY = re.compile(r"EROFS|Read-only file system|write a readonly database")
_NOT_PERMITTED = re.compile(r"EPERM|Operation not permitted|[Cc]an(?:not|'t) fork")
_NO_ACCESS = re.compile(r"EACCES|Permission denied")


def denial(
    stderr: bytes,
    is_out_of_sight: Callable[[str], bool],
    closed_folders: Sequence[Path],
    network: bool,
    processes: bool,
) -> HandlerFault | None:
    """`closed_folders` are writable by the binding's lists, but take no new entry."""
    text = stderr.decode(errors="replace")
    names = (it.rpartition(".")[2] for it in _MISSING_MODULE.findall(text))
    modules = (name + suffix for name in names for suffix in (".py", "/__init__.py"))
    to_write = " ".join([*map(_CLOSED.format, closed_folders), _WRITE])
    for happened, what, help in (
        (_READ_ONLY.search(text), "writing a file", to_write),
        (any(map(is_out_of_sight, modules)), "a module", _CODE),
        (any(map(is_out_of_sight, _MISSING_PATH.findall(text))), "a file or a folder", _READ),
        (not network and _NO_SOCKET.search(text), "a Unix socket", _SOCKET),
        (not network and _NO_NETWORK.search(text), "the network", _NETWORK),
        (not processes and _NOT_PERMITTED.search(text), "a child process, it seems", _PROCESS),
        (_NOT_PERMITTED.search(text) or _NO_ACCESS.search(text), "something", GENERAL),
    ):
        if happened:
            message = f"the handler failed after its sandbox denied it {what}"
            return HandlerFault("ToolHandlerSandboxAccessDenied", message, help=help)
    return None


def setup_fault(stderr: bytes) -> HandlerFault:
    """For when bubblewrap itself gave up, before the command ran."""
    if stderr.startswith(b"bwrap: execvp"):
        help = (
            "A script's `#!` program is out of sight. Make that program the `command`, with the "
            "script in `args`, or list it in `code_paths`."
        )
        return refusal("HandlerSandboxPathInvalid", "its command cannot run in the sandbox", help)
    help = f"{ALLOW_NAMESPACES} Check too that this user can reach every listed path."
    return refusal("HandlerSandboxUnavailable", "bubblewrap could not set the sandbox up", help)
