"""The shop of docs/frameworks.md, and one conversation for every framework to hold."""

import pytest

from tests.product.test_manual import blocks

PAGE = "docs/frameworks.md"
REFUND = {"order": "A-17", "amount": "400.00"}
CALLS = [("FindOrder", {"order": "A-17"}), ("FindOrder", {"order": 17}), ("Refund", REFUND)]
"""One that is allowed, one that is refused, and one that needs a person."""
TOGETHER = [CALLS[0], CALLS[2], ("Refund", REFUND | {"order": "B-9"})]


@pytest.fixture
def shop(project, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    project.write("shop.tb", *blocks(PAGE, "touba"))
    project.bind("FindOrder", body='return "shipped"')
    project.bind("Refund", body='return "paid"')
    bindings = project.manifest["bindings"]
    project.manifest["bindings"] = {ref.replace("desk", "shop"): it for ref, it in bindings.items()}
    project.save()
    return project


@pytest.fixture
def opened(shop):
    """The names that every adapter's example starts from."""
    names = {}
    exec(example("session = runtime"), names)
    with names["runtime"]:
        yield names


def example(holding):
    [found] = [it for it in blocks(PAGE, "python") if holding in it]
    return found


def run_example(opened, holding, model, *, decision="approve"):
    exec(
        example(holding).replace("runtime.approve", f"runtime.{decision}"),
        opened | {"model": model},
    )


def check_conversation(shop, heard, decision):
    """`heard` is what the model was told of each call: its text, and whether it is an error."""
    texts, errors = zip(*heard, strict=True)
    assert errors == (False, True, decision == "reject")
    assert texts[0] == "shipped" and "AgentCapabilityArgumentsInvalid" in texts[1]
    assert ("human_approval_rejected" if decision == "reject" else "paid") in texts[2]
    assert [it["arguments"] for it in shop.calls("Refund")] == [REFUND] * (decision == "approve")


def check_calls_made_together(shop, heard):
    assert sorted(heard) == [("paid", False), ("paid", False), ("shipped", False)]
    made = sorted((it["tool"], it["arguments"]["order"]) for it in shop.calls())
    assert made == [(name, arguments["order"]) for name, arguments in TOGETHER]


decisions = pytest.mark.parametrize("decision", ["approve", "reject"])
