"""One call of a function, from its request to its reply. Nothing that it raises gets out."""

import inspect
import os
import re
import traceback
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Unpack, get_args, get_origin

import orjson

from touba.air.definitions import Program, Tool
from touba.air.refs import OptionalType, type_name
from touba.air.type_text import type_text
from touba.handlers.functions.annotations import fields_of, names_seen_by, resolved
from touba.handlers.functions.arguments import Convert, argument_converter, unchanged
from touba.handlers.functions.results import NotJson, ReplyEncoder
from touba.sdk import Context, ToubaHandlerError
from touba.sdk._context import context_of
from touba.sdk._replies import failure_reply, success_reply

_NAMES_CONTEXT = re.compile(r"\bContext\b")


class Fault(NamedTuple):
    """A `HandlerFault` as a value, which a thread or a worker can hand back."""

    code: str
    message: str
    help: str | None
    started: bool = True


def not_started(reason: str, help: str | None) -> Fault:
    return Fault("ToolHandlerProcessError", f"the handler could not start: {reason}", help, False)


class _Parameter(NamedTuple):
    name: str
    type: str
    convert: Convert
    falls_to_default: bool


class ToolFunction:
    def __init__(
        self, run: Callable[..., Any], name: str, tool: Tool, program: Program, folder: Path
    ) -> None:
        self.name = name
        self.signature = signature_of(run)
        self.is_async = any(map(inspect.iscoroutinefunction, (run, type(run).__call__)))
        self.on_crash: Callable[[BaseException], None] = lambda error: None
        self._run = run
        self._tool = tool
        self._folder = folder
        parameters, names = self.signature.parameters, names_seen_by(run)
        takes = {it.name for it in tool.takes}
        self.contexts = [
            it.name for it in parameters.values() if it.name not in takes and is_context(it)
        ]
        rest = next((it for it in parameters.values() if it.kind is it.VAR_KEYWORD), None)
        self._converted: list[_Parameter] = []
        for taken in tool.takes:
            theirs = parameters.get(taken.name, rest)
            if theirs is None:
                continue
            annotation = _annotation_for(taken.name, theirs, names)
            convert = argument_converter(program, taken.type, annotation)
            if convert is not unchanged:
                falls = type(taken.type) is OptionalType and theirs.default is not theirs.empty
                self._converted.append(
                    _Parameter(taken.name, type_name(taken.type), convert, falls)
                )
        returns = resolved(self.signature.return_annotation, names)
        self._encoder = ReplyEncoder(program, tool.gives, returns)

    def start(
        self, request: dict[str, Any], line: bytes, secrets: Mapping[str, str]
    ) -> bytes | Fault | Awaitable[Any]:
        """The reply, or something to give to `finish`. `request`'s arguments are its own."""
        keywords = request["arguments"]
        if self._converted and isinstance(keywords := self._convert(keywords), Fault):
            return keywords
        try:
            if self.contexts:
                keywords = keywords | dict.fromkeys(self.contexts, self._context(line, secrets))
            returned = self._run(**keywords)
            if hasattr(type(returned), "__await__"):
                awaitable: Awaitable[Any] = returned
                return awaitable
            return self._encode(success_reply(returned, "effect" in request))
        except BaseException as error:
            return self._failure(error)

    async def finish(self, awaitable: Awaitable[Any], request: dict[str, Any]) -> bytes | Fault:
        try:
            return self._encode(success_reply(await awaitable, "effect" in request))
        except GeneratorExit:
            raise
        except BaseException as error:
            return self._failure(error)

    def _convert(self, arguments: dict[str, Any]) -> dict[str, Any] | Fault:
        keywords = dict(arguments)
        for name, declared, convert, falls_to_default in self._converted:
            try:
                keywords[name] = convert(keywords[name])
            except BaseException as error:
                reason = (
                    f"the argument `{name}` does not fit its annotation in `{self.name}` "
                    f"({type(error).__name__})"
                )
                help = f"Make the annotation accept every {declared}, or narrow the tool's type."
                return not_started(reason, help)
            if falls_to_default and keywords[name] is None:
                del keywords[name]
        return keywords

    def _context(self, line: bytes, secrets: Mapping[str, str]) -> Context:
        # Parsing the line again is the quickest deep copy of what calls share.
        tool = self._tool
        signature = [{"name": it.name, "type_ref": type_text(it.type)} for it in tool.takes]
        return context_of(
            orjson.loads(line), line.decode(), secrets, signature, type_text(tool.gives)
        )

    def _failure(self, error: BaseException) -> bytes | Fault:
        if isinstance(error, ToubaHandlerError) and hasattr(error, "details"):
            return self._encode(failure_reply(error))
        self.on_crash(error)
        message = f"`{self.name}` raised {describe_exception(error, self._folder)}"
        help = (
            "The exception's text may hold data, so it is not shown. "
            "For a failure that you expect, raise `touba.sdk.ToubaHandlerError`."
        )
        if isinstance(error, NotImplementedError):
            help = "Write the body of that function."
        return Fault("ToolHandlerReportedError", message, help)

    def _encode(self, reply: dict[str, Any]) -> bytes | Fault:
        try:
            return self._encoder.encode(reply)
        except NotJson as what:
            return Fault(
                "ToolHandlerInvalidResponse",
                f"`{self.name}` returned {what}, which has no JSON form",
                f"Return a {type_name(self._tool.gives)}, made of plain values, dates, decimals, "
                "enums, dataclasses, attrs classes or pydantic models.",
            )


def signature_of(run: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(run)
    except (TypeError, ValueError):  # Some built-in callables have none.
        return inspect.Signature([inspect.Parameter("arguments", inspect.Parameter.VAR_KEYWORD)])


def is_context(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):  # Matched by name, since it may be imported for typing alone.
        return bool(_NAMES_CONTEXT.search(annotation))
    return annotation is Context or Context in get_args(annotation)


def describe_exception(error: BaseException, folder: Path) -> str:
    """Its type and place. Its text may hold data, and is left out."""
    places = [(it.f_code.co_filename, line) for it, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
        places.append((error.filename, error.lineno or 1))
    own = [it for it in places if Path(it[0]).is_relative_to(folder) and "-packages" not in it[0]]
    file, line = (own or places)[-1]
    return f"{type(error).__name__} at {file}, line {line}"


def _annotation_for(name: str, parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    annotation = resolved(parameter.annotation, names)
    if get_origin(annotation) is Unpack:
        field = fields_of(get_args(annotation)[0]).get(name)
        return field.annotation if field else Any
    return annotation
