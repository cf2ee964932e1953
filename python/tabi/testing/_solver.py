"""Finds whole numbers for which conditions hold.

An expression is as reflection writes it. It is worked out for all the candidates of one name at
once, in floats, where NaN stands for a remainder or a division by zero. tabi's own solver goes the
other way, from a call to its names, and has the last word on whatever this one finds.
"""

import functools
import random
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from ._types import NDArray

Expr: TypeAlias = Any  # a number, a name, or a list of a tag and its operands
Known: TypeAlias = dict[str, Any]

ALWAYS: Expr = ["and"]

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "sum": np.add,
    "difference": np.subtract,
    "product": np.multiply,
    "quotient": lambda a, b: np.where(np.floor(np.divide(a, b)) * b == a, np.divide(a, b), np.nan),
    "mod": lambda a, b: a - np.floor(np.divide(a, b)) * b,
    "floor_div": lambda a, b: np.floor(np.divide(a, b)) + np.divide(0, b),
    "ceil_div": lambda a, b: np.ceil(np.divide(a, b)) + np.divide(0, b),
    "min": np.minimum,
    "max": np.maximum,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": np.equal,
    "one_of": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
CONNECTIVES = ("not", "and", "or", "iff", "xor")


def is_comparison(e: Expr) -> bool:
    return isinstance(e, list) and e[0] in _COMPARISONS


def leaves_of(e: Expr) -> list[Any]:
    return [x for operand in e[1:] for x in leaves_of(operand)] if isinstance(e, list) else [e]


def names_in(e: Expr) -> list[str]:
    return list(dict.fromkeys(x for x in leaves_of(e) if isinstance(x, str)))


def value_of(e: Expr, known: Known) -> Any:
    """None while one of its names has no value."""
    if not isinstance(e, list):
        return known.get(e) if isinstance(e, str) else float(e)
    operands = [value_of(operand, known) for operand in e[1:]]
    if any(each is None for each in operands):
        return None
    return functools.reduce(_ARITHMETIC[e[0]], operands)


def outcomes(e: Expr, known: Known) -> tuple[Any, Any]:
    """Whether a condition may be true, and whether it may be false. An undefined one is neither.

    `["given", a, b]` is `b` where `a` is true, and may be either elsewhere.
    """
    tag, *operands = e
    if tag in _COMPARISONS:
        first, *others = values = [value_of(operand, known) for operand in operands]
        if any(each is None for each in values):
            return True, True
        is_true = functools.reduce(np.logical_or, (_COMPARISONS[tag](first, x) for x in others))
        is_defined = ~np.isnan(sum(values))
        return is_true & is_defined, ~is_true & is_defined
    if tag in ("and", "or"):
        goes_on, stops = True, False
        for operand in operands:
            go, stop = outcomes(operand, known)[:: 1 if tag == "and" else -1]
            goes_on, stops = goes_on & go, stops | (goes_on & stop)
            if not isinstance(goes_on, np.ndarray) and not goes_on:
                break
        return (goes_on, stops) if tag == "and" else (stops, goes_on)
    yes, no = outcomes(operands[0], known)
    if tag == "not":
        return no, yes
    if tag == "given" and not np.any(yes):
        return True, True
    other_yes, other_no = outcomes(operands[1], known)
    if tag == "given":
        return no | other_yes, no | other_no
    same, differ = (yes & other_yes) | (no & other_no), (yes & other_no) | (no & other_yes)
    return (same, differ) if tag == "iff" else (differ, same)


class Conditions:
    def __init__(self, conditions: Iterable[Expr]) -> None:
        self._on: dict[str, list[Expr]] = defaultdict(list)
        for condition in conditions:
            for name in names_in(condition):
                self._on[name].append(condition)

    def allowed(self, name: str, candidates: NDArray, known: Known) -> NDArray:
        """Those with which every condition may still hold."""
        for condition in self._on[name]:
            may_hold = outcomes(condition, known | {name: candidates})[0]
            candidates = candidates[np.broadcast_to(may_hold, candidates.shape)]
        return candidates

    def solutions(
        self, domains: dict[str, NDArray], pick: Callable[[str, NDArray, Known], Any], rounds: int
    ) -> Iterable[Known]:
        """Gives each name in turn the value that `pick` takes from those that are left for it.

        A name with none left moves forward, so that the others make way for it next time. If that
        has not helped, or the caller asks again, some names take other small values.
        """
        order = list(domains)
        chance = random.Random(0)
        ranks: dict[str, int] = {}
        moved = set()
        for _ in range(rounds):
            known: Known = {}
            for name in order:
                left = self.allowed(name, domains[name], known)
                if not left.size:
                    break
                known[name] = (
                    left[ranks[name] % left.size] if name in ranks else pick(name, left, known)
                )
            else:
                yield known
                # Most often a size of 0 is in the way.
                zeros = [x for x in order if not known[x] and chance.random() < 0.5]
                ranks |= {x: chance.randrange(1, 4) for x in zeros}
                ranks |= {x: chance.randrange(4) for x in chance.sample(order, min(1, len(order)))}
                continue
            rivals = [x for x in order if any(x in names_in(c) for c in self._on[name])]
            if name in moved:
                ranks[chance.choice(rivals or [name])] = int(2 ** chance.uniform(0, 5)) - 1
            moved.add(name)
            order.remove(name)
            order.insert(0, name)
