"""The small wrong edits that can be made to a module. Wording is left alone."""

import ast
import re
from copy import deepcopy
from typing import NamedTuple

_OPPOSITES = {
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
}
_OPERATORS = {ast.Sub: ast.Add, ast.BitOr: ast.BitAnd, ast.BitAnd: ast.BitOr}
_NAMES = {"any": "all", "all": "any", "min": "max", "max": "min"}
_WORD = re.compile(r"[\w.:$-]+")


class Mutant(NamedTuple):
    line: int
    change: str
    tree: ast.Module


def mutants(source):
    """Yields the same tree each time, edited, and undoes the edit when the next is asked for."""
    tree = ast.parse(source)
    for holder, key, node in list(_places(tree)):
        for replacement in _replacements(node):
            holder[key] = ast.fix_missing_locations(ast.copy_location(replacement, node))
            yield Mutant(node.lineno, f"{_brief(node)} -> {_brief(replacement)}", tree)
            holder[key] = node


def _brief(node):
    return " ".join(ast.unparse(node).split())[:110]


def _places(parent):
    for name, value in ast.iter_fields(parent):
        if name in ("annotation", "returns", "decorator_list", "pattern", "target", "targets"):
            continue
        holder = value if isinstance(value, list) else vars(parent)
        for key, node in enumerate(value) if isinstance(value, list) else [(name, value)]:
            if isinstance(node, ast.AST) and not _is_inert(node):
                yield holder, key, node
                yield from _places(node)


def _is_inert(node):
    """Docstrings, messages, assertions and types."""
    match node:
        case ast.Expr(ast.Constant()) | ast.JoinedStr() | ast.Assert():
            return True
        case ast.Assign(value=ast.Call(ast.Name("TypeVar"))):
            return True
        case ast.Assign([ast.Name(name)]):
            return name[0].isupper() and not name.isupper()
    return False


def _replacements(node):
    match node:
        case ast.Compare(left, [operator], right):
            yield from (ast.Compare(left, [it()], right) for it in _OPPOSITES[type(operator)])
        case ast.BoolOp(operator, values):
            for at in range(len(values)):
                rest = values[:at] + values[at + 1 :]
                yield ast.BoolOp(operator, rest) if len(rest) > 1 else deepcopy(rest[0])
        case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
            yield deepcopy(operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            yield ast.BinOp(left, _OPERATORS[type(operator)](), right)
        case ast.If(_, body, otherwise):
            yield from (ast.If(ast.Constant(it), body, otherwise) for it in (True, False))
        case ast.IfExp(_, body, otherwise):
            yield from (deepcopy(body), deepcopy(otherwise))
        case ast.Lambda(arguments, body) if not isinstance(body, ast.Constant):
            yield ast.Lambda(arguments, ast.Constant(True))
        case ast.Expr() | ast.AugAssign() | ast.For() | ast.Break() | ast.Continue() | ast.Raise():
            yield ast.Pass()
        case ast.Name(name) if name in _NAMES:
            yield ast.Name(_NAMES[name], ast.Load())
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield ast.Constant(value + 1)
        case ast.Constant(str(value)) if _WORD.fullmatch(value):
            yield ast.Constant(f"x{value}")
