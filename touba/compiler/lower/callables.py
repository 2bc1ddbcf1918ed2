"""Functions, tools, skills, agents and strategies."""

from typing import cast

from touba.air import definitions as d
from touba.air.refs import (
    ACCESSES,
    UNRESOLVED,
    UNRESOLVED_TYPE,
    MemoryAccess,
    Ref,
    TypeRef,
    kind_of,
)
from touba.air.statements import Block, Stop
from touba.air.walk import as_call, walk
from touba.compiler.lower import literals
from touba.compiler.lower.approvals import lower_tool_approval
from touba.compiler.lower.clauses import REPEATED_CLAUSE, Clauses
from touba.compiler.lower.statements import lower_block
from touba.compiler.lower.types import lower_type
from touba.compiler.names import CALLABLE_KINDS, Namespace
from touba.diagnostics import Span
from touba.diagnostics.phrases import quoted
from touba.syntax import Token
from touba.syntax import nodes as n


def lower_function(ref: Ref, node: n.Function, names: Namespace) -> d.Function:
    it = _Callable(node, names)
    signature = it.description(), it.takes(), it.gives()
    return d.Function(ref, *signature, it.body(), it.span, it.clauses.has(n.Endorses))


def lower_tool(ref: Ref, node: n.Tool, names: Namespace) -> d.Tool:
    it = _Callable(node, names)
    line = it.clauses.optional(n.Approval, "UnsupportedCstNode")
    approval, when = lower_tool_approval(line, names) if line else (None, None)
    return d.Tool(
        ref,
        it.description(),
        it.takes(),
        it.gives(),
        it.needs(),
        tuple(word.value for line in it.clauses.all(n.Requires) for word in line.names),
        it.secrets(),
        approval,
        it.span,
        approval_when=when,
        pins=it.pins(),
        untrusted=it.clauses.has(n.Untrusted),
        protects=it.protections(),
        endorses=it.clauses.has(n.Endorses),
    )


def lower_skill(ref: Ref, node: n.Skill, names: Namespace) -> d.Skill:
    it = _Callable(node, names)
    signature = it.description(), it.takes(), it.gives()
    body = it.body()
    authority, endorses = (it.uses(), it.scopes()), it.clauses.has(n.Endorses)
    return d.Skill(ref, *signature, *authority, body, it.on_failure(body), it.span, endorses)


def lower_strategy(ref: Ref, node: n.Strategy, names: Namespace) -> d.Strategy:
    it = _Callable(node, names)
    signature = it.description(), it.takes(), it.optional_gives()
    return d.Strategy(ref, *signature, it.uses(), it.scopes(), it.body(), it.span)


def lower_agent(ref: Ref, node: n.Agent, names: Namespace) -> d.Agent:
    it = _Callable(node, names)
    signature = it.description(), it.responsibility(), it.takes(), it.optional_gives()
    return d.Agent(ref, *signature, it.uses(), it.scopes(), it.callers(), it.span, it.setbacks())


def caller_ref(line: n.CallableBy) -> Ref:
    """The ref that a `callable_by` line spells out with a module's name, or else ""."""
    module = ".".join(it.value for it in line.caller.module)
    return f"{line.kind.value}:{module}/{line.caller.name.value}" if module else ""


class _Callable:
    """Reads each kind of clause. A faulty `uses`, scope or caller is kept as UNRESOLVED."""

    def __init__(self, node: n.Callee, names: Namespace) -> None:
        self.span = node.name.span
        self.clauses = Clauses(node, names.report)
        self._names, self._report = names, names.report

    def description(self) -> str | None:
        return literals.description(self.clauses.optional(n.Description), self._report)

    def responsibility(self) -> str:
        line = self.clauses.required(
            n.Responsibility,
            "MissingAgentResponsibility",
            'responsibility "What it is for."',
            "DuplicateAgentResponsibility",
        )
        text = literals.string(line.text, self._report) if line else None
        if line and text is not None and not text.strip():
            message, help = "the responsibility is blank", "Tell the model what the agent is for."
            self._report.error("InvalidAgentResponsibility", message, line.span, help=help)
        return (text or "").strip() or "?"

    def takes(self) -> tuple[d.Parameter, ...]:
        lines = self.clauses.all(n.Takes)
        return tuple([self._parameter(it) for line in lines for it in line.parameters])

    def _parameter(self, node: n.Parameter) -> d.Parameter:
        name, declared = node.name, lower_type(node.type_use, self._names)
        description = literals.description(node.described, self._report)
        return d.Parameter(name.value, declared, name.span, description, bool(node.untrusted))

    def gives(self) -> TypeRef:
        line = self.clauses.required(n.Gives, "MissingSignatureOutput", "gives Text")
        return lower_type(line.type_use, self._names) if line else UNRESOLVED_TYPE

    def optional_gives(self) -> TypeRef | None:
        line = self.clauses.optional(n.Gives)
        return lower_type(line.type_use, self._names) if line else None

    def body(self) -> Block:
        line = self.clauses.required(n.Do, "MissingExecutableBody", "do")
        return lower_block(line.lines, self._names) if line else (Stop(self.span),)

    def pins(self) -> tuple[d.Pin, ...]:
        pins = (pin for line in self.clauses.all(n.Pins) for pin in line.pins)
        return tuple(d.Pin(it.parameter.value, it.key.value, it.span) for it in pins)

    def protections(self) -> tuple[d.Protection, ...]:
        return tuple(
            d.Protection(tuple(it.value for it in line.parameters), bool(line.known), line.span)
            for line in self.clauses.all(n.Protects)
        )

    def secrets(self) -> tuple[str, ...]:
        words = [word for line in self.clauses.all(n.Secrets) for word in line.names]
        for word in words:
            if not word.value.isupper():
                message = "a secret's name has only capitals, digits and `_`"
                help = "Name the secret here, such as `API_TOKEN`. The host supplies its value."
                self._report.error("ParseError", message, word.span, help=help)
        return tuple(word.value.upper() for word in words)

    def uses(self) -> tuple[Ref, ...]:
        refs = [self._any(line.name) for line in self.clauses.all(n.Uses)]
        usable = (it for it in refs if it == UNRESOLVED or kind_of(it) in CALLABLE_KINDS)
        return tuple(dict.fromkeys(usable))

    def _any(self, name: Token) -> Ref:
        return self._names.resolve(name, None, "declaration", "UnknownReference")

    def needs(self) -> tuple[MemoryAccess, ...]:
        needs = map(self._memory, self.clauses.all(n.Need))
        return tuple(need for need in needs if need.ref != UNRESOLVED)

    def _memory(self, line: n.Need | n.Scope) -> MemoryAccess:
        name, mode = line.memory, line.mode
        help = "Declare a memory with `memory Name`, or bring one in with `import memory`."
        ref = self._names.resolve(name, ("memory",), "memory", "UnknownMemoryReference", help)
        if mode.value in ACCESSES:
            return MemoryAccess(ref, mode.value, line.span)
        self._report.error(
            "InvalidMemoryAccess",
            f"{quoted(mode.value)} is not a mode of access",
            mode.span,
            help="Write `read`, `write` or `append`, with one line for each mode.",
        )
        return MemoryAccess(UNRESOLVED, "read", line.span)

    def scopes(self) -> tuple[MemoryAccess, ...]:
        scopes: dict[MemoryAccess, MemoryAccess] = {}
        for scope in map(self._memory, self.clauses.all(n.Scope)):
            first = scopes.setdefault(scope, scope)
            if first is not scope and scope.ref != UNRESOLVED:
                self._report.repeated("DuplicateMemoryScope", "this scope", scope.span, first.span)
        return tuple(scopes)

    def callers(self) -> tuple[Ref, ...]:
        callers: dict[Ref, Span] = {}
        for line in self.clauses.all(n.CallableBy):
            ref = self._caller(line)
            if ref in callers and ref != UNRESOLVED:
                code = "DuplicateCallableByRule"
                self._report.repeated(code, "this caller", line.span, callers[ref])
            callers.setdefault(ref, line.span)
        return tuple(callers)

    def _caller(self, line: n.CallableBy) -> Ref:
        kind = line.kind
        if kind.value not in ("strategy", "agent"):
            message = "only a strategy or an agent can call an agent"
            help = "Write `callable_by strategy Name` or `callable_by agent Name`."
            self._report.error("InvalidCallableByCallerKind", message, kind.span, help=help)
            return UNRESOLVED
        help = "Name a caller from another module in full, as in `shop.desk.Open`."
        return caller_ref(line) or self._names.resolve(
            line.caller.name, (kind.value,), kind.value, "UnknownCallableByCaller", help
        )

    def on_failure(self, body: Block) -> d.OnFailure | None:
        clause = self.clauses.optional(n.OnFailure)
        if clause is None:
            return None
        if not any(map(as_call, walk(body))):
            message = "this never runs, because the skill calls nothing"
            self._report.warning("UnusedFailureHandler", message, clause.span, help="Remove it.")
            return None
        first, *others = clause.lines
        for line in others:
            message = "this never runs: only the first line under `on failure` does"
            help = "To try several, give the fallback skill an `on failure` of its own."
            self._report.warning("UnusedFailureHandler", message, line.span, help=help)
        targets = [
            self._any(it.name) if isinstance(it, n.Fallback) else None for it in clause.lines
        ]
        return d.OnFailure(cast(d.FailureFamily, clause.family.value), targets[0], first.span)

    def setbacks(self) -> tuple[d.Setback, ...]:
        seen: dict[d.Setback, Span] = {}
        for line in self.clauses.all(n.OnSetback):
            clauses = Clauses(line, self._report)
            clauses.optional(n.Continue)
            first = seen.setdefault(cast(d.Setback, line.setback.value), line.span)
            if first != line.span:
                self._report.repeated(REPEATED_CLAUSE, clauses.title, line.span, first)
        return tuple(seen)
