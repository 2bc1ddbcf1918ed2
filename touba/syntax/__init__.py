"""Source text to a concrete syntax tree."""

from touba.syntax.parser import parse
from touba.syntax.tree import Node, SyntaxTree, Token

__all__ = ["Node", "SyntaxTree", "Token", "parse"]
