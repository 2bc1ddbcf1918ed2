"""The bodies that the API takes and gives, as OpenAPI describes them."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from touba.runs.records import RunState


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class NewRun(_Body):
    entry: str | None = Field(
        None, description="A strategy of the entry module. Default: its first."
    )
    inputs: dict[str, Any] | None = None
    principal: dict[str, str] | None = Field(None, description="Whom the run is for.")
    run_id: str | None = Field(None, description="Sending the same run again starts no other.")


class NewDecision(_Body):
    """`decision`, perhaps with `comment`, for an approval. `text` alone for a question."""

    decision: Literal["approve", "reject"] | None = None
    comment: str | None = None
    text: str | None = None


class SignIn(_Body):
    token: str


class Refusal(BaseModel):
    status: Literal["error"]
    code: str = Field(description="`toubac explain CODE` says more.")
    message: str


class AcceptedRun(BaseModel):
    run_id: str


class AcceptedEvent(AcceptedRun):
    status: Literal["queued"]
    queue_id: str
    trigger_ref: str
    event_id: str
    deduplicated: bool = False
    queue_status: Literal["queued", "running", "awaiting_human"] | None = None


class PendingRequest(BaseModel):
    request_id: str
    kind: Literal["approval", "input"]
    mode: str
    owner_ref: str
    tool_ref: str | None = None
    context: Any = Field(None, description="What to approve: for a tool, its exact arguments.")
    prompt: str | None = None
    roles: list[str]
    expires_at: str | None = None
    untrusted: dict[str, list[str]] = Field({}, description="Each such argument's sources.")
    untrusted_decision: list[str] = Field([], description="The sources of the choice to call.")


class Run(AcceptedRun):
    schema_version: Literal["touba-run-result-v1"]
    status: Literal["running", "success", "failure", "stopped", "cancelled"]
    reason: str | None
    result: Any
    messages: list[dict[str, str]]
    pending: list[PendingRequest]


class ListedRun(AcceptedRun):
    status: RunState
    entry_ref: str
    started_at: str
    reason: str | None = None
    initiator: str | None = None
    principal: dict[str, str] = {}
    trigger_ref: str | None = None


class _Page(BaseModel):
    next: str | None = Field(None, description="Pass it as `after`. The last page has none.")


class Runs(_Page):
    runs: list[ListedRun]


class Decided(BaseModel):
    decision: Literal["approved", "rejected", "expired", "answered"]
    decided_at: str
    decided_by: str | None = None


class ListedRequest(PendingRequest):
    run_id: str
    run_status: RunState
    principal: dict[str, str]
    initiator: str | None = None
    created_at: str
    description: str | None = Field(None, description="What the tool does.")
    reasons: list[str] = Field(description="The parts of the tool's `when` that hold, in words.")
    objection: str | None = Field(None, description="The code that would refuse this sender.")
    decided: Decided | None = None
    comment: str | None = Field(None, description="The decision's comment, or the answer.")
    call: Literal["completed", "failed"] | None = Field(None, description="Of the approved tool.")


class Requests(_Page):
    requests: list[ListedRequest]


def documented(
    needs: str,
    gives: type[BaseModel] | None,
    takes: type[_Body] | None = None,
    status: int = 200,
) -> dict[str, Any]:
    """Options for a route. It reads its own body, since FastAPI would read one of any size."""
    extra: dict[str, Any] = {"security": [{"token": []}]}
    if takes:
        extra["requestBody"] = {
            "content": {"application/json": {"schema": takes.model_json_schema()}}
        }
    responses: dict[int | str, Any] = {"default": {"model": Refusal, "description": "A refusal."}}
    if gives:
        responses[status] = {"model": gives}
    return {
        "status_code": status,
        "responses": responses,
        "openapi_extra": extra,
        "description": f"Needs the right {needs}.",
    }
