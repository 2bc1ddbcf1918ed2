"""The guard's answer to a call: a permit, a refusal, or a demand for an approval."""

from hashlib import sha256
from typing import Any

import attrs
import orjson

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref, name_of
from touba.air.values import Mismatch, TooLarge, Validators, weigh
from touba.documents.leaks import holds_any
from touba.guard import events
from touba.guard.advice import advise
from touba.guard.authorization import Authorization, authorize
from touba.guard.facts import Facts
from touba.guard.memory import refuse_integrity
from touba.guard.payload import violation
from touba.guard.rules import breaches
from touba.guard.verdicts import ApprovalNeeded, Permit, Refusal, ToolCall, rule_failed
from touba.host.files import HostFiles


class Guard:
    """Judges each call against the live owner, and relies on nothing that the compiler did."""

    def __init__(self, program: Program, air_digest: str, host: HostFiles) -> None:
        self._program = program
        self._air_digest = air_digest
        self._host = host
        self._validators = Validators(program)
        self._authorizations: dict[tuple[Ref, Ref, Ref | None], Authorization] = {}

    def admit(
        self, call: ToolCall, now: float, attempt: int = 1
    ) -> Permit | Refusal | ApprovalNeeded:
        try:
            authorization = self._authorization(call, now)
            if isinstance(authorization, Refusal):
                return authorization
            return self._admit_arguments(call, authorization, attempt)
        except Exception as error:
            return rule_failed(error)

    def _authorization(self, call: ToolCall, now: float) -> Authorization | Refusal:
        key = (call.tool_ref, call.caller_ref, call.agent_ref)
        known = self._authorizations.get(key)
        if known and now < known.valid_until:
            return known
        tool = self._program.definitions[call.tool_ref]
        if not isinstance(tool, Tool):
            raise TypeError(call.tool_ref)
        facts = Facts.gather(self._program, self._host, tool, call.caller_ref, call.agent_ref, now)
        for breach in breaches(facts):
            message, help = advise(breach.rule.code, facts, breach.subjects[0])
            return Refusal(breach.rule.code, message, help, tuple(events.refused(facts, breach)))
        authorization = self._authorizations[key] = authorize(
            facts, self._program, self._validators
        )
        return authorization

    def _admit_arguments(
        self, call: ToolCall, authorization: Authorization, attempt: int
    ) -> Permit | Refusal | ApprovalNeeded:
        try:
            weigh(call.arguments)
            arguments = authorization.check_arguments(call.arguments)
        except TooLarge:
            return _too_large(authorization)
        except Mismatch as mismatch:
            problem = f"`{mismatch.path}` must be {mismatch.expected}"
            return _bad_arguments(authorization, "ToolInputSchemaInvalid", problem)
        if refusal := self._refuse_content(authorization, arguments):
            return refusal
        request = self._request(call, authorization, arguments, attempt)
        line = orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)
        if len(line) > authorization.max_bytes:
            return _too_large(authorization)
        if authorization.approval_policies:
            subject = self._approval_subject(call, authorization)
            if call.approved != subject:
                return ApprovalNeeded(subject, authorization.approval_policies)
        tool, binding = authorization.facts.tool, authorization.binding
        return Permit(
            tool,
            binding,
            request,
            line,
            authorization.secrets,
            authorization.max_bytes,
            authorization,
        )

    def _refuse_content(
        self, authorization: Authorization, arguments: dict[str, Any]
    ) -> Refusal | None:
        rules = authorization.binding.payload_constraints.input
        if rules and (problem := violation(rules, arguments)):
            help = f'The rule is in the "payload_constraints" of {self._host.paths.manifest}.'
            return _bad_arguments(authorization, "ToolPayloadConstraintViolation", problem, help)
        if holds_any(arguments, self._host.vault.values):
            help = "Grant the tool the secret's handle instead of passing its value."
            return _bad_arguments(
                authorization, "SecretValueInToolArguments", "one is a secret", help
            )
        for check in (
            authorization.integrity_checks.values() if authorization.judges_integrity else ()
        ):
            for objection in check.revocations(check.digests(arguments, in_arguments=True)):
                return refuse_integrity(authorization, check, objection, authorization.events)
        return None

    def _request(
        self, call: ToolCall, authorization: Authorization, arguments: dict[str, Any], attempt: int
    ) -> dict[str, Any]:
        request = {
            **authorization.request,
            "call_id": f"call:{call.run_id}:{call.position}",
            "arguments": arguments,
            "execution_context": {
                "run_id": call.run_id,
                "caller_ref": call.caller_ref,
                "agent_ref": call.agent_ref,
                "agent_invocation_id": call.agent_position,
            },
        }
        if authorization.external_write:
            covered = ("tool_ref", "arguments", "resource_bindings", "configuration")
            request["effect"] = {
                "effect_id": "effect:" + self._digest(run_id=call.run_id, position=call.position),
                "attempt_index": attempt,
                "request_digest": self._digest(**{key: request.get(key) for key in covered}),
            }
        return request

    def _approval_subject(self, call: ToolCall, authorization: Authorization) -> str:
        policies = [attrs.asdict(policy) for policy in authorization.approval_policies]
        return self._digest(**call._replace(approved=None)._asdict(), policies=policies)

    def _digest(self, **parts: Any) -> str:
        text = orjson.dumps({"air_digest": self._air_digest, **parts}, option=orjson.OPT_SORT_KEYS)
        return "sha256:" + sha256(text).hexdigest()


def _bad_arguments(
    authorization: Authorization, code: str, problem: str, help: str | None = None
) -> Refusal:
    message = (
        f"the arguments of tool {name_of(authorization.facts.tool.ref)} are refused: {problem}"
    )
    return Refusal(code, message, help, authorization.events)


def _too_large(authorization: Authorization) -> Refusal:
    problem = f"the request is over {authorization.max_bytes} bytes"
    help = 'Send less, or raise "max_payload_bytes" in the manifest and the resource binding.'
    return _bad_arguments(authorization, "ToolHandlerPayloadTooLarge", problem, help)
