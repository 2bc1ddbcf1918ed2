"""The rules for accepting what a person decides. Pure: the time is the decision's own."""

from collections.abc import Iterable, Sequence

from attrs import evolve

from touba.air.definitions import Program, Tool
from touba.air.refs import name_of, type_name
from touba.air.values import Mismatch, TooLarge, Validators, weigh
from touba.diagnostics import ToubaError, did_you_mean
from touba.dispatch.effects import PersonRequest, Resolution
from touba.guard.decisions import Decision, objection
from touba.runs.records import Question, UncertainWrite
from touba.trace.events import iso_time

MAX_NAME_CHARACTERS = 256
MAX_COMMENT_CHARACTERS = 4096
MAX_ANSWER_CHARACTERS = 2**20


def signed(approved: bool, by: str, roles: Iterable[str], note: str | None, at: float) -> Decision:
    """An approval or a rejection, from what a person or an application typed."""
    if isinstance(roles, str | bytes) or not isinstance(roles, Iterable):
        raise ToubaError("ArgumentsInvalid", "the roles must be a list of names")
    held = tuple(dict.fromkeys(checked_name(role, "each of the roles") for role in roles))
    comment = None if note is None else _text(note, "a comment", MAX_COMMENT_CHARACTERS)
    return Decision("approved" if approved else "rejected", at, checked_name(by), held, comment)


def answered(text: str, by: str | None, at: float) -> Decision:
    name = None if by is None else checked_name(by)
    return Decision(
        "answered", at, name, (), _text(text, "the text of an answer", MAX_ANSWER_CHARACTERS)
    )


def checked_name(name: str, what: str = "a person's name (`by` or `--as`)") -> str:
    name = _text(name, what, MAX_NAME_CHARACTERS).strip()
    if not (name and name.isprintable()):
        raise ToubaError("ArgumentsInvalid", f"{what} must be printable text, and not blank")
    return name


def expiry(request: PersonRequest, now: float) -> Decision | None:
    """What becomes of a request that nobody has decided by `now`."""
    if request.expires_at is None or now < request.expires_at:
        return None
    return Decision("expired", request.expires_at)


def first_deadline(requests: Iterable[PersonRequest]) -> float | None:
    return min((it.expires_at for it in requests if it.expires_at is not None), default=None)


def as_of(now: float, questions: Iterable[Question]) -> tuple[Question, ...]:
    """With those that have expired since their run last moved."""
    return tuple(evolve(it, decision=it.decision or expiry(it.request, now)) for it in questions)


def interaction_ref(request: PersonRequest) -> str:
    """A question's name in scripts. Unlike its id, it is the same in the next run."""
    return f"interaction:{request.owner_ref}:{request.position}"


def accept(
    questions: Sequence[Question], request_id: str | None, decision: Decision
) -> PersonRequest:
    """The request that `decision` settles, among all that a run has made. Raises if it may not."""
    question = question_meant(questions, request_id, decision)
    decided = (it.decision for it in questions if it.decision)
    approvers = (it.subject_ref for it in decided if it.decision == "approved")
    require_allowed(question, decision, approvers)
    return question.request


def require_allowed(
    question: Question, decision: Decision, approvers: Iterable[str | None]
) -> None:
    request = question.request
    if earlier := question.decision or expiry(request, decision.at):
        raise _too_late(request, earlier)
    if not _fits(request, decision):
        help = "Use `touba answer` for a question, and `approve` or `reject` for an approval."
        kind = "a question" if request.kind == "input" else "an approval"
        raise ToubaError("DecisionKindMismatch", f"{request.request_id} is {kind}", help=help)
    if found := objection(request.terms, decision, approvers):
        raise ToubaError(found.code, f"{request.request_id} {found.problem}", help=found.help)


def doubt_meant(doubts: Sequence[UncertainWrite], call_id: str | None) -> UncertainWrite:
    """Without an id, the only one that is unresolved, or else the only one."""
    if call_id is None:
        found = [it for it in doubts if it.resolution is None] or list(doubts)
    else:
        found = [it for it in doubts if call_id in (it.call_id, it.effect_id)]
    if len(found) == 1:
        return found[0]
    if not doubts:
        raise ToubaError("EffectNotInDoubt", "the run has no write in doubt")
    help = f"Name one of: {_some(it.call_id for it in found or doubts)}."
    if found:
        raise ToubaError("RequestAmbiguous", "the run has several writes in doubt", help=help)
    raise ToubaError("EffectNotInDoubt", f"`{call_id}` is no write in doubt", help=help)


def checked_resolution(
    program: Program, doubt: UncertainWrite, resolution: Resolution
) -> Resolution:
    """An applied write needs the value that its tool would have given."""
    if resolution.outcome == "not_applied":
        return resolution
    tool = program.definitions[doubt.tool_ref]
    assert isinstance(tool, Tool)
    try:
        weigh(resolution.value)
        return evolve(resolution, value=Validators(program).for_type(tool.gives)(resolution.value))
    except (Mismatch, TooLarge) as problem:
        message = f"the value does not fit what {name_of(tool.ref)} gives: {problem}"
        help = f"Pass its {type_name(tool.gives)} as JSON."
        raise ToubaError("ToolOutputSchemaInvalid", message, help=help) from None


def question_meant(
    questions: Sequence[Question], request_id: str | None, decision: Decision
) -> Question:
    if request_id is not None:
        by_id = {it.request.request_id: it for it in questions}
        if request_id in by_id:
            return by_id[request_id]
        for question in questions:
            if question.request.kind == "input" and interaction_ref(question.request) == request_id:
                return question
        help = did_you_mean(request_id, by_id) or "`touba runs show` lists the run's requests."
        raise ToubaError("RequestNotFound", f"the run has no request `{request_id}`", help=help)
    if not questions:
        raise ToubaError("RequestNotFound", "the run has asked nobody for anything")
    undecided = [it for it in questions if it.decision is None]
    fitting = [it for it in undecided if _fits(it.request, decision)]
    if len(fitting) > 1:
        help = f"Name one of: {_some(it.request.request_id for it in fitting)}."
        raise ToubaError("RequestAmbiguous", "the run waits on several requests", help=help)
    return (fitting or undecided or questions)[-1]


def _fits(request: PersonRequest, decision: Decision) -> bool:
    return (request.kind == "input") == (decision.decision == "answered")


def _too_late(request: PersonRequest, earlier: Decision) -> ToubaError:
    help, when = "`touba resume` goes on with the run.", iso_time(earlier.at)
    if earlier.decision == "expired":
        message = f"{request.request_id} expired at {when}"
        return ToubaError("HumanApprovalExpired", message, help=help)
    by = f" by {earlier.subject_ref}" if earlier.subject_ref else ""
    message = f"{request.request_id} was already {earlier.decision}{by} at {when}"
    return ToubaError("RequestAlreadyDecided", message, help=help)


def _text(text: str, what: str, most: int) -> str:
    if not isinstance(text, str) or len(text) > most:
        raise ToubaError("ArgumentsInvalid", f"{what} must be text of up to {most:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ToubaError("ArgumentsInvalid", f"{what} is not valid Unicode") from None
    return text


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:10]) + (", ..." if len(listed) > 10 else "")
