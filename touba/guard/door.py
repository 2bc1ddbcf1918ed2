"""The guard's answer to a call: a permit, a refusal, or a demand for an approval."""

from hashlib import sha256
from typing import Any

import attrs
import orjson

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref, name_of
from touba.air.values import Mismatch, TooLarge, Validators, weigh
from touba.documents.leaks import holds_any
from touba.guard import notes
from touba.guard.advice import advise
from touba.guard.clearance import Clearance, clear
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
        self._clearances: dict[tuple[Ref, Ref, Ref | None], Clearance] = {}

    def admit(
        self, call: ToolCall, now: float, attempt: int = 1
    ) -> Permit | Refusal | ApprovalNeeded:
        try:
            clearance = self._clearance(call, now)
            if isinstance(clearance, Refusal):
                return clearance
            return self._admit_arguments(call, clearance, attempt)
        except Exception as error:
            return rule_failed(error)

    def _clearance(self, call: ToolCall, now: float) -> Clearance | Refusal:
        key = (call.tool_ref, call.caller_ref, call.agent_ref)
        known = self._clearances.get(key)
        if known and now < known.valid_until:
            return known
        tool = self._program.definitions[call.tool_ref]
        if not isinstance(tool, Tool):
            raise TypeError(call.tool_ref)
        facts = Facts.gather(self._program, self._host, tool, call.caller_ref, call.agent_ref, now)
        for breach in breaches(facts):
            message, help = advise(breach.rule.code, facts, breach.subjects[0])
            return Refusal(breach.rule.code, message, help, tuple(notes.refused(facts, breach)))
        cleared = self._clearances[key] = clear(facts, self._program, self._validators)
        return cleared

    def _admit_arguments(
        self, call: ToolCall, clearance: Clearance, attempt: int
    ) -> Permit | Refusal | ApprovalNeeded:
        try:
            weigh(call.arguments)
            arguments = clearance.check_arguments(call.arguments)
        except TooLarge:
            return _too_large(clearance)
        except Mismatch as mismatch:
            problem = f"`{mismatch.path}` must be {mismatch.expected}"
            return _bad_arguments(clearance, "ToolInputSchemaInvalid", problem)
        if refusal := self._refuse_content(clearance, arguments):
            return refusal
        request = self._request(call, clearance, arguments, attempt)
        line = orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)
        if len(line) > clearance.max_bytes:
            return _too_large(clearance)
        if clearance.approval_policies:
            subject = self._approval_subject(call, clearance)
            if call.approved != subject:
                return ApprovalNeeded(subject, clearance.approval_policies)
        tool, binding = clearance.facts.tool, clearance.binding
        return Permit(
            tool, binding, request, line, clearance.secrets, clearance.max_bytes, clearance
        )

    def _refuse_content(self, clearance: Clearance, arguments: dict[str, Any]) -> Refusal | None:
        rules = clearance.binding.payload_constraints.input
        if rules and (problem := violation(rules, arguments)):
            help = f'The rule is in the "payload_constraints" of {self._host.paths.manifest}.'
            return _bad_arguments(clearance, "ToolPayloadConstraintViolation", problem, help)
        if holds_any(arguments, self._host.vault.values):
            help = "Grant the tool the secret's handle instead of passing its value."
            return _bad_arguments(clearance, "SecretValueInToolArguments", "one is a secret", help)
        for watch in clearance.watches.values() if clearance.judges_integrity else ():
            for objection in watch.revocations(watch.digests(arguments, in_arguments=True)):
                return refuse_integrity(clearance, watch, objection, clearance.notes)
        return None

    def _request(
        self, call: ToolCall, clearance: Clearance, arguments: dict[str, Any], attempt: int
    ) -> dict[str, Any]:
        request = {
            **clearance.request,
            "call_id": f"call:{call.run_id}:{call.position}",
            "arguments": arguments,
            "execution_context": {
                "run_id": call.run_id,
                "caller_ref": call.caller_ref,
                "agent_ref": call.agent_ref,
                "agent_invocation_id": call.agent_position,
            },
        }
        if clearance.external_write:
            covered = ("tool_ref", "arguments", "resource_bindings", "configuration")
            request["effect"] = {
                "effect_id": "effect:" + self._digest(run_id=call.run_id, position=call.position),
                "attempt_index": attempt,
                "request_digest": self._digest(**{key: request.get(key) for key in covered}),
            }
        return request

    def _approval_subject(self, call: ToolCall, clearance: Clearance) -> str:
        policies = [attrs.asdict(policy) for policy in clearance.approval_policies]
        return self._digest(**call._replace(approved=None)._asdict(), policies=policies)

    def _digest(self, **parts: Any) -> str:
        text = orjson.dumps({"air_digest": self._air_digest, **parts}, option=orjson.OPT_SORT_KEYS)
        return "sha256:" + sha256(text).hexdigest()


def _bad_arguments(
    clearance: Clearance, code: str, problem: str, help: str | None = None
) -> Refusal:
    message = f"the arguments of tool {name_of(clearance.facts.tool.ref)} are refused: {problem}"
    return Refusal(code, message, help, clearance.notes)


def _too_large(clearance: Clearance) -> Refusal:
    problem = f"the request is over {clearance.max_bytes} bytes"
    help = 'Send less, or raise "max_payload_bytes" in the manifest and the resource binding.'
    return _bad_arguments(clearance, "ToolHandlerPayloadTooLarge", problem, help)
