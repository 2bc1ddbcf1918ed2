"""Functions, tools, skills, agents and strategies."""

from typing import cast

from touba.air.definitions import Agent, Function, OnFailure, Parameter, Skill, Strategy, Tool
from touba.air.refs import (
    ACCESSES,
    UNRESOLVED,
    UNRESOLVED_TYPE,
    Access,
    MemoryAccess,
    Ref,
    TypeRef,
    kind_of,
)
from touba.air.statements import Block, Call, Parallel, Stop
from touba.air.walk import walk
from touba.compiler.lower import literals
from touba.compiler.lower.approvals import lower_tool_approval
from touba.compiler.lower.clauses import Clauses
from touba.compiler.lower.expressions import lower_type
from touba.compiler.lower.statements import lower_body
from touba.compiler.names import CALLABLE_KINDS, Namespace
from touba.diagnostics import Span
from touba.diagnostics.phrases import quoted
from touba.syntax import Node, Token


def lower_function(ref: Ref, node: Node, names: Namespace) -> Function:
    it = _Callable(node, names)
    return Function(ref, it.description(), it.takes(), it.gives(), it.body(), it.span)


def lower_tool(ref: Ref, node: Node, names: Namespace) -> Tool:
    it = _Callable(node, names)
    approval = it.clauses.optional("approval", "UnsupportedCstNode")
    return Tool(
        ref,
        it.description(),
        it.takes(),
        it.gives(),
        tuple(need for need in it.memories("need") if need.ref != UNRESOLVED),
        tuple(word.value for word in it.words("requires")),
        it.secrets(),
        lower_tool_approval(approval, names.report) if approval else None,
        it.span,
    )


def lower_skill(ref: Ref, node: Node, names: Namespace) -> Skill:
    it = _Callable(node, names)
    signature = it.description(), it.takes(), it.gives()
    body = it.body()
    return Skill(ref, *signature, it.uses(), it.scopes(), body, it.on_failure(body), it.span)


def lower_strategy(ref: Ref, node: Node, names: Namespace) -> Strategy:
    it = _Callable(node, names)
    signature = it.description(), it.takes(), it.optional_gives()
    return Strategy(ref, *signature, it.uses(), it.scopes(), it.body(), it.span)


def lower_agent(ref: Ref, node: Node, names: Namespace) -> Agent:
    it = _Callable(node, names)
    purpose, signature = (it.description(), it.responsibility()), (it.takes(), it.optional_gives())
    return Agent(ref, *purpose, *signature, it.uses(), it.scopes(), it.callers(), it.span)


def caller_ref(line: Node) -> Ref:
    """The ref that a `callable_by` line spells out with a module's name, or else ""."""
    *path, name = [token.value for token in line.children[2].children]
    return f"{line.children[1].value}:{''.join(path[:-1])}/{name}" if path else ""


class _Callable:
    """Reads each kind of clause. A faulty `uses`, scope or caller is kept as UNRESOLVED."""

    def __init__(self, node: Node, names: Namespace) -> None:
        self.span: Span = node.children[1].span
        self.clauses = Clauses(node, names.report)
        self._names, self._report = names, names.report

    def description(self) -> str | None:
        line = self.clauses.optional("description")
        text = literals.string(line.children[1], self._report) if line else None
        return (text or "").strip() or None

    def responsibility(self) -> str:
        line = self.clauses.required(
            "responsibility",
            "MissingAgentResponsibility",
            'responsibility "What it is for."',
            "DuplicateAgentResponsibility",
        )
        text = literals.string(line.children[1], self._report) if line else None
        if line and text is not None and not text.strip():
            message, help = "the responsibility is blank", "Tell the model what the agent is for."
            self._report.error("InvalidAgentResponsibility", message, line.span, help=help)
        return (text or "").strip() or "?"

    def takes(self) -> tuple[Parameter, ...]:
        parts = [it.children for line in self.clauses.all("takes") for it in line.nodes]
        names = self._names
        return tuple([Parameter(it.value, lower_type(of, names), it.span) for it, _, of in parts])

    def gives(self) -> TypeRef:
        line = self.clauses.required("gives", "MissingSignatureOutput", "gives Text")
        return lower_type(line.children[1], self._names) if line else UNRESOLVED_TYPE

    def optional_gives(self) -> TypeRef | None:
        line = self.clauses.optional("gives")
        return lower_type(line.children[1], self._names) if line else None

    def body(self) -> Block:
        line = self.clauses.required("do", "MissingExecutableBody", "do")
        return lower_body(line, self._names) if line else (Stop(self.span),)

    def words(self, rule: str) -> list[Token]:
        return [word for line in self.clauses.all(rule) for word in line.children[1::2]]

    def secrets(self) -> tuple[str, ...]:
        words = self.words("secrets")
        for word in words:
            if not word.value.isupper():
                message = "a secret's name has only capitals, digits and `_`"
                help = "Name the secret here, such as `API_TOKEN`. The host supplies its value."
                self._report.error("ParseError", message, word.span, help=help)
        return tuple(word.value.upper() for word in words)

    def uses(self) -> tuple[Ref, ...]:
        refs = [self._any(line.children[1]) for line in self.clauses.all("uses")]
        usable = (it for it in refs if it == UNRESOLVED or kind_of(it) in CALLABLE_KINDS)
        return tuple(dict.fromkeys(usable))

    def _any(self, name: Token) -> Ref:
        return self._names.resolve(name, None, "declaration", "UnknownReference")

    def memories(self, rule: str) -> list[MemoryAccess]:
        return [self._memory(line) for line in self.clauses.all(rule)]

    def _memory(self, line: Node) -> MemoryAccess:
        name, mode = line.children[-3:-1]
        help = "Declare a memory with `memory Name`, or bring one in with `import memory`."
        ref = self._names.resolve(name, ("memory",), "memory", "UnknownMemoryReference", help)
        if mode.value in ACCESSES:
            return MemoryAccess(ref, cast(Access, mode.value), line.span)
        self._report.error(
            "InvalidMemoryAccess",
            f"{quoted(mode.value)} is not a mode of access",
            mode.span,
            help="Write `read`, `write` or `append`, with one line for each mode.",
        )
        return MemoryAccess(UNRESOLVED, "read", line.span)

    def scopes(self) -> tuple[MemoryAccess, ...]:
        scopes: dict[MemoryAccess, MemoryAccess] = {}
        for scope in self.memories("scope"):
            first = scopes.setdefault(scope, scope)
            if first is not scope and scope.ref != UNRESOLVED:
                self._report.repeated("DuplicateMemoryScope", "this scope", scope.span, first.span)
        return tuple(scopes)

    def callers(self) -> tuple[Ref, ...]:
        callers: dict[Ref, Span] = {}
        for line in self.clauses.all("callable_by"):
            ref = self._caller(line)
            if ref in callers and ref != UNRESOLVED:
                code = "DuplicateCallableByRule"
                self._report.repeated(code, "this caller", line.span, callers[ref])
            callers.setdefault(ref, line.span)
        return tuple(callers)

    def _caller(self, line: Node) -> Ref:
        _, kind, caller, _ = line.children
        if kind.value not in ("strategy", "agent"):
            message = "only a strategy or an agent can call an agent"
            help = "Write `callable_by strategy Name` or `callable_by agent Name`."
            self._report.error("InvalidCallableByCallerKind", message, kind.span, help=help)
            return UNRESOLVED
        help = "Name a caller from another module in full, as in `shop.desk.Open`."
        return caller_ref(line) or self._names.resolve(
            caller.children[0], (kind.value,), kind.value, "UnknownCallableByCaller", help
        )

    def on_failure(self, body: Block) -> OnFailure | None:
        clause = self.clauses.optional("on_failure")
        if clause is None:
            return None
        if not any(isinstance(it, Call | Parallel) for it in walk(body)):
            message = "this never runs, because the skill calls nothing"
            self._report.warning("UnusedFailureHandler", message, clause.span, help="Remove it.")
            return None
        first, *others = clause.lines
        for line in others:
            message = "this never runs: only the first line under `on failure` does"
            help = "To try several, give the fallback skill an `on failure` of its own."
            self._report.warning("UnusedFailureHandler", message, line.span, help=help)
        targets = [self._fallback(line) for line in clause.lines]
        return OnFailure(clause.children[2].value, targets[0], first.span)

    def _fallback(self, line: Node) -> Ref | None:
        return self._any(line.children[1]) if line.type == "fallback" else None
