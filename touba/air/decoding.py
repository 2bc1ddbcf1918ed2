"""Reading AIR, which anyone may have edited: its shape first, then its types."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NewType, get_args

from touba.air import definitions as d
from touba.air import expressions as e
from touba.air import statements as s
from touba.air.check import Checked, check
from touba.air.encoding import SCHEMA_VERSION
from touba.air.refs import MAX_INT, TypeRef, kind_of
from touba.air.type_text import parse_type
from touba.diagnostics import Span, ToubaError
from touba.documents.collector import collector_paused
from touba.documents.files import MIB
from touba.documents.json_text import Document, JsonPath, read_document
from touba.documents.shapes import Decoder, Fault, Faults, Rule, Shapes

MAX_AIR_BYTES = 256 * MIB

_FAULTS_SHOWN = 20
_RECOMPILE = "Compile the source again: `toubac compile FILE.tb -o FILE.air.json`."

_LOWER = r"[a-z_][A-Za-z0-9_]*"
_MODULE = rf"{_LOWER}(?:\.{_LOWER})*"
_PATH = rf"{_MODULE}/[A-Z][A-Za-z0-9_]*"
_TYPE = re.compile(rf"(?:list:|optional:|map:)*(?:builtin:[A-Za-z]+|type:{_PATH})")
_SPAN = re.compile(r"([0-9]{1,9}):([0-9]{1,9})-([0-9]{1,9}):([0-9]{1,9})")
_PRECEDENCES = ({"or"}, {"and"}, {"+", "-", "++"}, {"*", "/", "//", "%"})


def _text(expected: str, pattern: str) -> Any:
    return Annotated[str, Rule(expected, re.compile(pattern).fullmatch)]


def _at_least(least: int) -> Any:
    return Annotated[int, Rule(f"{least} to {MAX_INT}", lambda it: least <= it <= MAX_INT)]


def _is_chain(links: tuple[e.Link, ...]) -> bool:
    operators = {link.operator for link in links}
    return len(links) == 1 or any(set() < operators <= level for level in _PRECEDENCES)


_Name: Any = _text("a lower-case name", _LOWER)
_Ref: Any = _text("a ref, such as `tool:shop/Count`", rf"[a-z]+:{_PATH}")
_Caller: Any = _text("the ref of a strategy or an agent", rf"(?:strategy|agent):{_PATH}")
_Secret: Any = _text("a secret's name, in capitals", r"[A-Z][A-Z0-9_]*")
_Type = NewType("_Type", str)
_Positive: Any = _at_least(1)
_Count: Any = _at_least(0)
_TaggedMember = NewType("_TaggedMember", e.Member)
_FILLED = Rule("at least one entry", len)
_DISTINCT = Rule("each entry once", lambda it: len(set(it)) == len(it))

# What the model's annotations leave unsaid: by class and field, or else by field.
_STRICTER: dict[Any, Any] = {
    **dict.fromkeys(("name", "into", "parameter", "key", (s.Parallel, "item")), _Name),
    **dict.fromkeys(("present_as", "per", (s.Call, "into")), _Name | None),
    **dict.fromkeys(("type", "enum", "gives"), _Type),
    **dict.fromkeys(((d.Strategy, "gives"), (d.Agent, "gives")), _Type | None),
    **dict.fromkeys(("ref", "target", "runs"), _Ref),
    **dict.fromkeys(("max_concurrency", "max_items", "max_runs_per_day"), _Positive),
    **dict.fromkeys(("max_run_ms", "max_steps"), _Positive | None),
    **dict.fromkeys(
        ("max_tool_calls", "max_agent_invocations", "max_provider_calls"), _Count | None
    ),
    (s.Case, "member"): _TaggedMember,
    (e.Builtin, "name"): e.BuiltinName,
    (d.Trigger, "timeout_ms"): _Positive,
    (d.PayloadArgument, "path"): tuple[_Name, ...],
    (d.Protection, "parameters"): tuple[_Name, ...],
    "continues_after": Annotated[tuple[d.Setback, ...], _DISTINCT],
    "module": _text("a module's ref, such as `module:shop`", rf"module:{_MODULE}"),
    "fallback": _Ref | None,
    "uses": tuple[_Ref, ...],
    "callable_by": tuple[_Caller, ...],
    "secrets": tuple[_Secret, ...],
    "members": Annotated[tuple[_Name, ...], _FILLED],
    "branches": Annotated[tuple[s.Branch, ...], _FILLED],
    "links": Annotated[tuple[e.Link, ...], Rule("operators of one precedence", _is_chain)],
    **dict.fromkeys(((cls, "body") for cls in get_args(d.Routine)), Annotated[s.Block, _FILLED]),
}


@collector_paused()
def read(path: Path) -> Checked:
    """The program in an AIR file, checked. Raises AirInvalid."""
    return decode(read_document(path, code="AirInvalid", max_bytes=MAX_AIR_BYTES))


@collector_paused()
def decode(document: Document) -> Checked:
    """The program in a document, checked. Raises AirInvalid."""
    _check_version(document)
    try:
        checked = check(_Reader(document).program())
        if checked.errors:
            raise _invalid(document, _type_faults(document))
    except RecursionError:
        raise _invalid(document, [Fault((), "the program nests too deeply")]) from None
    return checked


def _check_version(document: Document) -> None:
    version = document.value.get("air_schema_version") if type(document.value) is dict else None
    if version == SCHEMA_VERSION:
        return
    message = f'expected "{SCHEMA_VERSION}"'
    if version == "touba-air-v1":
        message = '"touba-air-v1" is another compiler\'s format, so recompile from source'
    raise _invalid(document, [Fault(("air_schema_version",), message)])


def _invalid(document: Document, faults: Iterable[Fault]) -> ToubaError:
    found = [
        document.diagnostic("AirInvalid", it.path, it.message, it.help or _RECOMPILE)
        for it in islice(faults, _FAULTS_SHOWN)
    ]
    return ToubaError("AirInvalid", f"{document.name} is not valid AIR", diagnostics=found)


def _type_faults(document: Document) -> list[Fault]:
    """Check again with spans that number the JSON nodes, to place each fault in this file."""
    reader = _Reader(document, number_spans=True)
    return [
        Fault(reader.paths[it.line], f"{it.message} ({it.code})")
        for it in check(reader.program()).errors
    ]


class _Reader:
    def __init__(self, document: Document, *, number_spans: bool = False) -> None:
        self.paths: list[JsonPath] = []
        self._document = document
        self._file = ""
        self._types: dict[str, TypeRef] = {}
        custom: dict[Any, Decoder] = {
            Span: self._numbered_span if number_spans else self._span,
            e.Invalid: lambda value, path, faults: faults.add(path, "expected an expression"),
            d.Definition: self._definition,
            _Type: self._type,
            _TaggedMember: lambda *place: self._shapes.tagged([e.Member])(*place),
        }
        self._shapes = Shapes(custom, stricter=_STRICTER)
        self._any_definition = self._shapes.tagged(get_args(d.Definition))

    def program(self) -> d.Program:
        keys = dict(self._document.value)
        del keys["air_schema_version"]
        program, faults = self._shapes.decode(d.Program, keys)
        if program is None:
            raise _invalid(self._document, faults)
        return program

    def _definition(self, value: Any, path: JsonPath, faults: Faults) -> Any:
        """A definition's ref is its key, and its file is written once for all its spans."""
        if type(value) is not dict:
            return faults.add(path, "expected an object")
        keys = {**value, "ref": path[-1]}
        self._file = keys.pop("file", None)
        if type(self._file) is not str:
            return faults.add((*path, "file"), "expected the name of a source file")
        if "ref" in value:
            return faults.add((*path, "ref"), "unknown key", "Remove it.")
        definition = self._any_definition(keys, path, faults)
        if definition is not None:
            kind = "type" if isinstance(definition, d.Record | d.Enum) else keys["kind"]
            if kind_of(definition.ref) != kind:
                faults.add(path, f"expected a ref that starts with `{kind}:`")
        return definition

    def _type(self, value: Any, path: JsonPath, faults: Faults) -> Any:
        if type(value) is str and value in self._types:
            return self._types[value]
        if not (type(value) is str and _TYPE.fullmatch(value)):
            example = "`builtin:Text` or `list:type:shop/Order`"
            return faults.add(path, f"expected a type, such as {example}")
        try:
            return self._types.setdefault(value, parse_type(value))
        except ValueError as error:
            return faults.add(path, str(error))

    def _span(self, value: Any, path: JsonPath, faults: Faults) -> Any:
        if type(value) is str and (found := _SPAN.fullmatch(value)):
            return Span(self._file, *map(int, found.groups()))
        return faults.add(path, 'expected a span, such as "3:5-3:12"')

    def _numbered_span(self, value: Any, path: JsonPath, faults: Faults) -> Span:
        self.paths.append(path[:-1])
        return Span("", len(self.paths) - 1, 0, 0, 0)
