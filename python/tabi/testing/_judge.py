"""Makes one call in several ways that must agree, and finds out why they do not."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._calls import TensorSpec
from ._calls import Call, Calls
from ._compare import (
    Difference,
    Leeway,
    Tolerance,
    close,
    first_difference,
    leaves,
    same_bits,
    spread_of,
)
from ._counts import padded, used_part
from ._memory import Place
from ._reference import BadReferenceError, consult, in_types_of
from ._runner import LARGE, NAN, Finding, Outcome, Trial, run
from ._sizes import Choose
from ._types import Element, NDArray, element

# The memory that a kernel must not read: what it is called if it does, and where that is.
_SOURCES = {
    "output": ("read of an uninitialised output", "in the output"),
    "scratch": ("read of uninitialised scratch", "in the scratch"),
    "padding": ("read outside an array", "beside the arrays"),
    "heap": ("read of uninitialised memory", "in what malloc gives"),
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
    has_compared: bool = False  # whether the reference has given any number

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
        is_unmet = any(
            x.data is None and values.is_given(x.slot)
            for x in trial.call.arrays
            if not x.slot.is_out
        )
        if values.guessed_others or is_unmet:
            return None
        finding = run(self.calls.function, [trial], min(seconds, 0.2))[0].finding
        return finding if finding and finding.kind.endswith("outside an array") else None


class _Hearing:
    def __init__(self, judge: Judge, base: Trial, seconds: float) -> None:
        self._judge, self._base, self._call, self._seconds = judge, base, base.call, seconds
        self._first = Outcome()
        self._used: dict[str, NDArray] = {}  # of outputs, where another result says how much is
        self._leeway: dict[str, Leeway] | None = None

    def verdict(self, others: dict[str, Trial], before: Trial | None) -> Finding | None:
        refilled = replace(self._base, fills=dict.fromkeys(_SOURCES, LARGE))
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
        groups = [[trial] for trial in trials] if self._call.has_objects else [[*trials]]
        function = self._judge.calls.function
        return [outcome for group in groups for outcome in run(function, group, self._seconds)]

    def _leaves(self, outcome: Outcome) -> dict[str, NDArray]:
        own = leaves(self._call, self._first)
        found = {path: padded(x, own, path) for path, x in leaves(self._call, outcome).items()}
        for path, used in self._used.items():
            if np.shape(found.get(path)) == used.shape:
                found[path] = np.where(used, found[path], np.zeros_like(found[path]))
        return found

    def _exact(self, outcome: Outcome) -> Difference | None:
        return first_difference(
            self._leaves(self._first), self._leaves(outcome), lambda _, a, b: same_bits(a, b)
        )

    def _inexact(
        self, wanted: Outcome, found: Outcome, given: Tolerance, is_own: bool = True
    ) -> Difference | None:
        def agree(path: str, a: NDArray, b: NDArray) -> NDArray:
            known = self._leeway if self._leeway and given == Tolerance() else {}
            return close(self._call, a, b, given, known.get(path, Leeway()), is_own)

        difference = first_difference(self._leaves(wanted), self._leaves(found), agree)
        if difference and self._leeway is None and given == Tolerance():
            self._leeway = self._measured_leeway()
            return self._inexact(wanted, found, given, is_own)
        return difference

    def _measured_leeway(self) -> dict[str, Leeway]:
        nudged = self._run(*(replace(self._base, nudge=n) for n in range(-6, 7) if n))
        groups = [
            [self._leaves(x) for x in [self._first, *outcomes] if not x.finding]
            for outcomes in (nudged, self._run(*[self._base] * 3))
        ]
        return {
            path: Leeway(
                *(spread_of([x[path] for x in runs if path in x], like) for runs in groups)
            )
            for path, like in self._leaves(self._first).items()
            if like.dtype.kind not in "OSU"
        }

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
        finding = next(filter(None, findings), None)
        afresh = (self._run(self._base)[0] for _ in range(3))
        if finding and any(not x.finding and self._exact(x) for x in afresh):
            finding.kind = "results change from run to run"
        return finding

    def _unsteady(self, refilled: Trial, second: Outcome) -> Finding | None:
        """The same call gave something else with other bytes in what it must not read."""
        return (
            self._repeated()
            or next(filter(None, map(self._dependence, _SOURCES)), None)
            or self._changed(_SOURCES["heap"][0], refilled, second, "with other bytes there")
        )

    def _dependence(self, source: str) -> Finding | None:
        kind, place = _SOURCES[source]
        fills = [LARGE, 0x00, 0x3C]
        trials = [replace(self._base, fills={source: fill}) for fill in fills]
        outcomes = self._run(*trials)
        if finding := outcomes[-1].finding:
            return Finding(kind, f"with other bytes {place}, {finding.text}", finding.trial)
        while difference := self._exact(outcomes[0]):
            path = difference.path
            own = next((x.element for x in self._call.arrays if x.slot.path == path), None)
            runs = zip([NAN, *fills], [self._first, *outcomes], strict=True)
            kept = _untouched([(fill, self._leaves(x).get(path)) for fill, x in runs], own)
            # A result that is returned lies in the heap, or where scratch does.
            if kept is not None and (source == "output" or (not own and source != "padding")):
                used = used_part(self._leaves(self._first), path, kept)
                if used is not None and path not in self._used:
                    self._used[path] = used
                    continue
                left = replace(difference, where=kept)
                text = f"{left.element} is never written{left.count}"
                return Finding("output left unwritten", text, self._base)
            # A kernel with threads of its own may round differently each time.
            if difference.has_nan or self._inexact(self._first, outcomes[0], Tolerance()):
                return Finding(kind, difference.describe(f"with other bytes {place}"), trials[0])
            break
        return None

    def _against_reference(self) -> Finding | None:
        """NumPy may round far more than the kernel does, so the reference has two tries."""
        reference, first = self._judge.reference, self._first
        if reference is None:
            return None
        finding = None
        for is_wide in False, True:
            try:
                wanted = consult(reference, self._call, first, is_wide)
            except BadReferenceError as error:
                return finding or Finding(REFERENCE_FAILS, str(error), self._base)
            given = self._leaves(wanted).values()
            self._judge.has_compared |= any(np.any(x == x) for x in given)  # not NaN
            difference = self._inexact(wanted, first, self._judge.tolerance, is_own=False)
            if difference is None:
                return None if wanted.results or wanted.written else finding
            text, expected = difference.describe("in the reference"), in_types_of(first, wanted)
            finding = finding or Finding(
                "results differ from the reference", text, self._base, expected
            )
        return finding


def _untouched(runs: list[tuple[int, NDArray | None]], own: Element | None) -> NDArray | None:
    """The elements that hold whatever their memory was filled with, if there are any."""
    kept: Any = True
    for fill, array in runs:
        if array is None or array.dtype.kind in "OSU" or np.shape(kept) not in ((), array.shape):
            return None
        kind = own or element(str(TensorSpec(array.dtype, ()).dtype))
        kept = kept & same_bits(array, kind.filled(fill))
    return np.asarray(kept) if np.any(kept) else None
