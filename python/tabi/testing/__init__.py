"""Tests a kernel from its signature alone. docs/testing.md is the guide."""

import functools
import importlib.util
import math
import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

if os.name != "posix":
    raise ImportError("tabi.testing needs fork and mmap, which this platform lacks")
if not all(map(importlib.util.find_spec, ["hypothesis", "ml_dtypes"])):
    raise ImportError("tabi.testing needs hypothesis and ml_dtypes: install tabi[testing]")

from hypothesis import strategies as st

from ._calls import Array, Calls, mapped
from ._compare import Tolerance
from ._contract import CannotCheck
from ._judge import REFERENCE_FAILS, Judge
from ._memory import Place, argument
from ._report import Failure, describe
from ._search import Search, reading, tapes

__all__ = ["CannotCheck", "Failure", "arguments", "check"]


def check(
    f: Callable[..., Any],
    reference: Callable[..., Any] | None = None,
    *,
    values: Mapping[str, Any] | None = None,
    dims: Mapping[str, Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    examples: int = 200,
    seed: int = 0,
    timeout: float = 10,
    progress: Callable[[int], object] | None = None,
) -> None:
    """Makes valid calls of `f`, and raises a `Failure` with the smallest one that shows a bug.

    `reference` takes the same arguments, with NumPy's arrays, and gives the results. `values` gives
    an argument's elements a range or values, and `dims` does that for a size. A call hangs if it
    takes `timeout` seconds. `progress` is told how many examples have run. It raises `CannotCheck`
    if the signature does not say what is valid, or if `f` needs a GPU.
    """
    __tracebackhide__ = True
    if not (reference is None or callable(reference)):
        raise TypeError(f"reference: expected a function, got {reference!r}")
    for name, number, kind, least in [
        ("rtol", rtol or 0, Real, 0),
        ("atol", atol or 0, Real, 0),
        ("timeout", timeout, Real, 0.001),
        ("examples", examples, Integral, 1),
        ("seed", seed, Integral, 0),
    ]:
        if not (isinstance(number, kind) and least <= float(number) < math.inf):
            what = "whole number" if kind is Integral else "number"
            raise ValueError(f"{name}: expected a {what} from {least} up, got {number!r}")
    calls = Calls(f, values, dims, on_host=True)
    judge = Judge(calls, reference, Tolerance(rtol, atol))
    verdict = Search(judge, float(timeout), progress or int).run(int(examples), int(seed))
    if verdict is None:
        for name in calls.starved:
            raise ValueError(
                f"values[{name!r}]: expected values for some dims, got None or an empty range"
            )
        if reference and not judge.has_compared:
            raise CannotCheck(
                f"{calls.name}: expected the reference to give a number or to change an argument, "
                "but it did neither in any call"
            )
        return
    finding, doubts = verdict.finding, list(dict.fromkeys(verdict.doubts))
    if doubts:
        raise CannotCheck(
            f"{calls.name}: the signature does not say which values of {', '.join(doubts)} are "
            f"valid, so give values={{{doubts[0]!r}: (least, greatest)}}, or a function of the "
            f"dims that gives those or a whole array\n  with a guess: {describe(calls, finding)}"
        )
    if finding.kind == REFERENCE_FAILS:
        raise CannotCheck(f"{calls.name}: {finding.kind}: {describe(calls, finding)}")
    raise Failure(calls, finding)


def arguments(
    f: Callable[..., Any],
    *,
    values: Mapping[str, Any] | None = None,
    dims: Mapping[str, Any] | None = None,
) -> st.SearchStrategy[tuple[Any, ...]]:
    """A strategy for the arguments of valid calls. `values` and `dims` are as for `check`.

    An array is NumPy's, with any layout that its slot allows, or a `tabi.Tensor` if its elements
    are packed. For a `Cuda` slot it is PyTorch's, on the first GPU. On a machine with none it is
    a `tabi.Tensor` that only claims to be there, which suits `infer`.
    """
    calls = Calls(f, values, dims, on_host=False)

    def valid_call(tape: bytes) -> tuple[Any, ...]:
        choose = reading(tape, {})
        call = calls.make(choose)
        place = [Place.START, Place.ODD, Place.END][choose("place", range(3))]

        @functools.cache
        def made(array: Array) -> Any:
            return made(array.shares) if array.shares else argument(array, place)

        return tuple(mapped(call.args, made))

    return tapes(calls).map(valid_call)
