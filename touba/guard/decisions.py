"""Whether what a person decided meets the policies that asked for it."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from attrs import frozen

from touba.air.statements import ApprovalPolicy


@frozen
class Decision:
    """Stored with a run, so a field is never renamed and a new one has a default."""

    decision: Literal["approved", "rejected", "expired", "answered"]
    at: float
    subject_ref: str | None = None
    roles: tuple[str, ...] = ()
    text: str | None = None
    """The answer, or a comment."""


class Terms(NamedTuple):
    """Who may decide one request, and until when."""

    roles: tuple[str, ...]
    """The signer must hold every one."""
    excluded_initiator: str | None
    excludes_previous_approvers: bool
    expires_at: float | None


class Objection(NamedTuple):
    code: str
    problem: str
    """Follows the name of the request."""
    help: str


def terms_of(policies: Sequence[ApprovalPolicy], initiator: str | None, asked_at: float) -> Terms:
    timeouts = [policy.timeout_ms for policy in policies if policy.timeout_ms]
    return Terms(
        tuple(dict.fromkeys(policy.role for policy in policies if policy.role)),
        initiator if excludes(policies, "initiator") else None,
        excludes(policies, "previous"),
        asked_at + min(timeouts) / 1000 if timeouts else None,
    )


def excludes(policies: Iterable[ApprovalPolicy], whom: Literal["initiator", "previous"]) -> bool:
    return any(whom in (policy.distinct_from or "") for policy in policies)


def objection(
    terms: Terms, decision: Decision, approvers: Iterable[str | None]
) -> Objection | None:
    """`approvers` have approved earlier in the run. They are read only if the terms need them."""
    if terms.expires_at is not None and decision.at >= terms.expires_at:
        return Objection("HumanApprovalExpired", "was decided too late", "Start another run.")
    for role in terms.roles:
        if role not in decision.roles:
            help = "Someone who holds the role must decide, and say so with `--role`."
            problem = f"needs a signer with the role `{role}`"
            return Objection("HumanApprovalRoleRequired", problem, help)
    signer = _identity(decision.subject_ref)
    if terms.excluded_initiator and signer == _identity(terms.excluded_initiator):
        return _conflict("started the run")
    if terms.excludes_previous_approvers and signer in map(_identity, approvers):
        return _conflict("has already approved in this run")
    return None


def _conflict(deed: str) -> Objection:
    problem = f"cannot be decided by someone who {deed}"
    return Objection("HumanApprovalSignerConflict", problem, "Ask another person.")


def _identity(name: str | None) -> str:
    """`Ana` and `ana` are far more likely one person than two."""
    return unicodedata.normalize("NFKC", name or "").casefold()
