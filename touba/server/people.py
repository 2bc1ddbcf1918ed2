"""`touba.people.json`: who may use the server, known by the hash of a bearer token."""

import fcntl
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, get_args

import attrs
import orjson
from attrs import frozen

from touba.diagnostics import ToubaError, did_you_mean
from touba.documents.files import write_atomically
from touba.documents.json_text import read_document
from touba.documents.shapes import Rule, Shapes
from touba.host.files import MAX_FILE_BYTES, PEOPLE_NAME, diagnose, raise_errors
from touba.host.scalars import pattern
from touba.runs.decisions import MAX_NAME_CHARACTERS, checked_name

TOKEN_PREFIX = "touba_"
Right = Literal["run", "decide", "audit"]
RIGHTS: tuple[Right, ...] = get_args(Right)
_INVALID = "PeopleFileInvalid"


def is_name(text: object) -> bool:
    """Whether a trace could hold this as a signer or a role."""
    if not isinstance(text, str):
        return False
    return 0 < len(text) <= MAX_NAME_CHARACTERS and text.isprintable() and text == text.strip()


_Name = Annotated[str, Rule("a printable name, with no space at either end", is_name)]


@frozen
class Person:
    """Whoever sent a request, as their token alone says."""

    name: str
    rights: frozenset[Right]
    roles: tuple[str, ...] = ()


@frozen
class TokenRecord:
    token_sha256: Annotated[str, pattern("a SHA-256 digest, in hex", "[0-9a-f]{64}")]
    can: tuple[Right, ...]
    roles: tuple[_Name, ...] = ()


def _tokens_differ(people: dict[str, TokenRecord]) -> bool:
    return len({it.token_sha256 for it in people.values()}) == len(people)


@frozen
class PeopleFile:
    people_version: Literal["touba-people-v1"]
    people: Annotated[dict[_Name, TokenRecord], Rule("no token to have two names", _tokens_differ)]


class People:
    """Looks at the file for every token, so that a revocation takes effect at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._edition: object = None
        self._by_hash: dict[str, Person] = {}

    def everyone(self) -> dict[str, Person]:
        """By token hash. Raises while the file is damaged: the damage may be a revocation."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise ToubaError(_INVALID, f"cannot read {self.path}: {error.strerror}") from None
        edition = status.st_ino, status.st_ctime_ns, status.st_size
        if edition != self._edition:
            self._by_hash = {
                it.token_sha256: Person(name, frozenset(it.can), it.roles)
                for name, it in read_people(self.path).items()
            }
            self._edition = edition
        return self._by_hash

    def holder_of(self, token: str) -> Person | None:
        return self.everyone().get(_hash(token))


def read_people(path: Path) -> dict[str, TokenRecord]:
    if not os.path.lexists(path):
        return {}
    document = read_document(path, code=_INVALID, max_bytes=MAX_FILE_BYTES)
    decoded, faults = Shapes().decode(PeopleFile, document.value)
    raise_errors([diagnose(document, _INVALID, fault) for fault in faults])
    assert decoded
    return decoded.people


def create_token(folder: Path, name: str, rights: Iterable[Right], roles: Iterable[str]) -> str:
    name = checked_name(name)
    held = tuple(dict.fromkeys(checked_name(role, "a role") for role in roles))
    # 256 random bits cannot be guessed, so a plain hash keeps them as well as a slow one.
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    with _editing(folder) as people:
        if name in people:
            help = "Choose another name, or first run `touba token revoke` on this one."
            raise ToubaError("TokenExists", f"`{name}` already has a token", help=help)
        people[name] = TokenRecord(_hash(token), tuple(dict.fromkeys(rights)), held)
    return token


def revoke_token(folder: Path, name: str) -> None:
    with _editing(folder) as people:
        if people.pop(name, None) is None:
            help = did_you_mean(name, people) or f"{folder / PEOPLE_NAME} lists the names."
            raise ToubaError("TokenNotFound", f"`{name}` has no token", help=help)


@contextmanager
def _editing(folder: Path) -> Iterator[dict[str, TokenRecord]]:
    """The folder is locked meanwhile, so that one command cannot undo another's revocation."""
    try:
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        message = f"cannot open the folder {folder}: {error.strerror}"
        help = "Name the folder of the host files with `--host`."
        raise ToubaError("HostFolderNotFound", message, help=help) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_new = not os.path.lexists(folder / PEOPLE_NAME)
        people = read_people(folder / PEOPLE_NAME)
        yield people
        file = attrs.asdict(PeopleFile("touba-people-v1", people))
        text = orjson.dumps(file, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        write_atomically(folder / PEOPLE_NAME, [text])
        if is_new:
            (folder / PEOPLE_NAME).chmod(0o600)
    finally:
        os.close(lock)


def _hash(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
