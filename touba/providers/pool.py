"""Every model call passes here: its binding is checked, secrets are kept out, and it is timed."""

import asyncio
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import orjson
from attrs import evolve

from touba.air.definitions import Agent, Program
from touba.air.refs import Ref, name_of
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import ModelOutcome, ModelRequest, Turn
from touba.dispatch.timeouts import Timeouts
from touba.documents.leaks import holds_any
from touba.host.files import HostFiles
from touba.host.resources import Resource
from touba.providers.bindings import Binding, bind_agents
from touba.providers.functions import briefing
from touba.providers.provider import Reply
from touba.providers.settings import KEY_VARIABLES
from touba.providers.turns import TurnFold

FIRST_BACK_OFF_SECONDS = 0.5
LONGEST_BACK_OFF_SECONDS = 8
LONGEST_RETRY_AFTER_SECONDS = 60
_SHORTEST_KEY = 8
"""Local servers are given placeholders such as `ollama` in the vendors' variables."""

_HANDLE_FAULTS = {
    "revoked": ("SecretHandleRevoked", "is revoked"),
    "expired": ("SecretHandleExpired", "has expired"),
    "unresolved": ("SecretNotResolved", "has no value"),
    "profile_missing": ("SecretNotResolved", "is not in the secrets file"),
}


class ModelPool:
    """Raises ToubaError if a binding or an option is invalid."""

    def __init__(
        self,
        program: Program,
        host: HostFiles,
        default: str | None,
        base_url: str | None,
        callables: Mapping[str, Callable[..., Any]],
    ) -> None:
        self._program = program
        self._host = host
        self._bindings = bind_agents(program, host, default, base_url, callables)
        keys = [os.environ.get(it, "").strip() for it in KEY_VARIABLES.values()]
        keys += (it.key or "" for it in self._bindings.values())
        self._secrets = (*host.vault.values, *{it for it in keys if len(it) >= _SHORTEST_KEY})
        self._descriptions: dict[Ref, str] = {}
        self._observed_bytes = TurnFold(int, _with_bytes_of)
        self._timeouts = Timeouts[asyncio.Timeout](lambda timeout: timeout.reschedule(0))

    def serves(self, agent_ref: Ref) -> bool:
        return agent_ref in self._bindings

    async def call(self, request: ModelRequest) -> ModelOutcome:
        ref = request.agent_ref
        binding, resource = self._bindings[ref], self._host.resource(ref)
        cap = resource.limits.max_payload_bytes if resource else None
        is_screened = bool(self._secrets or cap)
        refusal = (
            self._unusable(binding, ref, resource)
            or (self._unsendable(request, cap) if is_screened else None)
            or await binding.provider.prepare()
        )
        began, timeout = time.monotonic(), asyncio.timeout(None)
        try:
            async with timeout:
                self._timeouts.watch(timeout, began + binding.timeout_ms / 1000)
                reply = Reply(failure=refusal) if refusal else await binding.provider.reply(request)
        except TimeoutError:
            reply = _timed_out(binding, ref)
        finally:
            self._timeouts.forget(timeout)
        if is_screened:
            reply = self._screened(ref, reply, cap)
        failure, wait = _retry(binding, request, reply) if reply.failure else (None, None)
        return ModelOutcome(
            time.time(),
            binding.name,
            binding.model,
            round((time.monotonic() - began) * 1000, 3),
            reply.input_tokens,
            reply.output_tokens,
            reply.actions,
            reply.state,
            failure,
            wait,
        )

    async def close(self) -> None:
        self._timeouts.close()
        for binding in self._bindings.values():
            await binding.provider.close()

    def _unusable(self, binding: Binding, ref: Ref, resource: Resource | None) -> Failure | None:
        vault = self._host.vault
        if resource and not resource.active:
            message = f"the resource binding of agent {name_of(ref)} is not active"
            help = f'Set "active": true for "{ref}" in {self._host.paths.resources}.'
            return Failure("ResourceBindingInactive", message, help)
        if variable := binding.missing_variable:
            help = f"Set {variable}, or pass --base-url for a server that needs no key."
            return Failure("SecretNotResolved", f"{_model_of(ref)} has no API key", help)
        for handle in binding.handles:
            if fault := vault.fault(handle, time.time()):
                code, state = _HANDLE_FAULTS[fault]
                secret = vault.get(handle)
                help = f"Give it a usable source in {self._host.paths.secrets}."
                if secret and fault == "unresolved":
                    help = f"Set {secret.origin}."
                if code == "SecretNotResolved" and resource and handle in resource.required_secrets:
                    code = "ResourceBindingSecretMissing"
                return Failure(code, f"{_model_of(ref)} needs {handle}, which {state}", help)
        return None

    def _unsendable(self, request: ModelRequest, cap: int | None) -> Failure | None:
        ref = request.agent_ref
        if self._secrets and holds_any(self._news(request), self._secrets):
            message = f"{_model_of(ref)} would have been shown a secret"
            help = "Keep secrets out of inputs, descriptions and results. Grant a tool the handle."
            return Failure("SecretValueInPrompt", message, help)
        if cap:
            size = len(orjson.dumps([request.inputs, []])) + self._observed_bytes.of(request)
            return _over(cap, size, f"the request to {_model_of(ref)}")
        return None

    def _news(self, request: ModelRequest) -> list[Any]:
        """What this request shows for the first time. The rest has passed here before."""
        if request.turns:
            observations = request.turns[-1].observations
            return [it.refusal.message if it.refusal else it.value for it in observations]
        agent = self._program.definitions[request.agent_ref]
        assert isinstance(agent, Agent)
        if agent.ref not in self._descriptions:
            self._descriptions[agent.ref] = "\0".join(_descriptions(briefing(self._program, agent)))
        return [request.inputs, agent.responsibility, self._descriptions[agent.ref]]

    def _screened(self, ref: Ref, reply: Reply, cap: int | None) -> Reply:
        chosen = [[it.target_ref, it.value, it.id] for it in reply.actions]
        failure = None
        if holds_any([chosen, reply.state], self._secrets):
            message = f"the reply of {_model_of(ref)} holds a secret, so it was discarded"
            failure = Failure("SecretValueInModelReply", message, "Replace that secret.")
        elif cap and chosen:
            failure = _over(cap, len(orjson.dumps(chosen)), f"the reply of {_model_of(ref)}")
        return reply._replace(actions=(), state=None, failure=failure) if failure else reply


def _model_of(ref: Ref) -> str:
    return f"the model of agent {name_of(ref)}"


def _descriptions(value: Any) -> Iterator[str]:
    for key, inner in value.items() if type(value) is dict else enumerate(value):
        if type(inner) in (dict, list):
            yield from _descriptions(inner)
        elif key == "description" and inner:
            yield inner


def _with_bytes_of(size: int, turn: Turn) -> int:
    return size + sum(len(orjson.dumps([it.action.value, it.value])) for it in turn.observations)


def _over(cap: int, size: int, what: str) -> Failure | None:
    if size <= cap:
        return None
    message = f"{what} is over its binding's max_payload_bytes of {cap}"
    return Failure("AgentDecisionProviderPayloadTooLarge", message, "Raise that limit.")


def _timed_out(binding: Binding, ref: Ref) -> Reply:
    message = f"{_model_of(ref)} gave no reply in {binding.timeout_ms} ms"
    help = 'Raise "timeout_ms" in its binding\'s "config".' if binding.model else None
    return Reply(failure=Failure("AgentDecisionProviderTimeout", message, help), retry_after=0)


def _retry(
    binding: Binding, request: ModelRequest, reply: Reply
) -> tuple[Failure | None, float | None]:
    """The failure to report, and how long to wait if it is worth another attempt."""
    failure, asked = reply.failure, reply.retry_after
    if failure is None or asked is None or not binding.max_retries:
        return failure, None
    if asked > LONGEST_RETRY_AFTER_SECONDS:
        too_long = f"and asked for a wait of over {LONGEST_RETRY_AFTER_SECONDS} seconds"
        return evolve(failure, message=f"{failure.message}, {too_long}"), None
    if request.attempt > binding.max_retries:
        message = f"{failure.message}, on the last of {request.attempt} attempts"
        return Failure("AgentDecisionProviderRetryLimitExceeded", message, failure.help), None
    back_off = min(FIRST_BACK_OFF_SECONDS * 2 ** (request.attempt - 1), LONGEST_BACK_OFF_SECONDS)
    # Spread out, or branches that were limited together would all come back together.
    return failure, round(max(asked, back_off * random.uniform(0.75, 1)), 3)
