"""Source text to a concrete syntax tree."""

from touba.syntax.parser import SyntaxTree, parse
from touba.syntax.tree import Node, Token

__all__ = ["Node", "SyntaxTree", "Token", "parse"]
