import json
from collections import Counter
from typing import get_args

import attrs
import pytest
from hypothesis import given

from tests.air.programs import RANDOMS, ROOT, compiled, loaded, reloaded
from tests.fuzz.profile import cases
from touba.air.codec import digest, encode, read
from touba.air.definitions import Callee, Definition, Field, Parameter, Routine
from touba.air.evaluate import Evaluator
from touba.air.expressions import ARITY, Expression, Invalid
from touba.air.refs import EXTENSION
from touba.air.statements import Statement
from touba.air.values import Validators
from touba.air.walk import walk
from touba.compiler.access import report
from touba.compiler.labels import flow_diagnostics
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Fault
from touba.documents.shapes import kind_tag

SAMPLE = ROOT / "fixtures/formats/touba-air-tree-v1.json"
TEXT = SAMPLE.read_text()
SOURCE = SAMPLE.with_suffix(".tb").read_text()
OPTIONAL = SAMPLE.with_stem(f"{SAMPLE.stem}-optional")
OPTIONAL_TEXT = OPTIONAL.read_text()
REFUND = "tool:shop/Refund"
ADMIT, MINUTES = "strategy:clinic/Admit", "function:clinic/Minutes"
LOCAL = {"kind": "local", "name": "n", "span": "1:1-1:2"}


def edited(ref, path, value):
    air = json.loads(OPTIONAL_TEXT if ":shop/" in ref else TEXT)
    parent, steps = air["definitions"], [ref, *path]
    for step in steps[:-1]:
        parent = parent[step]
    parent[steps[-1]] = value
    return json.dumps(air, indent=1)


def refusal(text):
    with pytest.raises(ToubaError) as caught:
        loaded(text)
    assert caught.value.code == "AirInvalid"
    assert caught.value.diagnostics[0].file == "app.air.json"
    return str(caught.value)


@pytest.mark.parametrize("sample", [SAMPLE, OPTIONAL], ids=lambda it: it.stem)
def test_a_stored_sample_opens_and_is_written_back_the_same(sample):
    program = read(sample).program
    assert program == compiled(sample.with_suffix(".tb").read_text())
    assert encode(program).decode() == sample.read_text()


def test_the_samples_hold_every_kind_of_node_built_in_and_optional_key():
    classes = {*get_args(Definition), *get_args(Statement), *get_args(Expression)} - {Invalid}
    fields = [field for cls in (*classes, Field, Parameter) for field in attrs.fields(cls)]
    wanted = [
        *(f'"kind": "{kind_tag(cls)}"' for cls in classes),
        *(f'"name": "{name}", "arguments"' for name in ARITY),
        *(f'"{it.name}":' for it in fields if it.metadata == EXTENSION),
    ]
    assert [it for it in wanted if it not in TEXT + OPTIONAL_TEXT] == []


def test_the_digest_covers_every_optional_key():
    original, air = digest(read(OPTIONAL).program), json.loads(OPTIONAL_TEXT)
    flags = [(parent, key) for parent, key in places(air) if parent[key] is True]
    assert {key for _, key in flags} == {"untrusted", "endorses", "known"}
    for parent, key in flags:
        parent[key] = False
        assert digest(loaded(json.dumps(air)).program) != original
        parent[key] = True


@pytest.mark.parametrize(
    ("ref", "path"), [("type:shop/Order", ["fields", 0]), (REFUND, ["takes", 0])]
)
def test_an_empty_description_is_written_back_as_it_was_read(ref, path):
    program = loaded(edited(ref, [*path, "description"], "")).program
    assert reloaded(program).program == program


def test_air_saved_by_another_editor_is_the_same(tmp_path):
    path = tmp_path / "app.json"
    text = json.dumps(json.loads(TEXT, parse_int=float), indent="\t").replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    checked = read(path)
    assert checked.program == read(SAMPLE).program
    capacity = checked.program.definitions["constant:clinic/Capacity"].value
    assert repr(Evaluator(checked, None).compile(capacity)({})) == "20"


def test_the_digest_follows_meaning_and_not_layout():
    original = digest(compiled(SOURCE))
    assert original == digest(read(SAMPLE).program)
    assert original == digest(loaded(json.dumps(json.loads(TEXT), sort_keys=True)).program)
    assert original == digest(
        compiled(SOURCE.replace("    ", "  ").replace("\n\n", "\n# Note\n\n"))
    )
    for old, new in [
        ("Take a seat", "Sit"),
        ("as 50\n", "as 51\n"),
        ("nurse", "cook"),
        ("* 2", "* 3"),
    ]:
        assert original != digest(compiled(SOURCE.replace(old, new)))


@pytest.mark.parametrize(
    "ref, key, value",
    [
        (ADMIT, "memory_scopes", []),
        (ADMIT, "memory_scopes", [{"ref": "memory:clinic/Charts", "access": "write"}] * 2),
        (ADMIT, "uses", []),
        (ADMIT, "uses", ["tool:clinic/ReadChart"]),
        ("agent:clinic/Reception", "callable_by", []),
        ("agent:clinic/Reception", "callable_by", ["agent:other/Stranger"]),
    ],
)
def test_authority_is_left_to_the_guard(ref, key, value):
    assert len(getattr(loaded(edited(ref, [key], value)).program.definitions[ref], key)) == len(
        value
    )


@pytest.mark.parametrize(
    "ref, path, value, said",
    [
        (ADMIT, ["uses"], ["tool:clinic/Gone"], "`tool:clinic/Gone`, which is not declared"),
        (ADMIT, ["memory_scopes", 0, "ref"], "tool:clinic/AddEntry", "is not a declared memory"),
        (ADMIT, ["memory_scopes", 0, "access"], "raed", "memory_scopes[0].access: expected"),
        (ADMIT, ["gives"], "unresolved:", "gives: expected a type"),
        (ADMIT, ["gives"], "type:clinic/Gone", "is not a type"),
        (ADMIT, ["gives"], "list:" * 500 + "builtin:Int", "nests more than 100"),
        (ADMIT, ["body"], [], "body: expected at least one"),
        (ADMIT, ["body", 0, "name"], "Bad name", "body[0].name: expected a lower-case name"),
        (ADMIT, ["body", 0, "value"], {"kind": "invalid", "span": "1:1-1:2"}, "body[0].value"),
        (ADMIT, ["body", 2, "target"], "memory:clinic/Charts", "body[2]: `memory:clinic/Charts`"),
        (ADMIT, ["body", 2, "max_concurrency"], 0, "max_concurrency: expected 1 to"),
        (ADMIT, ["body", 5, "policy", "timeout_ms"], 0, "InvalidHumanApprovalPolicy"),
        (ADMIT, ["body", 5, "policy", "role"], " nurse", "InvalidHumanApprovalPolicy"),
        ("type:clinic/Urgency", ["members"], ["routine", "urgent"] * 2, "DuplicateEnumVariant"),
        ("constant:clinic/Capacity", ["value"], LOCAL, "UnsupportedModuleConstantExpression"),
        ("constant:clinic/Capacity", ["value", "value"], 1.5, "not of type `builtin:Int`"),
        ("constant:clinic/Capacity", ["value", "value"], 2**53, "InvalidNumericLiteral"),
        ("type:clinic/Visit", ["fields", 0, "default"], LOCAL, "InvalidFieldDefault"),
        ("trigger:clinic/Drill", ["arguments", 0, "value"], LOCAL, "InvalidTriggerArgument"),
        ("trigger:clinic/Drill", ["runs"], MINUTES, "is not a strategy"),
        ("tool:clinic/AddEntry", ["approval", "timeout_ms"], 0, "out of range"),
        ("tool:clinic/AddEntry", ["requires"], [], "MissingMemoryAppendCapability"),
        (ADMIT, ["gives"], "map:builtin:Money", "`builtin:Money` is not a type"),
        (REFUND, ["approval"], None, "`when` needs a `human.approve`"),
        (REFUND, ["approval_when"], LOCAL, "UnknownValue"),
        (REFUND, ["pins", 0, "parameter"], "amount", "only a Text can be pinned"),
        (REFUND, ["pins", 0, "key"], "", "key: expected a lower-case name"),
        (REFUND, ["protects", 0, "parameters"], [], "cannot be `known`"),
        (REFUND, ["protects", 0, "parameters"], ["acount"], "has no parameter `acount`"),
        (REFUND, ["untrusted"], "yes", "untrusted: expected true or false"),
        ("memory:shop/Notes", ["per"], "", "per: expected a lower-case name"),
        ("type:shop/State", ["spellings"], ["a"], "one spelling for each member"),
        ("type:shop/State", ["spellings"], ["a", "a"], "DuplicateEnumVariant"),
        ("agent:shop/Clerk", ["continues_after"], ["provider"], "continues_after[0]: expected"),
        ("agent:shop/Clerk", ["continues_after"], ["handler"] * 2, "each entry once"),
        ("trigger:shop/NewMail", ["principal", 0, "name"], "A b", "expected a lower-case name"),
        ("constant:shop/Limit", ["value", "name"], "now", "UnsupportedModuleConstantExpression"),
        (ADMIT, ["span"], "here", "span: expected a span"),
        (MINUTES, ["body", 0, "value", "links", 0, "operator"], "+", "one precedence"),
        (
            MINUTES,
            ["body", 0, "value", "links", 0, "operand", "value"],
            True,
            "operand: this literal",
        ),
        (MINUTES, ["body", 0, "value", "first", "arguments"], [], "`sum` takes one value"),
        ("tool:clinic/Charts", [], {"kind": "memory", "file": "", "span": "1:1-1:2"}, "`memory:`"),
    ],
    ids=lambda it: str(it)[:20],
)
def test_a_fault_is_placed_by_its_json_path(ref, path, value, said):
    message = refusal(edited(ref, path, value))
    assert f'$.definitions["{ref}"]' in message
    assert said in message


def test_other_documents_are_told_apart():
    assert "recompile from source" in refusal('{"air_schema_version": "touba-air-v1"}')
    assert 'expected "touba-air-tree-v1"' in refusal("[]")


def nested(form, depth):
    expression = "n"
    for _ in range(depth):
        expression = form.format(expression)
    return expression


@pytest.mark.parametrize(
    "form, depth",
    [
        ("copy r {{ n as {} }}.n", 49),
        ("(1 + {})", 49),
        ("-{}", 99),
        ("sum([{} for n in [n]])", 48),
    ],
)
def test_the_deepest_programs_make_the_round_trip(form, depth):
    lines = [f"{' ' * level}if n > 0" for level in range(2, 63)]
    lines += [f"{' ' * 63}give {nested(form, depth)}"]
    header = "type R\n n is Int\nstrategy S\n takes n as Int, r as R\n do\n"
    program = compiled(header + "\n".join(lines))
    checked = reloaded(program)
    assert digest(checked.program) == digest(program)
    *_, give = walk(checked.program.definitions["strategy:app/S"].body)
    assert abs(Evaluator(checked, None).compile(give.value)({"n": 1, "r": {"n": 0}})) in (1, 50)


@pytest.mark.parametrize("depth", [102, 400, 5000])
def test_deeper_air_is_refused(depth):
    opening = '{"kind": "unary", "operator": "-", "span": "1:1-1:2", "operand": '
    leaf = '{"kind": "literal", "type": "builtin:Int", "value": 1, "span": "1:1-1:2"}'
    text = edited(MINUTES, ["body", 0, "value"], "HERE")
    assert "nest" in refusal(text.replace('"HERE"', opening * depth + leaf + "}" * depth))


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if key != "span":
            yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


def use(checked):
    """Prepare what a run would, and evaluate whatever needs no locals."""
    report(checked.program)
    flow_diagnostics(checked.program)
    evaluator, validators = Evaluator(checked, None), Validators(checked.program)
    for definition in checked.program.definitions.values():
        if isinstance(definition, Callee):
            validators.for_parameters(definition.takes)
        for statement in walk(definition.body if isinstance(definition, Routine) else ()):
            if getattr(statement, "value", None):
                try:
                    evaluator.compile(statement.value)({})
                except Fault as fault:
                    assert fault.code in ("RuntimeFailure", "RecordValueInvalid")


def mutate_and_load(random):
    air = json.loads(random.choice([TEXT, OPTIONAL_TEXT]))
    everywhere = list(places(air))
    parent, key = random.choice(everywhere)
    alike = [it[at] for it, at in everywhere if type(it[at]) is type(parent[key]) and at == key]
    odd = [None, True, -1, 0, 1.5, 1e308, 10**400, "", "unresolved:", "\n", [], [[]], {}]
    if random.random() < 0.1:
        del parent[key]
    else:
        parent[key] = json.loads(json.dumps(random.choice(random.choice([alike, alike, odd]))))
    try:
        checked = loaded(json.dumps(air))
    except ToubaError as error:
        return error.code
    use(checked)
    assert reloaded(checked.program).program == checked.program
    return "loaded"


def test_mutated_air_is_refused_or_usable():
    outcomes = Counter()

    @cases(200)
    @given(RANDOMS)
    def mutate(random):
        outcomes[mutate_and_load(random)] += 1

    mutate()
    assert set(outcomes) == {"AirInvalid", "loaded"}
    assert min(outcomes.values()) > 30
