"""Who approved, rejected or answered, and when."""

from typing import NamedTuple

from touba.air.refs import name_of
from touba.audit.lines import clock_time, joined, labelled, listed
from touba.trace.reading import RecordedEvent

VERDICTS = {
    "human_approval_approved": "approved",
    "human_approval_rejected": "rejected",
    "human_approval_expired": "expired",
    "user_interaction_answered": "answered",
}


class Decision(NamedTuple):
    verdict: str
    signer: str
    roles: tuple[str, ...]
    at: float | None

    @classmethod
    def of(cls, event: RecordedEvent) -> "Decision":
        roles = tuple(event.texts("attested_roles"))
        return cls(VERDICTS[event.kind], event.text("subject_ref"), roles, event.at)

    @property
    def gist(self) -> str:
        return joined(self.verdict, labelled("by", self.signer))

    @property
    def detail(self) -> str:
        return joined(labelled("as", listed(self.roles)), labelled("on", clock_time(self.at)))

    def sentence(self, tool_ref: str, source: str) -> str:
        """`tool_ref` is empty where the request was a statement of the program."""
        what = (
            f"the call of {name_of(tool_ref)}"
            if tool_ref
            else joined("the request", labelled("at", source))
        )
        when = labelled("on", clock_time(self.at))
        if self.verdict == "expired":
            return joined(f"Nobody approved {what} before it expired", when) + "."
        who = joined(
            self.signer or "An unnamed person", (self.roles and f"({listed(self.roles)})") or ""
        )
        return joined(who, self.verdict, what, when) + "."
