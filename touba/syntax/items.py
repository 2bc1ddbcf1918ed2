"""Feeds the tokens of one item to Lark, deciding on the way which words are keywords."""

from typing import Any, NamedTuple, cast

from lark import UnexpectedToken

from touba.syntax.grammar import lalr, terminals
from touba.syntax.keywords import AMBIGUOUS, reads_as_keyword
from touba.syntax.nodes import Item
from touba.syntax.tree import Token

END = "$END"


class Stuck(NamedTuple):
    """The parser could not take the token at `position`, but could take any of `accepted`."""

    position: int
    accepted: set[str]


def parse_item(tokens: list[Token]) -> Item | Stuck:
    """Raises SyntaxFault past a limit."""
    # Lark reads only a token's type, so ours go into the tree as they are. Its own are strings
    # that are equal wherever they stand, and three times the size.
    parser: Any = lalr().parse_interactive("")
    keywords = terminals()
    position = 0
    try:
        for position, token in enumerate(tokens):
            if (
                token.type == "NAME"
                and (keyword := keywords.get(token.value))
                and keyword in parser.choices()
                and (token.value not in AMBIGUOUS or reads_as_keyword(tokens, position))
            ):
                token.type = keyword
            parser.feed_token(token)
        return cast(Item, parser.feed_eof())
    except UnexpectedToken:
        return Stuck(position, parser.accepts())
