"""What a handler knows about its call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from touba.sdk._replies import create_compensation_receipt, create_effect_receipt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NotRequired, TypedDict

    class ResourceBinding(TypedDict):
        resource_ref: str
        kind: str
        provider: str
        grants: list[str]
        secret_handles: list[str]
        required_secret_handles: list[str]
        partition: NotRequired[str]
        """Whose data this call may touch. Present for a memory that is `per` a key."""
        config: NotRequired[dict[str, Any]]
        limits: NotRequired[dict[str, int]]


class _Masked(dict[str, str]):
    """Shows its names and never its values, so that a stray `print` leaks nothing."""

    def __repr__(self) -> str:
        return repr(dict.fromkeys(self, "[redacted-secret]"))


class Context(dict[str, "Any"]):
    """One call's own copy of its envelope. Read `context.grants` or `context["grants"]`."""

    __slots__ = ()

    tool_ref: str
    call_id: str | None
    arguments: dict[str, Any]
    grants: list[str]
    memory_accesses: list[dict[str, str]]
    resource_bindings: list[ResourceBinding]
    secret_handles: list[str]
    secrets: dict[str, str]
    env: dict[str, str]
    limits: dict[str, int]
    configuration: dict[str, Any]
    execution_context: dict[str, str | None] | None
    effect: dict[str, Any] | None
    create_effect_receipt: Callable[..., dict[str, str]]
    input_signature: Sequence[Mapping[str, str]] | None
    output_type: str | None
    request: dict[str, Any]
    raw_input: str

    if not TYPE_CHECKING:  # Hidden from type checkers, so that they catch a misspelt attribute.

        def __getattr__(self, name):
            try:
                return self[name]
            except KeyError:
                raise AttributeError(f"a Context has no attribute {name!r}") from None

    def __repr__(self) -> str:
        return f"<Context of {self.get('tool_ref')}>"


def context_of(
    envelope: dict[str, Any],
    raw_input: str,
    env: Mapping[str, str],
    input_signature: Sequence[Mapping[str, str]] | None,
    output_type: str | None,
) -> Context:
    """`envelope` becomes the context's own, so it must not be shared with another call."""
    handles = envelope.get("secret_handles", [])
    effect = envelope.get("effect")
    return Context(
        tool_ref=envelope["tool_ref"],
        call_id=envelope.get("call_id"),
        arguments=envelope["arguments"],
        grants=envelope.get("grants", []),
        memory_accesses=envelope.get("memory_accesses", []),
        resource_bindings=envelope.get("resource_bindings", []),
        secret_handles=handles,
        secrets=_Masked({handle: env[handle] for handle in handles if handle in env}),
        env=_Masked(env),
        limits=envelope.get("limits", {}),
        configuration=envelope.get("configuration", {}),
        execution_context=envelope.get("execution_context"),
        effect=effect,
        create_effect_receipt=lambda *given, **named: create_effect_receipt(
            effect, *given, **named
        ),
        compensation=None,
        create_compensation_receipt=create_compensation_receipt,
        input_signature=input_signature,
        output_type=output_type,
        request=envelope,
        raw_input=raw_input,
    )
