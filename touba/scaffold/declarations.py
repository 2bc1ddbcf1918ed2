"""The source of a module that is imported from outside: its names, types and tools."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from touba.air.refs import Access
from touba.diagnostics import printable

_BUILT_IN = (
    *("Text", "Int", "Float", "Boolean", "Date", "Decimal", "DateTime", "Json", "Approval"),
    *("List", "Optional", "Map"),
)
_WORD = re.compile(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+")
_LONGEST_NAME = 100


class Member(NamedTuple):
    """A parameter, a record's field or, with no type, an enum's member."""

    name: str
    type: str = ""
    """As it is written, such as `List of Text`."""
    description: str = ""
    spelling: str | None = None
    """An enum member's JSON form, if that is not its name."""


class Declaration(NamedTuple):
    keyword: str
    """`type` or `enum`."""
    members: tuple[Member, ...]


class ImportedTool(NamedTuple):
    name: str
    description: str
    takes: tuple[Member, ...]
    gives: str
    handler: dict[str, Any]
    access: Access = "write"
    """What it does to the module's memory, if there is one."""
    untrusted: bool = False
    notes: Sequence[str] = ()
    """Comments to stand above it."""

    @property
    def types(self) -> list[str]:
        return [*(it.type for it in self.takes), self.gives]


def lower_name(text: str) -> str:
    name = "_".join(_words(text)).lower()
    return name if name[:1].isalpha() else f"value_{name}".rstrip("_")


def _upper_name(text: str) -> str:
    name = "".join(word.capitalize() for word in _words(text))
    return name if name[:1].isalpha() else f"Item{name}"


def _words(text: str) -> list[str]:
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return _WORD.findall(unaccented[:_LONGEST_NAME])


class UniqueNames:
    """Gives each name once, and numbers the repeats from 2."""

    def __init__(self, taken: Iterable[str] = (), separator: str = "_") -> None:
        self._taken = set(taken)
        self._separator = separator
        # Every text without Latin letters has the same base, so the count must not start again.
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(2))

    def claim(self, base: str) -> str:
        name = base
        while name in self._taken:
            name = f"{base}{self._separator}{next(self._numbers[base])}"
        self._taken.add(name)
        return name


def enum_of(values: Iterable[str]) -> Declaration:
    """An enum whose JSON forms are exactly these."""
    names, members = UniqueNames(), []
    for value in dict.fromkeys(values):
        name = names.claim(lower_name(value))
        members.append(Member(name, spelling=None if name == value else value))
    return Declaration("enum", tuple(members))


class Module:
    """The module being written. Equal shapes share one declaration."""

    def __init__(self, name: str, memory: str | None = None, secrets: Sequence[str] = ()) -> None:
        self.name = name
        self.memory = memory
        self.secrets = secrets
        self.declarations: dict[str, Declaration] = {}
        self._shapes: dict[tuple[Member, ...], str] = {}
        self._names = UniqueNames([*_BUILT_IN, memory or ""], separator="")

    def claim(self, hint: str) -> str:
        """A name for a tool or a type that nothing else has."""
        return self._names.claim(_upper_name(hint))

    def declare(self, declaration: Declaration, hint: str, name: str | None = None) -> str:
        """`name` is one that was claimed before: a recursive record's fields already use it."""
        shape = declaration.members
        if name:
            shape = tuple(it._replace(type=re.sub(rf"\b{name}$", "self", it.type)) for it in shape)
        if shape not in self._shapes:
            name = self._shapes[shape] = name or self.claim(hint)
            self.declarations[name] = declaration
        elif name:  # Another record may already use this name.
            self.declarations[name] = declaration
        return self._shapes[shape]

    def reachable(self, types: Iterable[str]) -> dict[str, Declaration]:
        found: dict[str, Declaration] = {}
        pending = list(types)
        for written in pending:
            name = written.rpartition(" ")[2]
            if name in self.declarations and name not in found:
                found[name] = self.declarations[name]
                pending += (member.type for member in found[name].members)
        return found

    def capabilities(self, tool: ImportedTool) -> list[str]:
        memory = [f"memory_{tool.access}"] if self.memory else []
        return memory + (["secret_read"] if self.secrets else [])

    def source(self, header: str, tools: Sequence[ImportedTool]) -> str:
        return "".join(f"{line}\n" for line in self._lines(header, tools))

    def _lines(self, header: str, tools: Sequence[ImportedTool]) -> Iterator[str]:
        yield from (f"# {header}", f"module {self.name}")
        if self.memory:
            # The guard lets no untrusted tool write a memory that is kept clean.
            is_untrusted = any(it.untrusted and it.access != "read" for it in tools)
            yield from ("", f"memory {self.memory}{' untrusted' * is_untrusted}")
        for name, declaration in self.reachable(it for tool in tools for it in tool.types).items():
            yield from ("", f"{declaration.keyword} {name}")
            yield from (f"    {_member(it, 'is')}" for it in declaration.members)
        for tool in tools:
            yield ""
            yield from (f"# {printable(note[0].upper() + note[1:])}." for note in tool.notes)
            yield f"tool {tool.name}"
            yield from (f"    {clause}" for clause in self._clauses(tool))

    def _clauses(self, tool: ImportedTool) -> Iterator[str]:
        if tool.description.strip():
            yield f"description {_prose(tool.description)}"
        yield from (f"takes {_member(it, 'as')}" for it in tool.takes)
        yield f"gives {tool.gives}"
        if self.memory:
            yield f"uses memory {self.memory} {tool.access}"
        if capabilities := self.capabilities(tool):
            yield f"requires {', '.join(capabilities)}"
        if self.secrets:
            yield f"secrets {', '.join(self.secrets)}"
        if tool.untrusted:
            yield "untrusted"


def _member(member: Member, verb: str) -> str:
    if member.spelling is not None:
        literal = json.dumps(member.spelling, ensure_ascii=not member.spelling.isprintable())
        return f"{member.name} as {literal}"
    if not member.type:
        return member.name
    described = f" described {_prose(member.description)}" if member.description.strip() else ""
    return f"{member.name} {verb} {member.type}{described}"


def _prose(text: str) -> str:
    # A model will read this, so characters that a reviewer could not see are spelt out.
    return json.dumps(printable(" ".join(text.split())), ensure_ascii=False)
