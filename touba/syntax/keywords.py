"""Tells a keyword from a local of the same name, where the grammar allows either."""

from touba.syntax.tree import Token

_CONNECTIVES = frozenset(("and", "or", "as", "for", "if"))
_OPERAND_STARTS = frozenset(("UPPER", "INT", "FLOAT", "STRING", "TEMPLATE_START", "LPAR", "LSQB"))


def reads_as_keyword(tokens: list[Token], position: int) -> bool:
    """For a word that the parser could take as a keyword here."""
    match tokens[position].value:
        case "not" | "copy" | "present":
            return _starts_operand(tokens, position + 1)
        case "record":
            return tokens[position + 1].type == "UPPER"
        case "none":
            return tokens[position + 1].value == "("
    return True


def _starts_operand(tokens: list[Token], position: int) -> bool:
    token = tokens[position]
    if token.type == "NAME":
        # In `not and.x`, as in `copy for { ... }`, the second word is a local.
        return token.value not in _CONNECTIVES or tokens[position + 1].value in (".", "{")
    return token.type in _OPERAND_STARTS
