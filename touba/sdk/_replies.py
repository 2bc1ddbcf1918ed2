"""What a handler may give back, and the reply envelope that each becomes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

TYPE_CHECKING = False  # Importing `typing` would slow every start of a `process` handler.
if TYPE_CHECKING:
    from typing import Any, Literal, NoReturn

_METADATA_KEYS = {
    "memory_ref",
    "operation",
    "source_kind",
    "source_ref",
    "integrity_evidence",
    "digest_kind",
    "digest",
    "written_at",
    "writer_ref",
    "schema_ref",
    "version_ref",
}


class ToubaHandlerError(Exception):
    """An expected failure: the handler knows what happened, and says so with `code`.

    An agent that continues after the failure is told `message`, so write it for a model.
    The receipt of an external write may ride in `details["effect_receipt"]`.
    """

    def __init__(self, code: str, message: str, details: Mapping[str, Any] | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.details = {} if details is None else details

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class ToolResult:
    """A tool's value, with its provenance metadata or the receipt of its external write."""

    __slots__ = ("effect_receipt", "memory_metadata", "value")

    def __init__(
        self,
        value: Any,
        *,
        memory_metadata: Sequence[Mapping[str, Any]] | None = None,
        effect_receipt: Mapping[str, Any] | None = None,
    ) -> None:
        self.value = value
        self.memory_metadata = memory_metadata
        self.effect_receipt = effect_receipt


def create_tool_result(
    value: Any,
    *,
    memory_metadata: Sequence[Mapping[str, Any]] | None = None,
    effect_receipt: Mapping[str, Any] | None = None,
    compensation_receipt: Mapping[str, Any] | None = None,
) -> ToolResult:
    """A `ToolResult` whose metadata has had its shape checked. The runtime checks the rest."""
    if compensation_receipt is not None:
        create_compensation_receipt()
    if memory_metadata is not None and not (
        isinstance(memory_metadata, list | tuple) and all(map(_is_metadata, memory_metadata))
    ):
        message = (
            "memory_metadata must list entries of known text fields, each with a `memory:` ref "
            "and the operation `read` or `write`"
        )
        details = {"effect_receipt": effect_receipt}
        raise ToubaHandlerError("MemoryMetadataInvalid", message, details)
    return ToolResult(value, memory_metadata=memory_metadata, effect_receipt=effect_receipt)


def _is_metadata(entry: object) -> bool:
    return (
        isinstance(entry, dict)
        and all(key in _METADATA_KEYS and isinstance(it, str) for key, it in entry.items())
        and entry.get("memory_ref", "").startswith("memory:")
        and entry.get("operation") in ("read", "write")
    )


def create_effect_receipt(
    effect: Mapping[str, Any] | None,
    fields: Mapping[str, Any] | None = None,
    *,
    outcome: Literal["applied", "not_applied", "unknown"] | None = None,
    receipt_ref: str | None = None,
    receipt_digest: str | None = None,
) -> dict[str, str]:
    """Say what became of the external write that `context.effect` identifies.

    Give `outcome` and the rest as keywords, or as one dict.
    """
    if fields is not None:
        keywords = _present(outcome=outcome, receipt_ref=receipt_ref, receipt_digest=receipt_digest)
        return create_effect_receipt(effect, **fields, **keywords)
    # Not a ToubaHandlerError: the write may be done, so this must count as a crash.
    if effect is None:
        raise ValueError("this call has no effect: its binding is not an `external_write`")
    if outcome not in ("applied", "not_applied", "unknown"):
        raise ValueError("outcome must be `applied`, `not_applied` or `unknown`")
    return _present(
        effect_id=effect["effect_id"],
        request_digest=effect["request_digest"],
        outcome=outcome,
        receipt_ref=receipt_ref,
        receipt_digest=receipt_digest,
    )


def create_compensation_receipt(*arguments: object, **keywords: object) -> NoReturn:
    """For handlers that also serve compensations. Touba never asks for one, so this raises."""
    raise ValueError("this call is not a compensation")


def success_reply(returned: Any, has_effect: bool) -> dict[str, Any]:
    if isinstance(returned, ToolResult):
        extras = _present(
            memory_metadata=returned.memory_metadata, effect_receipt=returned.effect_receipt
        )
        return {"ok": True, "value": returned.value, **extras}
    if has_effect and isinstance(returned, dict) and {"value", "effect_receipt"} <= returned.keys():
        return {**returned, "ok": True}
    return {"ok": True, "value": returned}


def failure_reply(error: ToubaHandlerError) -> dict[str, Any]:
    details = error.details if isinstance(error.details, Mapping) else {}
    return {
        "ok": False,
        "error": {"code": str(error.code), "message": str(error.message)},
        **_present(effect_receipt=details.get("effect_receipt")),
    }


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
