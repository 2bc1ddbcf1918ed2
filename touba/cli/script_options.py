"""The flags of scripts that were written for the reference implementation. Help omits them."""

import time
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from attrs import asdict, evolve, fields_dict

from touba.air.definitions import Program, Routine, RunLimits
from touba.air.statements import Ask
from touba.air.walk import walk
from touba.cli.run_options import INVALID, json_option
from touba.diagnostics import ToubaError, did_you_mean
from touba.dispatch.effects import PersonRequest
from touba.dispatch.limits import Limits
from touba.host.files import HostFiles

_File = Annotated[Path | None, typer.Option(hidden=True)]
_Json = Annotated[str | None, typer.Option(hidden=True)]
_RESOURCE_REFUSALS = (
    "ResourceBindingMissing",
    "ResourceBindingInactive",
    "ResourceBindingGrantMissing",
    "ResourceBindingSecretMissing",
)


class ScriptOptions(NamedTuple):
    """Each field is an option of `touba exec`."""

    effect_journal: _File = None
    user_inputs: _File = None
    user_inputs_json: _Json = None
    run_limits_json: _Json = None
    require_resource_bindings: Annotated[bool, typer.Option(hidden=True)] = False

    def state(self, named: Path | None) -> Path | None:
        if named and self.effect_journal and named != self.effect_journal:
            raise ToubaError(INVALID, "pass --state or --effect-journal, not both")
        return named or self.effect_journal

    def limits(self, flags: Limits) -> Limits:
        """A flag takes the place of its key, even upwards."""
        if self.run_limits_json is None:
            return flags
        given, known = json_option("run-limits", self.run_limits_json, None), fields_dict(RunLimits)
        if not isinstance(given, dict) or given.keys() - known.keys():
            help = f"Pass an object with any of: {', '.join(known)}."
            raise ToubaError(INVALID, "--run-limits-json is not a set of limits", help=help)
        return evolve(Limits(**given), **{k: v for k, v in asdict(flags).items() if v is not None})

    def answers(self, program: Program) -> "Answers":
        given = json_option("user-inputs", self.user_inputs_json, self.user_inputs)
        if not isinstance(given, dict):
            code = "UserInputsInvalid" if self.user_inputs else INVALID
            help = "Map each `interaction_ref` to its answer."
            raise ToubaError(code, "the user inputs are not a JSON object", help=help)
        return Answers(program, given)

    def check_resources(self, program: Program, host: HostFiles) -> None:
        from touba.guard.preflight import preflight

        for found in preflight(program, host, time.time()):
            if found.code in _RESOURCE_REFUSALS and found.severity == "error":
                raise ToubaError(found.code, found.message, help=found.help)


class Answers:
    """Answers given before the run. One serves every turn of its `ask` that has none of its own."""

    def __init__(self, program: Program, given: dict[str, Any]) -> None:
        self._exact: dict[tuple[str, str], str] = {}
        self._by_statement: dict[tuple[str, str], str] = {}
        asking = _asking_routines(program) if given else []
        for ref, text in given.items():
            owner, _, position = ref.removeprefix("interaction:").rpartition(":")
            if owner not in asking or not _statement(position).isdigit():
                help = did_you_mean(owner, asking) or "Take it from `pending_interaction`."
                message = f"an answer is given for `{ref}`, which is no `ask` of the program"
                raise ToubaError("UnknownInteractionReference", message, help=help)
            if not isinstance(text, str):
                message = f"the answer for `{ref}` is not text"
                raise ToubaError("InvalidUserInput", message, help="Put it in double quotes.")
            self._exact[owner, position] = text
            self._by_statement.setdefault((owner, _statement(position)), text)

    def to(self, request: PersonRequest) -> str | None:
        if request.kind != "input":
            return None
        shared = self._by_statement.get((request.owner_ref, _statement(request.position)))
        return self._exact.get((request.owner_ref, request.position), shared)


def _asking_routines(program: Program) -> list[str]:
    routines = (it for it in program.definitions.values() if isinstance(it, Routine))
    return [it.ref for it in routines if any(isinstance(step, Ask) for step in walk(it.body))]


def _statement(position: str) -> str:
    return position.rpartition("/")[2]
