"""The names that an imported module gets."""

from touba.scaffold.declarations import Module, enum_of


def test_values_without_latin_letters_are_numbered_around_the_names_in_use():
    members = enum_of(["value_3", "東", "西", "南", "value_4", "東"]).members
    assert [(it.name, it.spelling) for it in members] == [
        ("value_3", None),
        ("value", "東"),
        ("value_2", "西"),
        ("value_4", "南"),
        ("value_4_2", "value_4"),
    ]


def test_a_type_takes_no_name_of_a_built_in_the_memory_or_another_type():
    module = Module("shop", memory="Orders")
    hints = ("text", "orders", "Orders", "row", "row")
    assert list(map(module.claim, hints)) == ["Text2", "Orders2", "Orders3", "Row", "Row2"]
