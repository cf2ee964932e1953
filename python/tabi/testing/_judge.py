"""Makes one call in several ways that must agree, and finds out why they do not."""

import copy
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._calls import TensorSpec
from ._calls import Call, Calls, Choose, mapped
from ._compare import Difference, Tolerance, close, first_difference, leaves, same_bits
from ._memory import Place
from ._runner import LARGE, NAN, Finding, Outcome, Trial, run
from ._types import Element, NDArray, element

_SOURCES = {
    "output": "read of an uninitialised output",
    "scratch": "read of uninitialised scratch",
    "padding": "read outside an array",
    "heap": "read of uninitialised memory",
}
_EARLIER = "results change with the call before"
REFERENCE_FAILS = "the reference fails"


@dataclass
class Case:
    call: Call
    run: Callable[[float], Finding | None]  # takes the seconds that the kernel has each time


@dataclass
class Judge:
    calls: Calls
    reference: Callable[..., Any] | None
    tolerance: Tolerance

    def examine(self, choose: Choose) -> Case:
        """Makes all the choices, and runs nothing."""
        call = self.calls.make(choose)
        base = Trial(call)
        if call.is_vast:
            return Case(call, lambda seconds: self._vast(base, seconds))
        place = [Place.START, Place.ODD][choose("place", [0, 1]) % 2]
        others = {"results change with the layout": replace(base, is_drawn=True, place=place)}
        if any(x.shares for x in call.arrays):
            others["results change when arrays share memory"] = replace(base, shares=True)
        threads = 2 + choose("threads", [0, 0, 1, 2, 5])
        others["results change with the threads"] = replace(
            base, threads=threads, backwards=choose("order", [0, 1, 1]) == 0
        )
        before = None
        if choice := choose("call before", [0, 0, 0, 0, 1, 2]):
            # The first has the same shapes, and other values.
            def other(name: str, options: Any) -> int:
                if choice == 1:
                    return choose(name, options) + (name == "seed" or name.endswith(": value"))
                return choose(f"before: {name}", options)

            before = Trial(self.calls.make(other))
        return Case(call, lambda seconds: _Hearing(self, base, seconds).verdict(others, before))

    def _vast(self, trial: Trial, seconds: float) -> Finding | None:
        """Its arrays hold zeros, so only a fault means anything."""
        values = trial.call.values
        if values.guessed_others or any(
            x.data is None and values.is_given(x.slot) for x in trial.call.arrays
        ):
            return None
        finding = run(self.calls.function, [trial], min(seconds, 0.2))[0].finding
        return finding if finding and finding.kind.endswith("outside an array") else None


class _Hearing:
    def __init__(self, judge: Judge, base: Trial, seconds: float) -> None:
        self._judge, self._base, self._call, self._seconds = judge, base, base.call, seconds
        self._first = Outcome()
        self._lengths: dict[str, int] = {}  # of outputs, where another result says how much is used
        self._moved: list[dict[str, NDArray]] | None = None

    def verdict(self, others: dict[str, Trial], before: Trial | None) -> Finding | None:
        refilled = replace(self._base, **dict.fromkeys(_SOURCES, LARGE))  # type: ignore[arg-type]
        outcomes = self._run(self._base, refilled, *others.values())
        self._first = outcomes[0]
        if self._first.finding:
            return self._first.finding
        if outcomes[1].finding or self._exact(outcomes[1]):
            finding = self._unsteady(refilled, outcomes[1])
            if finding:
                return finding
        finding = self._against_reference()
        for (kind, trial), outcome in zip(others.items(), outcomes[2:], strict=False):
            finding = finding or self._changed(kind, trial, outcome, "in a plain call")
        if before and not finding and not self._call.has_objects:
            outcomes = self._run(before, self._base)
            if len(outcomes) == 2:
                finding = self._changed(_EARLIER, self._base, outcomes[1], "in a first call")
            if finding:
                finding.text += f", after a call with {', '.join(map(repr, before.call.args))}"
        return finding

    def _run(self, *trials: Trial) -> list[Outcome]:
        """A handle's object may change with each call, so each then starts from the same one."""
        groups = [[trial] for trial in trials] if self._call.has_objects else [trials]
        function = self._judge.calls.function
        return [outcome for group in groups for outcome in run(function, group, self._seconds)]

    def _leaves(self, outcome: Outcome) -> dict[str, NDArray]:
        found = leaves(self._call, outcome)
        return found | {
            path: found[path][:n] for path, n in self._lengths.items() if np.ndim(found.get(path))
        }

    def _exact(self, outcome: Outcome) -> Difference | None:
        return first_difference(
            self._leaves(self._first), self._leaves(outcome), lambda _, a, b: same_bits(a, b)
        )

    def _inexact(
        self, wanted: Outcome, found: Outcome, given: Tolerance, is_own: bool = True
    ) -> Difference | None:
        def agree(path: str, a: NDArray, b: NDArray) -> NDArray:
            runs = self._moved if self._moved and given == Tolerance() else []
            return close(
                self._call, a, b, given, [each[path] for each in runs if path in each], is_own
            )

        difference = first_difference(self._leaves(wanted), self._leaves(found), agree)
        if difference and self._moved is None and given == Tolerance():
            nudged = self._run(*(replace(self._base, nudge=n) for n in (1, -1, 2, -2, 3, -3)))
            self._moved = [
                self._leaves(each) for each in [self._first, *nudged] if not each.finding
            ]
            return self._inexact(wanted, found, given, is_own)
        return difference

    def _changed(self, kind: str, trial: Trial, outcome: Outcome, source: str) -> Finding | None:
        if outcome.finding:
            return replace(outcome.finding, expected=self._first)
        difference = self._inexact(self._first, outcome, Tolerance())
        if difference and self._judge.tolerance != Tolerance():
            difference = self._inexact(self._first, outcome, self._judge.tolerance)
        if not difference:
            return None
        if kind != _EARLIER and (finding := self._repeated()):
            return finding
        return Finding(kind, difference.describe(source), trial, self._first)

    def _repeated(self) -> Finding | None:
        outcomes = self._run(*[self._base] * 5)
        findings = (self._changed(_EARLIER, self._base, x, "the first time") for x in outcomes)
        return next(filter(None, findings), None)

    def _unsteady(self, refilled: Trial, second: Outcome) -> Finding | None:
        """The same call gave something else with other bytes in what it must not read."""
        if finding := self._repeated():
            return finding
        for source, kind in _SOURCES.items():
            fills = [LARGE, 0x00, 0x3C]
            trials = [replace(self._base, **{source: fill}) for fill in fills]  # type: ignore[arg-type]
            outcomes = self._run(*trials)
            if outcomes[-1].finding:
                return Finding(
                    kind,
                    f"{outcomes[-1].finding.text}, depending on what that memory held",
                    trials[len(outcomes) - 1],
                )
            while difference := self._exact(outcomes[0]):
                path = difference.path
                own = next((x.element for x in self._call.arrays if x.slot.path == path), None)
                runs = zip([NAN, *fills], [self._first, *outcomes], strict=True)
                kept = _untouched([(fill, self._leaves(x).get(path)) for fill, x in runs], own)
                if kept is None or not (source == "output" or (not own and source != "padding")):
                    if not self._is_beyond_rounding(outcomes[0]):
                        break
                    return Finding(kind, difference.describe(self._held(source)), trials[0])
                if not self._is_counted(path, kept):
                    left = replace(difference, where=kept)
                    return Finding(
                        "output left unwritten",
                        f"{left.element} is never written{left.count}",
                        self._base,
                    )
        return second.finding or self._changed(
            _SOURCES["heap"], refilled, second, "with other bytes there"
        )

    def _is_beyond_rounding(self, outcome: Outcome) -> bool:
        """A kernel with threads of its own may round differently each time."""
        return bool(
            self._inexact(self._first, outcome, Tolerance())
            or self._inexact(outcome, self._first, Tolerance())
        )

    def _held(self, source: str) -> str:
        places = {"padding": "beside the arrays", "heap": "in what malloc gives"}
        return f"with other bytes {places.get(source, f'in the {source}')}"

    def _is_counted(self, path: str, kept: NDArray) -> bool:
        """Whether another result is the number of rows that are written, as `nonzero` would give."""
        others = [x for key, x in self._leaves(self._first).items() if key != path]
        for count in [x.item() for x in others if x.size == 1 and x.dtype.kind in "iu"]:
            if kept.ndim and count >= 0 and kept[count:].all() and not kept[:count].any():
                self._lengths[path] = count
                return True
        return False

    def _against_reference(self) -> Finding | None:
        reference, call = self._judge.reference, self._call
        if reference is None:
            return None
        copies = {x: copy.copy(x.data) for x in call.arrays}
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                given = reference(*mapped(call.args, copies.__getitem__))
        except Exception as error:
            # NumPy has no maximum of nothing, and a kernel may.
            if any(0 in x.shape for x in call.arrays):
                return None
            return Finding(REFERENCE_FAILS, repr(error), self._base)
        wanted = Outcome()
        for array, data in copies.items():
            if (
                array.data is not None
                and data is not None
                and array.slot.is_written
                and not same_bits(array.data, data).all()
            ):
                wanted.written[array.slot.path] = data
        try:
            if call.outs:
                wanted.results = _like(
                    self._first.results, [given] if len(call.outs) == 1 else given
                )
            elif given is not None:
                written = self._first.written
                wanted.written = _like(written, [given] if len(written) == 1 else given)
        except (TypeError, ValueError, KeyError):
            form = mapped(call.outs, repr) if call.outs else list(self._first.written)
            return Finding(
                REFERENCE_FAILS, f"expected it to give {form}, got {given!r:.200}", self._base
            )
        difference = self._inexact(wanted, self._first, self._judge.tolerance, is_own=False)
        text = difference and difference.describe("in the reference")
        expected = Outcome(
            _cast(self._first.results, wanted.results),
            self._first.written | _cast(self._first.written, wanted.written),
        )
        return (
            Finding("results differ from the reference", text, self._base, expected)
            if text
            else None
        )


def _untouched(runs: list[tuple[int, NDArray | None]], own: Element | None) -> NDArray | None:
    """The elements that hold whatever their memory was filled with, if there are any."""
    kept: Any = True
    for fill, array in runs:
        if array is None or array.dtype.kind in "OSU" or np.shape(kept) not in ((), array.shape):
            return None
        kept = kept & same_bits(
            array, (own or element(str(TensorSpec(array.dtype, ()).dtype))).filled(fill)
        )
    return np.asarray(kept) if np.any(kept) else None


def _like(model: Any, given: Any) -> Any:
    """The reference's results in the containers that the kernel's are in."""
    if isinstance(model, Mapping):
        items = [given[key] for key in model] if isinstance(given, Mapping) else given
        return dict(zip(model, _like(list(model.values()), items), strict=True))
    if isinstance(model, list | tuple):
        return [_like(a, b) for a, b in zip(model, given, strict=True)]
    if given is None and model is not None:
        raise TypeError
    return np.asarray(given)


def _cast(model: Any, given: Any) -> Any:
    """What `_like` gave, in the kernel's types."""
    if isinstance(given, Mapping):
        return {key: _cast(model[key], item) for key, item in given.items()}
    if isinstance(given, list):
        return [_cast(a, b) for a, b in zip(model, given, strict=True)]
    with np.errstate(all="ignore"):
        return given.astype(model.dtype) if isinstance(model, np.ndarray) else given.tolist()
