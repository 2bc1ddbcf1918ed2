from touba.compiler.graphs import closure, inverted

CALLS = {"a": ["b", "c"], "b": ["d"], "c": ["d"], "e": ["a"]}


def test_an_inverted_graph_gives_the_callers_of_each_node():
    assert inverted(CALLS) == {"a": ["e"], "b": ["a"], "c": ["a"], "d": ["b", "c"]}


def test_a_closure_holds_its_starts_and_all_that_they_lead_to():
    assert closure(["a"], CALLS) == {"a", "b", "c", "d"}
    assert closure(["d"], CALLS | {"d": ["b"]}) == {"b", "d"}
