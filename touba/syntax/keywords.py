"""Tells a keyword from a local of the same name, where the grammar allows either."""

from touba.syntax.tree import Token

AMBIGUOUS = frozenset(("not", "copy", "present", "record", "none"))

_CONNECTIVES = frozenset(("and", "or", "as", "for", "if"))
_OPERAND_STARTS = frozenset(
    ("NAME", "UPPER", "INT", "FLOAT", "STRING", "TEMPLATE_START", "LPAR", "LSQB")
)


def reads_as_keyword(tokens: list[Token], position: int) -> bool:
    """For an AMBIGUOUS word that the parser could take as a keyword here."""
    following = tokens[position + 1]
    if tokens[position].value == "record":
        return following.type == "UPPER"
    if tokens[position].value == "none":
        return following.value == "("
    if following.value in _CONNECTIVES:
        # In `not and b` the first word is a local. In `not and.x` or `(not and)`, the second is.
        after = tokens[position + 2]
        return after.value in _CONNECTIVES or after.type not in (*_OPERAND_STARTS, "MINUS")
    return following.type in _OPERAND_STARTS
