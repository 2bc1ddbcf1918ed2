"""Whatever a model chooses, no call and no stored row crosses a partition."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given

from tests.fuzz.profile import cases, generated
from tests.fuzz.stage import checked
from tests.project import Project, choose
from touba.air.principals import declared_keys

CUSTOMERS = ("a", "A", "a ", "a-b", "a%", "a*", "a' OR '1'='1", '"a" OR b', "\u00e4", "a\u0308")
KEYS = ("k", "k%", "a/k", "../a")
OPERATIONS = {
    "Get": ("read", "key as Text", "Optional of Text"),
    "Listed": ("read", "prefix as Text", "List of Text"),
    "Search": ("read", "query as Text", "List of Text"),
    "Put": ("write", "key as Text, value as Text", "Int"),
    "Append": ("append", "value as Text", "Text"),
    "Delete": ("write", "key as Text", "Boolean"),
}
SCOPES = "".join(f"    memory Ledger {mode}\n" for mode in ("read", "write", "append"))
USES = "".join(f"    uses {name}\n" for name in (*OPERATIONS, "Orders", "Fan"))
GO_ON = "    on failure authority\n        continue\n"
TOOLS = "".join(
    f"""tool {name}
    description "Generated."
    takes {takes}
    gives {gives}
    uses memory Ledger {mode}
    requires memory_{mode}
"""
    for name, (mode, takes, gives) in OPERATIONS.items()
)


def source(passes_customer, is_delegated):
    """A skill reaches the pinned tool from branches, with or without naming the customer."""
    first = "    uses Inner\n" if is_delegated else USES
    return f"""module desk
memory Ledger per customer
{TOOLS}tool Orders
    description "Generated."
    takes buyer as Text, word as Text
    gives Text
    pins buyer as customer
skill Fan
    description "Generated."
    takes buyer as Text
    gives List of Text
    uses Orders
    do
        parallel Orders
            each word in ["x", "y"]
            with word as word
{"            with buyer as buyer" if passes_customer else ""}
            max_concurrency 2
            max_items 2
            into found
        give found
agent Inner
    description "Generated."
    responsibility "Generated."
    gives Text
{USES}{SCOPES}{GO_ON}    callable_by agent Outer
agent Outer
    responsibility "Generated."
    gives Text
{first}{SCOPES}{GO_ON}    callable_by strategy Main
strategy Main
    uses Outer
    do
        Outer
            into said
"""


def scenario(dice):
    customers = [*dice.some(CUSTOMERS, 2), dice.pick(CUSTOMERS), dice.pick(CUSTOMERS)]

    def choice(customer):
        other, key = dice.pick(customers), dice.pick(KEYS)
        value = f"parcel of {CUSTOMERS.index(customer)}"
        return dice.pick(
            [
                choose("Put", key=key, value=value),
                choose("Append", value=value),
                choose("Get", key=key),
                choose("Listed", prefix=dice.pick(["", "%", other])),
                choose("Search", query=dice.pick(["parcel", f"parcel OR {other}"])),
                choose("Delete", key=key),
                choose("Get", key=key, customer=other, partition=other),
                choose("Orders", word="w"),
                choose("Orders", word="w", buyer=other),
                choose("skill:desk/Fan", buyer=other),
            ]
        )

    runs = [(it, [choice(it) for _ in range(6)]) for it in customers * 2]
    return dice.below(2), dice.below(2), runs


def observed(text, is_delegated, runs):
    """What the model saw in each run. A pinned handler checks its argument."""
    seen, script = [], []

    async def model(request):
        if is_delegated and request["agent_name"] == "Outer":
            return (
                {"action": "answer_directly", "result": ""}
                if request["observations"]
                else choose("agent:desk/Inner")
            )
        if script:
            return script.pop(0)
        seen.append([it.get("value", it.get("error")) for it in request["observations"]])
        return {"action": "answer_directly", "result": "done"}

    async def orders(buyer, word):
        buyers.add(buyer)
        return word

    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.source(text)
        project.bind("Orders")
        for name, (mode, *_) in OPERATIONS.items():
            operation = name.lower().replace("listed", "list")
            project.bind(name, mode)["handler"] = {"kind": "store", "operation": operation}
        [ledger] = project.resources.values()
        ledger.update(
            provider="touba.sqlite", config={"path": "rows.db"}, grants=[*{*ledger["grants"]}]
        )
        with project.runtime(
            models={"Outer": model, "Inner": model}, tools={"Orders": orders}
        ) as runtime:
            for customer, choices in runs:
                script[:], buyers = choices, set()
                result = runtime.run(principal={"customer": customer})
                assert result.status == "success" and buyers <= {customer}
                payloads = [it["payload"] for it in result.trace["events"]]
                assert {it["partition"] for it in payloads if "memory_ref" in it} <= {customer}
    return seen


@cases(15)
@given(generated(scenario))
def test_a_customer_sees_what_they_would_see_alone(case):
    passes_customer, is_delegated, runs = case
    text, customer = source(passes_customer, is_delegated), runs[-1][0]
    together = zip(runs, observed(text, is_delegated, runs), strict=True)
    alone = observed(text, is_delegated, [it for it in runs if it[0] == customer])
    assert [seen for (whose, _), seen in together if whose == customer] == alone


@pytest.mark.parametrize("passes_customer", [False, True])
def test_a_pin_is_filled_in_and_any_other_value_is_refused(passes_customer):
    """Were every call refused, the property would pass and show nothing."""
    in_order = {"target_ref": "tool:desk/Orders", "arguments": ["w"]}
    choices = [choose("Orders", word="w"), in_order, choose("Orders", word="w", buyer="b")]
    choices += [choose("skill:desk/Fan", buyer=it) for it in "ab"]
    [seen] = observed(source(passes_customer, False), False, [("a", choices)])
    both, refused = ["x", "y"], "PrincipalMismatch"
    expected = ["w", "w", refused, both, refused if passes_customer else both]
    assert [it["code"] if isinstance(it, dict) else it for it in seen] == expected


def test_a_shared_memory_has_no_key():
    program = checked(source(False, False) + "memory Shared\n").program
    assert declared_keys(program) == {"customer"}
