"""The guard's answer to a call: a permit, a refusal, or a demand for an approval."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import orjson

from touba.air.check import Checked
from touba.air.definitions import Callee, Tool
from touba.air.principals import partition_keys, partitions_of
from touba.air.refs import Ref, name_of
from touba.air.statements import ApprovalPolicy
from touba.air.values import Mismatch, TooLarge, Validators, weigh
from touba.documents.leaks import holds_any
from touba.guard import call_rules, events
from touba.guard.advice import advise
from touba.guard.authorization import Authorization, authorize
from touba.guard.calls import Flow, ToolCall
from touba.guard.composition import refuse_call
from touba.guard.facts import Facts
from touba.guard.memory import refuse_integrity, refuse_recorded_read
from touba.guard.payload import violation
from touba.guard.rules import breaches
from touba.guard.verdicts import ApprovalNeeded, Permit, Refusal, rule_failed
from touba.host.files import HostFiles
from touba.trace.events import Event, payload

_POLICY_FIELDS = ("role", "exclude_signers", "distinct_from", "timeout_ms")


class Guard:
    """Judges each call against the live owner, and relies on nothing that the compiler did."""

    def __init__(self, checked: Checked, air_digest: str, host: HostFiles) -> None:
        self._checked = checked
        self._program = checked.program
        self._air_digest = air_digest
        self._host = host
        self._validators = Validators(checked.program)
        self._authorizations: dict[tuple[Ref, Ref, Ref | None], Authorization] = {}
        self._partition_keys: dict[Ref, dict[Ref, str]] = {}

    def admit(
        self, call: ToolCall, now: float, attempt: int = 1
    ) -> Permit | Refusal | ApprovalNeeded:
        try:
            authorization = self._authorization(call, now)
            if isinstance(authorization, Refusal):
                return authorization
            return self._admit_call(call, authorization, attempt)
        except Exception as error:
            return rule_failed(error)

    def recheck(self, call: ToolCall, value: Any, recorded: Sequence[Event]) -> Refusal | None:
        """Judge the recorded result of a call that a resumed run is about to use again."""
        try:
            return refuse_recorded_read(self._facts(call, 0), call.arguments, value, recorded)
        except Exception as error:
            return rule_failed(error)

    def tool(self, call: ToolCall) -> Tool:
        tool = self._program.definitions[call.tool_ref]
        if not isinstance(tool, Tool):
            raise TypeError(call.tool_ref)
        return tool

    def partitions(self, call: ToolCall) -> dict[Ref, str]:
        if call.tool_ref not in self._partition_keys:
            self._partition_keys[call.tool_ref] = partition_keys(self.tool(call), self._program)
        return partitions_of(self._partition_keys[call.tool_ref], call.principal)

    def _facts(self, call: ToolCall, now: float) -> Facts:
        tool = self.tool(call)
        return Facts.gather(self._program, self._host, tool, call.caller_ref, call.agent_ref, now)

    def _authorization(self, call: ToolCall, now: float) -> Authorization | Refusal:
        key = (call.tool_ref, call.caller_ref, call.agent_ref)
        known = self._authorizations.get(key)
        if known and now < known.valid_until:
            return known
        facts, caller = self._facts(call, now), self._program.definitions[call.caller_ref]
        if not isinstance(caller, Callee):
            raise TypeError(call.caller_ref)
        if refusal := refuse_call(caller, facts.tool):
            return refusal
        for breach in breaches(facts):
            message, help = advise(breach.rule.code, facts, breach.subjects[0])
            return Refusal(breach.rule.code, message, help, tuple(events.refused(facts, breach)))
        known = self._authorizations[key] = authorize(facts, self._checked, self._validators)
        return known

    def _admit_call(
        self, call: ToolCall, authorization: Authorization, attempt: int
    ) -> Permit | Refusal | ApprovalNeeded:
        partitions = {}
        if authorization.principal_keys:
            if refusal := call_rules.refuse_principal(authorization, call):
                return refusal
            partitions = self.partitions(call)
        if call.writes_in_doubt and (
            refusal := call_rules.refuse_write_past_doubt(authorization, call)
        ):
            return refusal
        arguments = self._checked_arguments(call, authorization)
        if isinstance(arguments, Refusal):
            return arguments
        request = self._request(call, authorization, arguments, partitions, attempt)
        line = orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)
        if len(line) > authorization.max_bytes:
            return _too_large(authorization)
        is_gated = call.flow or authorization.approval_policies
        if is_gated and (verdict := self._judge_authority(call, authorization, arguments)):
            return verdict
        tool, binding, most = (
            authorization.facts.tool,
            authorization.binding,
            authorization.max_bytes,
        )
        return Permit(
            tool, binding, request, line, authorization.secrets, most, authorization, partitions
        )

    def _checked_arguments(
        self, call: ToolCall, authorization: Authorization
    ) -> dict[str, Any] | Refusal:
        try:
            weigh(call.arguments)
            arguments = authorization.check_arguments(call.arguments)
        except TooLarge:
            return _too_large(authorization)
        except Mismatch as mismatch:
            problem = f"`{mismatch.path}` must be {mismatch.expected}"
            return _bad_arguments(authorization, "ToolInputSchemaInvalid", problem)
        rules = authorization.binding.payload_constraints.input
        if rules and (
            broken := violation(rules, arguments, authorization.facts.tool, self._program)
        ):
            help = f'The rule is in the "payload_constraints" of {self._host.paths.manifest}.'
            return _bad_arguments(authorization, "ToolPayloadConstraintViolation", broken, help)
        if holds_any(arguments, self._host.vault.values):
            help = "Grant the tool the secret's handle instead of passing its value."
            code = "SecretValueInToolArguments"
            return _bad_arguments(authorization, code, "one is a secret", help)
        for check in (
            authorization.integrity_checks.values() if authorization.judges_integrity else ()
        ):
            for objection in check.revocations(check.digests(arguments, in_arguments=True)):
                return refuse_integrity(authorization.facts, check, objection, authorization.events)
        return arguments

    def _judge_authority(
        self, call: ToolCall, authorization: Authorization, arguments: dict[str, Any]
    ) -> Refusal | ApprovalNeeded | None:
        """Untrusted data and approvals. Only the tool's own approval lets such data through."""
        flow, policies = (
            call_rules.forbidden_flow(authorization, call),
            authorization.approval_policies,
        )
        if not call_rules.tool_asks(authorization, call, arguments, flow):
            if flow:
                return call_rules.refuse_flow(authorization, flow)
            policies = policies[1:] if authorization.facts.tool.approval else policies
        if not policies:
            return None
        subject, approval = self._approval_subject(call, policies, flow), call.approval
        if call.approved != subject or not approval or approval.decision.decision != "approved":
            return ApprovalNeeded(subject, policies, flow)
        return call_rules.refuse_approval(authorization, policies, approval)

    def _request(
        self,
        call: ToolCall,
        authorization: Authorization,
        arguments: dict[str, Any],
        partitions: dict[Ref, str],
        attempt: int,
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
        if partitions:
            request["resource_bindings"] = [
                it | payload(partition=partitions.get(it["resource_ref"]))
                for it in request["resource_bindings"]
            ]
        if authorization.external_write:
            covered = ("tool_ref", "arguments", "resource_bindings", "configuration")
            request["effect"] = {
                "effect_id": "effect:" + self._digest(run_id=call.run_id, position=call.position),
                "attempt_index": attempt,
                "request_digest": self._digest(**{key: request.get(key) for key in covered}),
            }
        return request

    def _approval_subject(
        self, call: ToolCall, policies: Sequence[ApprovalPolicy], flow: Flow | None
    ) -> str:
        """Stored approvals hold this digest. So a key never changes, and a new one is optional."""
        return self._digest(
            run_id=call.run_id,
            position=call.position,
            tool_ref=call.tool_ref,
            caller_ref=call.caller_ref,
            agent_ref=call.agent_ref,
            agent_position=call.agent_position,
            arguments=call.arguments,
            approved=None,
            policies=[{name: getattr(it, name) for name in _POLICY_FIELDS} for it in policies],
            **payload(principal=call.principal or None, flow=flow and flow.as_payload()),
        )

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
