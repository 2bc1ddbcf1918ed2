import pytest

from touba.diagnostics import ToubaError
from touba.host.files import HostPaths, load_host
from touba.host.triggers import bind_trigger, named_trigger, trigger_diagnostics

PROGRAM = """
module desk

strategy Main
    takes line as Text
    gives Text
    do
        give line

trigger Hook
    on request POST "/hook"
    runs strategy Main
    with line as payload.item
    limits
        max_runs_per_day as 10
        timeout_ms as 5000

trigger Daily
    on schedule "cron 0 9 * * *"
    runs strategy Main
    with line as "daily"
    limits
        max_runs_per_day as 1
        timeout_ms as 5000
"""
HOOK = {"enabled": True, "source": {"kind": "request"}, "payload": {"map": {"line": "$.a.b"}}}
BAD_PAYLOAD = "TriggerPayloadContractInvalid"


def loaded(project, name, entry):
    project.source(PROGRAM)
    project.manifest["triggers"] = {f"trigger:desk/{name}": entry}
    project.save()
    program = project.program()._checked.program
    return named_trigger(program, name), program, load_host(HostPaths.find(project.root))


def test_an_entry_can_lower_each_limit_alone(project):
    bound = bind_trigger(*loaded(project, "Hook", HOOK | {"limits": {"timeout_ms": 100}}))
    assert (bound.max_runs_per_day, bound.timeout_ms) == (10, 100)
    assert (bound.input_paths, bound.payload.max_bytes) == ({"line": ("a", "b")}, 65_536)


@pytest.mark.parametrize(
    ("name", "change", "code", "place"),
    [
        ("Hook", {"source": {"kind": "schedule"}}, "TriggerSourceMismatch", "source.kind"),
        ("Hook", {"source": {}}, "InvalidToolBindingManifest", "source"),
        ("Hook", {"limits": {"max_runs_per_day": 11}}, "TriggerLimitExceeded", "max_runs_per_day"),
        ("Hook", {"limits": {"max_runs": 1}}, "InvalidToolBindingManifest", "limits.max_runs"),
        ("Hook", {"payload": None}, BAD_PAYLOAD, "payload.map"),
        ("Hook", {"payload": {"map": {"line": "item"}}}, BAD_PAYLOAD, "map.line"),
        ("Hook", {"payload": {"map": {"line": "$", "lime": "$"}}}, BAD_PAYLOAD, "map.lime"),
        ("Hook", {"payload": {"map": {"line": "$"}, "format": "xml"}}, BAD_PAYLOAD, "format"),
        (
            "Hook",
            {"payload": {"map": {"line": "$"}, "max_bytes": 65_537}},
            BAD_PAYLOAD,
            "max_bytes",
        ),
        *(
            (
                "Daily",
                {"source": {"kind": "schedule", "timezone": zone}},
                "TriggerScheduleUnsupported",
                "timezone",
            )
            for zone in ("Paris", "Europe", "../passwd", "")
        ),
    ],
)
def test_a_faulty_entry_stops_its_trigger_and_nothing_else(project, name, change, code, place):
    trigger, program, host = loaded(project, name, HOOK | change)
    with pytest.raises(ToubaError) as error:
        bind_trigger(trigger, program, host)
    [found] = trigger_diagnostics(program, host)
    assert (error.value.code, found.code) == (code, code)
    assert found.message.split(": ")[0].endswith(place)
    assert project.run(inputs={"line": "a"}).value == "a"


def test_a_trigger_must_exist_and_be_enabled(project):
    trigger, program, host = loaded(project, "Hook", HOOK | {"enabled": False})
    with pytest.raises(ToubaError, match="TriggerDisabled"):
        bind_trigger(trigger, program, host)
    with pytest.raises(ToubaError, match="TriggerUnknown"):
        named_trigger(program, "Main")
