"""The body of a function, skill or strategy. Each rule says whether its statement terminates."""

from typing import assert_never

from touba.air.check.approvals import check_policy
from touba.air.check.calls import check_call, check_fallback
from touba.air.check.context import (
    MAX_BLOCK_NESTING,
    Context,
    Visible,
    listed,
    shown,
)
from touba.air.check.expressions import expect, infer, item_type
from touba.air.check.mismatches import bad_operand
from touba.air.definitions import Function, Routine, Skill
from touba.air.endings import ENDINGS
from touba.air.expressions import Invalid, Literal
from touba.air.refs import (
    APPROVAL,
    BOOLEAN,
    TEXT,
    UNRESOLVED,
    UNRESOLVED_TYPE,
    ListType,
    OptionalType,
    TypeRef,
    is_unresolved,
    title,
    type_name,
)
from touba.air.statements import (
    Approve,
    Ask,
    Bind,
    Block,
    Call,
    Fail,
    For,
    Give,
    If,
    Match,
    Parallel,
    Show,
    Statement,
    Stop,
    While,
)
from touba.air.types import inside
from touba.air.walk import as_call, use_of_now, walk
from touba.diagnostics import Label, Span


class Body:
    def __init__(self, context: Context, routine: Routine) -> None:
        self.context = context
        self.routine = routine
        self.gives = routine.gives and context.usable_type(routine.gives)
        self.depth = 0
        self.ever_declared: dict[str, Visible] = {}
        self._hidden: list[tuple[str, Visible | None]] = []

    def check(self) -> None:
        context, routine = self.context, self.routine
        for name, parameter in context.parameters(routine).by_name.items():
            self.declare(name, context.usable_type(parameter.type), parameter.span)
        # The compiler reports a missing body, and the loader an empty one.
        if not self.block(routine.body) and routine.body:
            self._falls_off_the_end()
        self.forget_since(0)
        if type(routine) is Skill:
            check_fallback(context, routine, self.ever_declared)

    def _falls_off_the_end(self) -> None:
        routine, report = self.routine, self.context.report
        message = f"{title(routine.ref)} can end without `give`"
        help = "End every path with `give VALUE`. An `if` needs an `else`; a loop may not run."
        if type(routine) is Function:
            report("MissingFunctionReturn", routine.span, message, help)
        elif self.gives is not None and not is_unresolved(self.gives):
            report("ImplicitResult", routine.span, message, help, severity="warning")

    def declare(
        self,
        name: str,
        type_ref: TypeRef,
        span: Span,
        code: str = "DuplicateResultBinding",
        clause: str = "",
    ) -> None:
        """Make a name visible. It stands at `span`, or in a `clause` line under that."""
        if not name:
            return
        context = self.context
        hidden = context.locals.get(name)
        if hidden is not None:
            place = context.clauses(span, clause)[0] if clause else span
            help = "A value never changes. Choose another name."
            first = Label(hidden.span, "first here")
            context.report(code, place, f"`{name}` already names a value", help, first)
            type_ref = type_ref if type_ref == hidden.type else UNRESOLVED_TYPE
        self._hidden.append((name, hidden))
        context.locals[name] = Visible(type_ref, span)
        self.ever_declared.setdefault(name, context.locals[name])

    def mark(self) -> int:
        return len(self._hidden)

    def forget_since(self, mark: int) -> None:
        while len(self._hidden) > mark:
            self.context.restore(*self._hidden.pop())

    def block(self, block: Block, mark: int | None = None) -> bool:
        """Check a block, then forget its names and any declared since `mark`."""
        mark = self.mark() if mark is None else mark
        if block and self.depth > MAX_BLOCK_NESTING:
            message = f"blocks nest more than {MAX_BLOCK_NESTING} deep"
            help = "Move the inner ones to a function or skill."
            self.context.report("SourceComplexityExceeded", block[0].span, message, help)
            self.forget_since(mark)
            return True
        self.depth += 1
        ending = None
        for index, statement in enumerate(block):
            if _check(self, statement) and ending is None:
                ending = index
        self.depth -= 1
        self.forget_since(mark)
        if ending is not None and ending + 1 < len(block):
            self.context.report(
                "UnreachableStatement",
                block[ending + 1].span,
                "this statement can never run",
                "Remove it, or move it up.",
                Label(block[ending].span, "every path ends here"),
            )
        return ending is not None

    def needs_a_person(self, code: str, span: Span) -> None:
        if type(self.routine) is Function:
            message = f"{title(self.routine.ref)} cannot involve a person"
            self.context.report(code, span, message, "Do this in a skill or a strategy.")


def _check(body: Body, node: Statement) -> bool:
    match node:
        case Bind():
            return _bind(body, node)
        case Call():
            return _call(body, node)
        case Parallel():
            return _parallel(body, node)
        case Give():
            return _give(body, node)
        case If():
            return _if(body, node)
        case Match():
            return _match(body, node)
        case For():
            return _for(body, node)
        case While():
            return _while(body, node)
        case Show():
            return _show(body, node)
        case Ask():
            return _ask(body, node)
        case Approve():
            return _approve(body, node)
        case Stop():
            return True
        case Fail():
            expect(body.context, node.message, TEXT)
            return True
        case _:
            assert_never(node)


def _bind(body: Body, node: Bind) -> bool:
    declared = body.context.declared_type(node.type, node.span)
    expect(body.context, node.value, declared)
    body.declare(node.name, declared, node.span, "DuplicateLocalBinding")
    return False


def _call(body: Body, node: Call) -> bool:
    result = check_call(body.context, body.routine, node)
    if node.into is not None:
        body.declare(node.into, result, node.span, clause="into")
    return False


def _parallel(body: Body, node: Parallel) -> bool:
    mark = body.mark()
    body.declare(node.item, item_type(body.context, node.items), node.span, clause="each")
    result = check_call(body.context, body.routine, node)
    body.forget_since(mark)
    body.declare(node.into, ListType(result), node.span, clause="into")
    return False


def _give(body: Body, node: Give) -> bool:
    if node.value is None:
        if body.gives is not None and not is_unresolved(body.gives):
            message = f"{title(body.routine.ref)} must give {shown(body.gives)}"
            body.context.report("MissingGiveValue", node.span, message, "Write `give VALUE`.")
    elif body.gives is None:
        infer(body.context, node.value)
    else:
        expect(body.context, node.value, body.gives)
    return True


def _if(body: Body, node: If) -> bool:
    context, terminates = body.context, True
    for branch in node.branches:
        mark = body.mark()
        if branch.present_as is None:
            expect(context, branch.condition, BOOLEAN)
        else:
            actual = infer(context, branch.condition)
            opened = inside(OptionalType, actual) or bad_operand(
                context, "`if present`", branch.condition, actual, "It opens an Optional."
            )
            body.declare(branch.present_as, opened, branch.span, "DuplicateLocalBinding")
        terminates &= body.block(branch.body, mark)
    return body.block(node.otherwise) and terminates


def _match(body: Body, node: Match) -> bool:
    _check_cases(body.context, node)
    terminates = True
    for case in node.cases:
        terminates &= body.block(case.body)
    if node.otherwise:
        terminates &= body.block(node.otherwise)
    return terminates


def _check_cases(context: Context, node: Match) -> None:
    subject = infer(context, node.subject)
    members = context.members(subject)
    if members is None and not is_unresolved(subject):
        message, help = f"cannot match on {shown(subject)}", "Match on an enum, or use `if`."
        context.report("MatchRequiresEnum", node.subject.span, message, help)
    covered: dict[str, Span] = {}
    all_understood = True
    for member in (case.member for case in node.cases):
        if is_unresolved(infer(context, member)) or members is None:
            all_understood = False
        elif member.enum != subject:
            all_understood = False
            message = f"this case is of {shown(member.enum)}, but the match is on {shown(subject)}"
            help = f"Use a member of {shown(subject)}."
            context.report("MatchCaseTypeMismatch", member.span, message, help)
        elif member.name in covered:
            message = f"`{member.name}` already has a case"
            first = Label(covered[member.name], "first here")
            context.report("DuplicateMatchCase", member.span, message, "Remove one.", first)
        else:
            covered[member.name] = member.span
    if members and all_understood and len(covered) < len(members) and not node.otherwise:
        missing = listed(f"{type_name(subject)}.{it}" for it in members if it not in covered)
        help = "Add a `case` for each member, or end with `else`."
        context.report("NonExhaustiveMatch", node.span, f"this match lacks {missing}", help)


def _for(body: Body, node: For) -> bool:
    mark = body.mark()
    body.declare(node.name, item_type(body.context, node.items), node.span)
    body.block(node.body, mark)
    return False


def _while(body: Body, node: While) -> bool:
    if expect(body.context, node.condition, BOOLEAN) and type(node.condition) is Literal:
        message, help = "this loop's condition is a literal", "Use `for` or `if`."
        body.context.report("InvariantLoopCondition", node.condition.span, message, help)
    elif not _can_end(body.context, node):
        message = "this loop never ends once it starts, since a value never changes"
        help = "Leave it with `give`, `stop` or `fail`, or go through a list with `for`."
        body.context.report("EndlessLoop", node.condition.span, message, help, severity="warning")
    body.block(node.body)
    return False


def _can_end(context: Context, node: While) -> bool:
    """Otherwise than by a failure or a limit. A loop with a reported fault is left alone."""
    if not node.body or type(node.condition) is Invalid or use_of_now(node.condition):
        return True
    statements = list(walk(node.body))
    targets = {call.target for call in filter(None, map(as_call, statements))}
    return (
        any(isinstance(it, (Give, *ENDINGS)) for it in statements)
        or UNRESOLVED in targets
        or not targets.isdisjoint(context.may_end_a_run)
    )


def _show(body: Body, node: Show) -> bool:
    body.needs_a_person("UserInteractionInFunction", node.span)
    expect(body.context, node.message, TEXT)
    return False


def _ask(body: Body, node: Ask) -> bool:
    body.needs_a_person("UserInteractionInFunction", node.span)
    expect(body.context, node.prompt, TEXT)
    body.declare(node.into, TEXT, node.span, clause="into")
    return False


def _approve(body: Body, node: Approve) -> bool:
    body.needs_a_person("HumanApprovalInFunction", node.span)
    infer(body.context, node.context)
    check_policy(body.context, node.policy, node.span, node.computed_timeout_ms)
    body.declare(node.into, APPROVAL, node.span, clause="into")
    for code, heading, block in (
        ("HumanApprovalRejectionMustTerminate", "on rejected", node.on_rejected),
        ("HumanApprovalExpirationMustTerminate", "on expired", node.on_expired),
    ):
        if block and not body.block(block):
            message = f"`{heading}` can run on into what needs the approval"
            help = "End it with `give`, `stop` or `fail`."
            body.context.report(code, block[-1].span, message, help)
    return False
