"""The outputs of an operator, from inputs whose sizes may be a framework's symbols."""

import functools
import math
import operator
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from .signature import Operand, Operator

CPU, CUDA = (1, 0), (2, 0)  # DLPack's type of device, and the first of that type


@dataclass
class Spec:
    """An array without its data. With no strides it is dense."""

    dtype: str
    shape: Sequence[Any]
    strides: Sequence[Any] = ()
    device: tuple[int, int] = CPU


@dataclass
class Symbols:
    """How a framework computes with sizes, beyond Python's operators."""

    is_symbol: Callable[[Any], bool]
    hint: Callable[[Any], int | None]  # the symbol's value in this call, if it has one
    minimum: Callable[[Any, Any], Any]
    maximum: Callable[[Any, Any], Any]
    # Only for a framework in which comparing symbols gives a symbol:
    is_surely: Callable[[Any], bool] = bool  # for all values of the symbols
    require: Callable[[Any, str], None] | None = None  # makes a condition a guard


def infer(op: Operator, inputs: Sequence[Any], symbols: Symbols) -> list[list[Spec]]:
    """Checks the inputs, and gives the arrays of each output. An unknown extent is None."""
    values = list(flattened(inputs))
    unknowns = _unknowns(values, symbols)
    has_hints = all(symbols.hint(size) is not None for size in unknowns)
    concrete = functools.partial(_concrete, symbols, has_hints)
    outputs = op.ask("outputs", _examples(op, inputs, concrete), has_hints)
    for output, (_, shape, *_) in zip(op.outputs, outputs, strict=True):
        if shape is None:
            raise ValueError(f"{op.name}: {output.path}: no argument of this call fixes its rank")
    shapes = [[n if n >= 0 else None for n in shape or ()] for _, shape, *_ in outputs]
    if unknowns:
        dims, conditions, _ = _rules(op, _present(inputs))
        solved = True
        if has_hints:
            # The rules solve for each name in one way. That fails where it divides by zero, as for
            # the G of `(N - M) * G`. Then this trace serves only these very sizes.
            numbers = [
                Spec(v.dtype, concrete([*v.shape])) if isinstance(v, Spec) else concrete(v)
                for v in values
            ]
            check = _Evaluator(numbers, symbols, has_hints)
            solved = (
                all(check.test(each)[0] is not None for each, _ in conditions)
                and [check.shape(each) for each in dims] == shapes
                and check.defined is not None
            )
        if solved:
            shapes = _Evaluator(values, symbols, has_hints).apply(op.name, dims, conditions)
        else:
            for size in unknowns:
                operator.index(size)
    return [
        [Spec(dtype, shape, device=tuple(device))] * count
        for shape, (dtype, _, device, count) in zip(shapes, outputs, strict=True)
    ]


def workspace_bytes(op: Operator, inputs: Sequence[Any], symbols: Symbols, threads: int) -> int:
    """It is 0 if the call needs no scratch, or has a size that is a symbol."""
    if _unknowns(list(flattened(inputs)), symbols):
        return 0
    examples = _examples(op, inputs, functools.partial(_concrete, symbols, True))
    return int(op.ask("workspace", examples, threads))


def dim_names(op: Operator) -> list[str]:
    return [name for name, _ in _rules(op, ())[2]]


def named_dims(op: Operator, operands: Sequence[Any], symbols: Symbols) -> dict[str, Any]:
    """From a call's inputs and then its outputs. A dim that they do not fix is None."""
    arrays = [
        x if y.node.kind == "array" else None
        for x, y in zip(operands[len(op.inputs) :], op.outputs, strict=True)
    ]
    operands = [*operands[: len(op.inputs)], *arrays]
    evaluator = _Evaluator(list(flattened(operands)), symbols, has_hints=True)
    return {name: evaluator.number(dim) for name, dim in _rules(op, _present(operands))[2]}


def _present(operands: Sequence[Any]) -> tuple[int, ...]:
    """The operand of each value that is there."""
    return tuple(i for i, each in enumerate(operands) for _ in flattened([each]))


@functools.lru_cache(1024)
def _rules(op: Operator, present: tuple[int, ...]) -> Any:
    """The dims of each output, each condition with its text, and each named dim."""
    return op.ask("rules", present)


def _examples(op: Operator, inputs: Sequence[Any], concrete: Callable[[Any], Any]) -> list[Any]:
    return list(map(_encoded, op.inputs, concrete(list(inputs))))


def _encoded(operand: Operand, value: Any) -> Any:
    """As TracedInputs reads it."""
    if isinstance(value, list):
        return [_encoded(operand, item) for item in value]
    if isinstance(value, Spec):
        return {"array": [value.dtype, value.shape, value.strides, value.device]}
    if isinstance(value, str | bytes):  # whose text matters only for a Choice
        text = value.encode(errors="replace") if isinstance(value, str) else value
        return text.decode(errors="replace")
    if value is None or isinstance(value, bool):
        return value
    if operand.node.kind != "float" and hasattr(value, "__index__"):
        number = operator.index(value)
        return number if -(2**63) <= number < 2**64 else {"other": "an int of more than 64 bits"}
    if hasattr(value, "__float__"):
        return {"float": int.from_bytes(struct.pack("<d", value), "little")}
    return {"other": type(value).__name__}


def _unknowns(values: list[Any], symbols: Symbols) -> list[Any]:
    sizes = [x for v in values for x in ([*v.shape, *v.strides] if isinstance(v, Spec) else [v])]
    return [size for size in sizes if symbols.is_symbol(size)]


def _concrete(symbols: Symbols, has_hints: bool, value: Any) -> Any:
    """With a number for each symbol."""
    concrete = functools.partial(_concrete, symbols, has_hints)
    if isinstance(value, list):
        return [concrete(item) for item in value]
    if isinstance(value, Spec) and has_hints:
        return Spec(value.dtype, concrete([*value.shape]), concrete([*value.strides]), value.device)
    if isinstance(value, Spec):
        return Spec(value.dtype, [1] * len(value.shape), [], value.device)
    if symbols.is_symbol(value):
        return symbols.hint(value) if has_hints else 1
    return value


def flattened(inputs: Sequence[Any]) -> Iterator[Any]:
    """The values that are there, with each list spread out."""
    for each in inputs:
        if isinstance(each, list):
            yield from (x for x in each if x is not None)
        elif each is not None:
            yield each


def _bits_of(dtype: str) -> int:
    digits = re.search(r"\d+", dtype)
    return int(digits[0]) if digits else 8


# By their tags in reflection.
_MEASURES: dict[str, Callable[[Any], Any]] = {
    "rank_of": len,
    "size_of": math.prod,
    "bits_of": _bits_of,
}
_DIVISIONS: dict[str, Callable[[Any, Any], Any]] = {
    "quotient": operator.floordiv,
    "floor_div": operator.floordiv,
    "ceil_div": lambda a, b: -(-a // b),
    "mod": operator.mod,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}

# When something is so: while each of these comparisons of symbols holds, or None for never.
_When: TypeAlias = tuple[tuple[str, Any, Any], ...] | None
_ALWAYS: _When = ()


def _both(a: _When, b: _When) -> _When:
    return None if a is None or b is None else a + b


@dataclass
class _Evaluator:
    """Evaluates dims and conditions on numbers or on symbols, and never branches on a symbol."""

    values: list[Any]
    symbols: Symbols
    has_hints: bool
    is_condition: bool = False  # else it evaluates shapes, which the call needs in any case
    defined: _When = _ALWAYS  # no division so far is by zero, or is a `/` with a remainder
    is_open: bool = False  # only the kernel's own check can tell

    def apply(self, name: str, dims: list[Any], conditions: list[Any]) -> list[list[Any]]:
        """Requires each condition, and gives each shape."""

        def require(when: _When, message: str) -> None:
            if when is None:
                raise ValueError(f"{name}: {message}")
            for tag, a, b in when:
                assert self.symbols.require, "other frameworks compare only numbers"
                self.symbols.require(_COMPARISONS[tag](a, b), f"{name}: {message}")

        for condition, text in conditions:
            require(self.test(condition)[0], f"{text} fails")
        shapes = [self.shape(each) for each in dims]
        require(self.defined, "the shape of a result divides by zero, or leaves a remainder")
        return shapes

    def shape(self, dims: list[Any]) -> list[Any]:
        axes = [self.number(dim) for dim in dims]
        return [size for axis in axes for size in (axis if isinstance(axis, list) else [axis])]

    def number(self, expression: Any) -> Any:
        match expression:
            case ("axis", value, axis):
                return self.values[value].shape[axis]
            case ("axes", value, first, rest):
                return list(self.values[value].shape[first : -rest or None])
            case ("value", value):
                return self.values[value] + 0  # a Flag counts as 0 or 1
            case ("dtype", value):
                return getattr(self.values[value], "dtype", self.values[value])
            case (tag, [operand]) if tag in _MEASURES:
                return _MEASURES[tag](self.number(operand))
            case (tag, operands) if tag in _DIVISIONS:
                return self.divide(tag, *map(self.number, operands))
            case (tag, operands):
                joins: dict[str, Callable[[Any, Any], Any]] = {
                    "sum": operator.add,
                    "difference": operator.sub,
                    "product": operator.mul,
                    "min": self.symbols.minimum,
                    "max": self.symbols.maximum,
                }
                return functools.reduce(joins[tag], map(self.number, operands))
        return expression

    def divide(self, tag: str, a: Any, b: Any) -> Any:
        nonzero, zero = self.compare("!=", b, 0)
        self.defined = _both(self.defined, nonzero)
        if zero is not None and self.is_condition:
            # With no example to try, this may be solving for a name that the call leaves unbound.
            self.is_open |= not self.has_hints
            # A framework computes even what `||` would skip, so 1 stands in for 0.
            b = 1 if self.is_open else b + self.symbols.maximum(0, 1 - b * b)
        elif nonzero is None:
            return 0
        if tag == "quotient":
            self.defined = _both(self.defined, self.compare("==", a % b, 0)[0])
        return _DIVISIONS[tag](a, b)

    def compare(self, tag: str, a: Any, b: Any) -> tuple[_When, _When]:
        if isinstance(a, list):  # two Dims, which are only ever required to be equal
            pairs = (self.compare(tag, x, y)[0] for x, y in zip(a, b, strict=True))
            return functools.reduce(_both, pairs, _ALWAYS), _ALWAYS
        if not self.symbols.require and any(map(self.symbols.is_symbol, (a, b))):
            return _ALWAYS, _ALWAYS
        if self.symbols.is_surely(_COMPARISONS[tag](a, b)):
            return _ALWAYS, None
        if self.symbols.is_surely(_COMPARISONS[_OPPOSITES[tag]](a, b)):
            return None, _ALWAYS
        return ((tag, a, b),), ((_OPPOSITES[tag], a, b),)

    def test(self, condition: Any) -> tuple[_When, _When]:
        """When it holds, and when it fails.

        It does neither where it is undefined, and both if only the kernel's own check can tell.
        """
        tag, operands = condition
        if tag == "has":  # the rules have no name that is unbound
            return _ALWAYS, None
        if tag == "not":
            holds, fails = self.test(operands[0])
            return fails, holds
        if tag in ("and", "or", "iff", "xor"):
            return functools.reduce(functools.partial(self.connect, tag), map(self.test, operands))
        inner = _Evaluator(self.values, self.symbols, self.has_hints, is_condition=True)
        first, *others = map(inner.number, operands)
        if inner.is_open:
            return _ALWAYS, _ALWAYS
        answers = [self.compare("==" if tag == "one_of" else tag, first, x) for x in others]
        holds = functools.reduce(self.either, (each for each, _ in answers))
        fails = functools.reduce(_both, (each for _, each in answers))
        return _both(inner.defined, holds), _both(inner.defined, fails)

    def connect(
        self, tag: str, left: tuple[_When, _When], right: tuple[_When, _When]
    ) -> tuple[_When, _When]:
        """As in C++, the right side of `&&` and `||` counts only if the left has not decided."""
        (holds, fails), (also_holds, also_fails) = left, right
        if tag == "and":
            return _both(holds, also_holds), self.either(fails, _both(holds, also_fails))
        if tag == "or":
            return self.either(holds, _both(fails, also_holds)), _both(fails, also_fails)
        same = self.either(_both(holds, also_holds), _both(fails, also_fails))
        differ = self.either(_both(holds, also_fails), _both(fails, also_holds))
        return (same, differ) if tag == "iff" else (differ, same)

    def either(self, a: _When, b: _When) -> _When:
        """As one comparison, since PyTorch fails on some guards that have `|` in them."""
        if not a or not b:
            return b if a is None else a if b is None else _ALWAYS
        margins = (
            functools.reduce(self.symbols.minimum, (self.margin(*each) for each in when))
            for when in (a, b)
        )
        return ((">=", self.symbols.maximum(*margins), 0),)

    def margin(self, tag: str, a: Any, b: Any) -> Any:
        """A number that is negative just where the comparison fails."""
        if tag in ("<", ">", "!="):
            return -1 - self.margin(_OPPOSITES[tag], a, b)
        return (
            a - b if tag == ">=" else b - a if tag == "<=" else self.symbols.minimum(a - b, b - a)
        )
