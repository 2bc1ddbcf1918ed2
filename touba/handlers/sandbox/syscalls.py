"""The filter that bubblewrap's `--seccomp` loads, for what namespaces cannot forbid.

It is classic BPF over `struct seccomp_data`; see seccomp(2). Every other call is allowed.
"""

import errno
import socket
import struct
from typing import NamedTuple


class _Calls(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    clone: int
    forks: tuple[int, ...]
    keyring: tuple[int, ...]


MACHINES = {
    "x86_64": _Calls(0xC000003E, 41, 53, 56, (57, 58), (248, 249, 250)),
    "aarch64": _Calls(0xC00000B7, 198, 199, 220, (), (217, 218, 219)),
}
_IO_URING_SETUP, _CLONE3 = 425, 435
_X32_CALLS = 0x40000000
_CLONE_THREAD = 0x10000
_SOCKET_TYPE_MASK = 0xF

_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_LOAD, _AND, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x45, 0x06

_Code = list[bytes]


def filter_program(machine: str, *, network: bool, sockets: bool, processes: bool) -> bytes:
    calls = MACHINES[machine]
    # Callers fall back from these two, whose real arguments a filter cannot see.
    unseen = [_IO_URING_SETUP] if processes else [_IO_URING_SETUP, _CLONE3]
    rules = dict.fromkeys([*unseen, *calls.keyring], _fail(errno.ENOSYS))
    if not processes:
        rules |= dict.fromkeys(calls.forks, _fail(errno.EPERM))
        is_thread = _when(_IF_ANY_BIT, _CLONE_THREAD, _allow())
        rules[calls.clone] = [*_load(_FIRST_ARGUMENT), *is_thread, *_fail(errno.EPERM)]
    if not network:
        # The first three lead only to the child's own empty network. A read-only mount would not
        # stop a connection to a Unix socket that lies in it.
        families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] + [socket.AF_UNIX] * sockets
        rules[calls.socket] = _load(_FIRST_ARGUMENT) + _allow_only(families)
    if not network and not sockets:  # One of a datagram pair can send to any socket's path.
        kind = [*_load(_SECOND_ARGUMENT), _step(_AND, _SOCKET_TYPE_MASK)]
        rules[calls.socketpair] = kind + _allow_only([socket.SOCK_STREAM, socket.SOCK_SEQPACKET])
    # Under another architecture's numbers, the rules would miss.
    code = [*_load(_ARCHITECTURE), _step(_IF_EQUAL, calls.architecture, skip_if_so=1)]
    code += (
        _fail(errno.ENOSYS) + _load(_NUMBER) + _when(_IF_ANY_BIT, _X32_CALLS, _fail(errno.ENOSYS))
    )
    for number, verdict in rules.items():
        code += _when(_IF_EQUAL, number, verdict)
    return b"".join(code + _allow())


def _allow_only(values: list[socket.AddressFamily] | list[socket.SocketKind]) -> _Code:
    allowed = [step for it in values for step in _when(_IF_EQUAL, it, _allow())]
    return allowed + _fail(errno.EAFNOSUPPORT)


def _when(test: int, operand: int, then: _Code) -> _Code:
    return [_step(test, operand, skip_if_not=len(then)), *then]


def _load(offset: int) -> _Code:
    return [_step(_LOAD, offset)]


def _allow() -> _Code:
    return [_step(_RETURN, 0x7FFF0000)]


def _fail(error: int) -> _Code:
    return [_step(_RETURN, 0x00050000 | error)]


def _step(operation: int, operand: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("=HBBI", operation, skip_if_so, skip_if_not, operand)
