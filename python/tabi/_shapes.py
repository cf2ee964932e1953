"""The outputs of an operator, from inputs whose sizes may be a framework's symbols."""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import _core
from ._signature import Operator


@dataclass
class Spec:
    """An array without its data. With no strides it is dense."""

    dtype: str
    shape: Sequence[Any]
    strides: Sequence[Any] = ()
    gpu: int = -1


@dataclass
class Symbols:
    """How a framework computes with sizes, beyond Python's operators."""

    is_symbol: Callable[[Any], bool]
    hint: Callable[[Any], int | None]  # the symbol's value in this call, if it has one
    minimum: Callable[[Any, Any], Any]
    maximum: Callable[[Any, Any], Any]
    require: Callable[[Any, str], None] | None = None  # makes a condition a guard


def infer(op: Operator, inputs: Sequence[Any], symbols: Symbols) -> list[list[Spec]]:
    """Checks the inputs, and gives the arrays of each output. An unknown extent is None."""
    values = list(flattened(inputs))
    sizes = [x for v in values for x in ([*v.shape, *v.strides] if isinstance(v, Spec) else [v])]
    unknowns = [size for size in sizes if symbols.is_symbol(size)]
    has_hints = all(symbols.hint(size) is not None for size in unknowns)

    def concrete(value: Any) -> Any:
        if isinstance(value, list):
            return [concrete(item) for item in value]
        if isinstance(value, Spec) and has_hints:
            return value.dtype, concrete([*value.shape]), concrete([*value.strides]), value.gpu
        if isinstance(value, Spec):
            return value.dtype, [1] * len(value.shape), [], value.gpu
        if symbols.is_symbol(value):
            return symbols.hint(value) if has_hints else 1
        return value

    example = concrete(list(inputs))
    outputs = _core.infer_outputs(op.native, example, has_hints)
    for output, (_, shape, *_) in zip(op.outputs, outputs, strict=True):
        if shape is None:
            raise ValueError(f"{op.name}: {output.path}: no argument of this call fixes its rank")
    if unknowns:
        dims, conditions = _core.shape_rules(op.native, example)
        call = _Call(op.name, values, symbols)
        for condition, text in conditions if symbols.require else ():
            call.require(call.evaluate(condition), text)
        shapes = [call.shape(each) for each in dims]
    else:
        shapes = [[n if n >= 0 else None for n in shape or ()] for _, shape, *_ in outputs]
    return [
        [Spec(dtype, shape, gpu=gpu)] * count
        for shape, (dtype, _, gpu, count) in zip(shapes, outputs, strict=True)
    ]


def flattened(inputs: Sequence[Any]) -> Iterator[Any]:
    """The values that are there, with each list spread out."""
    for each in inputs:
        yield from (x for x in (each if isinstance(each, list) else [each]) if x is not None)


def _is_zero(size: Any) -> bool:
    return isinstance(size, int) and size == 0


def _bits_of(dtype: str) -> int:
    digits = re.search(r"\d+", dtype)
    return int(digits[0]) if digits else 8


def _negation(condition: Any) -> Any:
    return not condition if isinstance(condition, int) else condition.__sym_not__()


def _same(a: Any, b: Any) -> Any:
    return (a & b) | (_negation(a) & _negation(b))


# By their tags in reflection. A divisor is 0 only where the name that it gives does not matter.
_UNARY: dict[str, Callable[[Any], Any]] = {
    "rank_of": len,
    "size_of": math.prod,
    "bits_of": _bits_of,
    "has": lambda _: True,
    "not": _negation,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add,
    "difference": operator.sub,
    "product": operator.mul,
    "mod": lambda a, b: 0 if _is_zero(b) else a % b,
    "floor_div": lambda a, b: 0 if _is_zero(b) else a // b,
    "ceil_div": lambda a, b: 0 if _is_zero(b) else (a + b - 1) // b,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": operator.and_,
    "or": operator.or_,
    "iff": _same,
    "xor": lambda a, b: _negation(_same(a, b)),
}


@dataclass
class _Call:
    name: str
    values: list[Any]
    symbols: Symbols

    def require(self, condition: Any, text: str) -> None:
        if self.symbols.require:
            self.symbols.require(condition, f"{self.name}: {text} fails")

    def shape(self, dims: list[Any]) -> list[Any]:
        axes = [self.evaluate(dim) for dim in dims]
        return [size for axis in axes for size in (axis if isinstance(axis, list) else [axis])]

    def evaluate(self, expression: Any) -> Any:
        match expression:
            case ("axis", value, axis):
                return self.values[value].shape[axis]
            case ("axes", value, first, rest):
                return list(self.values[value].shape[first : -rest or None])
            case ("value", value):
                return self.values[value] + 0  # a Flag counts as 0 or 1
            case ("dtype", value):
                return getattr(self.values[value], "dtype", self.values[value])
            case (tag, operands):
                return self.apply(tag, map(self.evaluate, operands))
        return expression

    def apply(self, tag: str, operands: Iterator[Any]) -> Any:
        first = next(operands)
        if tag in _UNARY:
            return _UNARY[tag](first)
        if (tag, first is True, first is False) in (("or", True, False), ("and", False, True)):
            return first
        if tag == "one_of":
            return functools.reduce(operator.or_, (first == each for each in operands))
        if tag == "==":
            second = next(operands)
            pairs = (
                zip(first, second, strict=True) if isinstance(first, list) else [(first, second)]
            )
            return functools.reduce(operator.and_, (a == b for a, b in pairs), True)
        if tag == "quotient":
            divisor = next(operands)
            if self.symbols.require:
                self.require(_BINARY["mod"](first, divisor) == 0, "an exact division")
            return _BINARY["floor_div"](first, divisor)
        extremes = {"min": self.symbols.minimum, "max": self.symbols.maximum}
        return functools.reduce((_BINARY | extremes)[tag], operands, first)
