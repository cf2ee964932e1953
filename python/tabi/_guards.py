"""Turns the guards of an exported program, which are Python expressions, into conditions."""

import ast
from collections.abc import Callable
from typing import Any

_TAGS: dict[type | str, str] = {
    ast.Add: "sum",
    ast.Sub: "difference",
    ast.Mult: "product",
    ast.FloorDiv: "floor_div",
    ast.Mod: "mod",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.And: "and",
    ast.Or: "or",
    "min": "min",
    "max": "max",
}


def _negated(term: ast.expr) -> ast.expr | None:
    """Of such as `(-2)*n`, which is how torch subtracts. tabi has no negative numbers."""
    match term:
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return operand
        case ast.BinOp(left, ast.Mult(), right) if factor := _negated(left):
            return right if ast.unparse(factor) == "1" else ast.BinOp(factor, ast.Mult(), right)
    return None


def condition_of(guard: str, dim_of: Callable[[str], Any]) -> Any:
    """`dim_of` is given such code as `L['x'].size()[0]`. Raises LookupError for what tabi lacks."""

    def convert(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(number)):
                return int(number)
            case ast.BinOp(left, ast.Add(), right) if taken := _negated(right):
                return ["difference", convert(left), convert(taken)]
            case ast.BinOp(left, ast.Add(), right) if taken := _negated(left):
                return ["difference", convert(right), convert(taken)]
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ["not", convert(operand)]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return [_TAGS[type(op)], convert(left), convert(right)]
            case ast.BoolOp(joiner, operands):
                return [_TAGS[type(joiner)], *map(convert, operands)]
            case ast.Call(func=ast.Name(name), args=operands):
                return [_TAGS[name], *map(convert, operands)]
            case ast.Subscript():
                return dim_of(ast.unparse(node))
        raise LookupError(ast.unparse(node))

    return convert(ast.parse(guard, mode="eval").body)
