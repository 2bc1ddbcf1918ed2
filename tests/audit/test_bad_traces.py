"""Whatever a trace holds, the readers give a summary or their own error."""

import json
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tests.audit.traces import Run, busy_run, digest, saved, touba, with_planted
from tests.fuzz.profile import cases
from touba.audit.influence import Influence
from touba.audit.lineage import follow
from touba.audit.lineage_page import lineage_page
from touba.audit.lineage_text import lineage_lines
from touba.audit.lines import render
from touba.audit.prov import prov_json
from touba.audit.summary import summarise
from touba.audit.summary_text import summary_lines
from touba.audit.trace_page import trace_page
from touba.diagnostics import ToubaError
from touba.trace.reading import MAX_TRACE_BYTES, trace_from

ESCAPES = "\x1b[2J\x9b31m\x07\r\n- status=forged\u202e\ud800[bold red]"
BUSY = json.dumps(busy_run().trace())
KINDS = sorted({event["kind"] for event in busy_run().trace()["events"]})
TIMES = ["0001-01-01T00:00:00+23:00", "9998-12-31T23:59:59Z", "1970-01-01", "2026-02-30"]
NUMBERS = [0, -1, 2**53, 10**400, 1e308, float("nan"), float("inf")]
SCALARS = st.sampled_from([None, True, "", ESCAPES, *"smprjqwax", *KINDS, *TIMES, *NUMBERS])
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.just(ESCAPES), SCALARS)


def every_output(value, fact="F"):
    """The text for a terminal, after making every other kind of output too."""
    trace = trace_from(value)
    summary, influence = summarise(trace), Influence()
    influence.add(trace)
    lineage = follow(digest(fact), influence)
    for exported in (summary.to_json(), lineage.to_json(), prov_json(lineage)):
        json.dumps(exported, allow_nan=False)
    for page in (trace_page(summary), lineage_page(lineage)):
        assert page.encode().count(b"</script>") == 2
    return render([*summary_lines(summary), *lineage_lines(lineage)])


def slots(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from slots(child)


@cases(400)
@given(st.integers(0, 2**32).map(Random), st.lists(VALUES, min_size=1, max_size=4))
def test_a_mutated_trace_gives_a_summary_or_our_error(random, values):
    trace = json.loads(BUSY)
    events = trace["events"]
    events.insert(random.randrange(len(events)), events.pop(random.randrange(len(events))))
    for value in values:
        holder, key = random.choice(list(slots(trace)))
        if value is None and random.random() < 0.7:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(value))
    try:
        text = every_output(trace, random.choice("FG"))
    except ToubaError as error:
        assert error.code == "TraceInvalid"
    else:
        assert text.replace("\n", "").isprintable()


def test_no_field_reaches_the_terminal_as_anything_but_text(tmp_path):
    trace = with_planted(busy_run().trace(), ESCAPES)
    file = saved(tmp_path / "\x1b[2J.json", trace)
    (tmp_path / "\x1b[31m\n.json").write_text("{")
    (tmp_path / "\x1b[32m\n.txt").write_text("")
    for command, styles in (
        (("inspect", file), ("text", "json")),
        (("lineage", digest("F") + ESCAPES, tmp_path), ("text", "json", "prov")),
    ):
        for style in styles:
            output = touba(*command, "--format", style).output
            assert "[bold red]" in output
            assert output.replace("\n", "").isprintable()
            assert "\n- status=forged" not in output


def test_a_model_call_of_any_length_has_a_start_that_can_be_printed():
    run = Run().tool("r", "Recall", read="F")
    run.emit("agent_model_called", call_id="m", model="slow", duration_ms=2**53, fed_by=["r"])
    assert "model slow" in every_output(run.trace())


def test_cycles_end():
    run = Run().tool("a", "Recall", read="F", parent_call_id="b", fed_by=["a", "j"])
    run.tool("b", "Store", write="F", parent_call_id="b", fed_by=["a"])
    run.emit("influence_joined", call_id="j", fed_by=["j", "b", "absent"])
    assert "What it may have influenced (2 steps in 1 run)" in every_output(run.trace())


def test_a_chain_deeper_than_the_stack_is_printed_within_bounds():
    run = Run().tool("0", "Recall", read="F")
    for index in range(1, 3000):
        run.tool(str(index), "Next", parent_call_id=str(index - 1), fed_by=[str(index - 1)])
    lines = every_output(run.trace()).splitlines()
    assert "What it may have influenced (3,000 steps in 1 run)" in lines
    assert len(lines) < 600
    assert max(map(len, lines)) < 200


def test_a_trace_over_the_limit_is_refused_unread_with_a_way_out(tmp_path):
    with open(tmp_path / "long.json", "wb") as sparse:
        sparse.truncate(MAX_TRACE_BYTES + 1)
    done = touba("inspect", tmp_path / "long.json")
    assert done.exit_code == 1
    assert "over the limit of 1024 MiB" in done.output
    assert "split the work" in done.output
