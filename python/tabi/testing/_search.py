"""Looks for a call that fails, makes it as small as it can be, and decides whose fault it is."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import hypothesis
from hypothesis import strategies as st

from ._calls import Call, Calls
from ._contract import Slot
from ._judge import REFERENCE_FAILS, Judge
from ._runner import REFUSAL, Finding, run
from ._sizes import Choose
from ._values import Floats, Integers, names_for

Choices: TypeAlias = dict[str, int]

_MOST_TRIES = 500  # to shrink one call
_WILD = (Integers.HIGH, Integers.LOW)
_STOPS = (REFUSAL, "crash", "hang", REFERENCE_FAILS)


def tapes(calls: Calls) -> st.SearchStrategy[bytes]:
    """A byte for each choice.

    Given a draw for each, Hypothesis copies one over another, and so tries few different shapes.
    """
    size = max(13 + len(x.forms) + len(x.sizes) + 5 * len(x.slots) for x in calls.contracts)
    return st.binary(min_size=size, max_size=size)


def reading(tape: bytes, choices: Choices) -> Choose:
    def choose(name: str, options: Sequence[int]) -> int:
        return choices.setdefault(
            name, options[tape[len(choices) % len(tape)] * len(options) // 256]
        )

    return choose


@dataclass
class Verdict:
    finding: Finding
    doubts: list[str]  # the arguments whose values were guessed, and may be to blame


class _Stop(BaseException):
    """Hypothesis lets it through, where it would run a failing example again."""


class Search:
    def __init__(self, judge: Judge, timeout: float, progress: Callable[[int], object]) -> None:
        self._judge, self._timeout, self._progress = judge, timeout, progress
        self._count = 0
        self._seconds = timeout / 4  # after which a call is looked into

    def run(self, examples: int, seed: int) -> Verdict | None:
        while found := self._generate(examples - self._count, seed + self._count) or self._vast():
            choices, finding = self._shrunk(*found)
            last = self._finding(choices, self._timeout) if finding.kind == "hang" else finding
            if last:
                return Verdict(last, self._doubts(choices, last))
            # It was only slow.
            self._judge.calls.sizes.budget //= 8
            self._seconds = self._timeout
        return None

    def _generate(self, examples: int, seed: int) -> tuple[Choices, Finding] | None:
        settings = hypothesis.settings(
            max_examples=max(examples, 1),
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )

        def attempt(tape: bytes) -> None:
            choices: Choices = {}
            try:
                finding = self._judge.examine(reading(tape, choices)).run(self._seconds)
            except Exception as error:
                raise _Stop(error) from None
            self._count += 1
            self._progress(self._count)
            if finding:
                raise _Stop((choices, finding))

        try:
            if examples > 0:
                hypothesis.seed(seed)(
                    settings(hypothesis.given(tapes(self._judge.calls))(attempt))
                )()
            return None
        except _Stop as stop:
            (found,) = stop.args
        if isinstance(found, Exception):
            raise found
        return found[0], found[1]

    def _vast(self) -> tuple[Choices, Finding] | None:
        calls = self._judge.calls
        for i, contract in enumerate(calls.contracts):
            usual = dict.fromkeys(contract.forms, 1) | dict.fromkeys(contract.sizes, 3)
            for place in range(len(calls.sizes.vast_names(contract))):
                choices = usual | {"overload": i, "vast": place + 1}
                if finding := self._finding(choices, self._timeout):
                    return choices, finding
        return None

    def _finding(self, choices: Choices, seconds: float) -> Finding | None:
        try:
            case = self._judge.examine(lambda name, _: choices.get(name, 0))
        except ValueError:  # these choices lead to no call
            return None
        return case.run(seconds)

    def _kind(self, choices: Choices, seconds: float) -> str | None:
        finding = self._finding(choices, seconds)
        return finding.kind if finding else None

    def _shrunk(self, choices: Choices, finding: Finding) -> tuple[Choices, Finding]:
        """Hypothesis would try thousands of calls, and each costs a process or a wait."""
        seconds = self._timeout / 40 if finding.kind == "hang" else self._seconds
        tried: set[Any] = set()
        call = finding.trial.call

        def is_alike(found: Finding) -> bool:
            """One bug has many symptoms, but a bad guess can have any of these."""
            is_unsure = found.trial.call.values.guessed_others or {found.kind, finding.kind} & {
                *_STOPS
            }
            return found.kind == finding.kind or not is_unsure

        def lower(changes: Choices) -> bool:
            nonlocal choices, finding, call
            wish = choices | changes
            key = frozenset((name, n) for name, n in wish.items() if n)
            if key in tried or wish == choices or len(tried) >= _MOST_TRIES:
                return False
            tried.add(key)
            with contextlib.suppress(ValueError):
                case = self._judge.examine(lambda name, _: wish.get(name, 0))
                is_smaller = call.is_vast or _size(case.call) <= _size(call)
                if is_smaller and (found := case.run(seconds)) and is_alike(found):
                    choices, finding, call = wish, found, case.call
                    return True
            return False

        choices = choices | {
            name: n for name, n in call.sizes.items() if name in choices and not call.is_vast
        }
        lower(
            {
                name: 0
                for name in choices
                if name not in call.sizes and name not in ("vast", "roomy")
            }
        )
        for path in [x.removesuffix("far") for x in choices if x.endswith(": far") and choices[x]]:
            if not lower({f"{path}far": 0}):
                lower({f"{path}far": 0, f"{path}padding": 1})
        while True:
            before = choices
            for name in sorted(choices, key=lambda name: name not in call.sizes):
                first = 1 if name == "seed" else 5
                if (
                    any(lower({name: n}) for n in range(min(choices[name], first)))
                    or name == "seed"
                ):
                    continue
                passes = first - 1
                while choices[name] - passes > 1:
                    middle = (choices[name] + passes) // 2
                    passes = passes if lower({name: middle}) else middle
            # A smaller call may need other padding or signs to show the same bug.
            for name in [x for x in call.sizes if choices == before and choices.get(x, 0) > 1]:
                others = {x: 1 for x in choices if x.endswith(": padding")}
                if not lower(others | {name: 1}):
                    lower({name: 1, "floats": Floats.NEGATIVE})
            if choices == before:
                return choices, finding

    def _doubts(self, choices: Choices, finding: Finding) -> list[str]:
        """A failure is the kernel's only if other guesses lead to it as well."""
        values, kind = finding.trial.call.values, finding.kind
        seconds = self._timeout / (40 if kind == "hang" else 10)
        if kind == REFUSAL and (read := self._read_before(finding, seconds)):
            return read
        # A mask says where to write, but any mask has a right result.
        indices = values.guessed_others + (
            [] if kind.startswith("results") else values.guessed_masks
        )
        if indices and not self._is_for_any_integers(choices, finding, seconds):
            return indices
        if (
            kind in _STOPS
            and values.guessed_numbers
            and not self._other_sizes_pass(choices, finding, [{}], seconds)
        ):
            return values.guessed_numbers
        # A kernel may refuse some floats, or make an index of one.
        styles = [Floats.FRACTIONS] if kind.endswith(("outside an array", "out of range")) else []
        styles += [Floats.FRACTIONS, Floats.ONES, Floats.NEGATIVE] if kind in _STOPS else []
        kinds = (self._kind(choices | {"floats": style}, seconds) for style in styles)
        floats = values.guessed_floats + values.guessed_numbers
        return floats if floats and {*kinds} - {kind} else []

    def _read_before(self, finding: Finding, seconds: float) -> list[str]:
        """The arrays of guesses that the kernel reads before it refuses the call."""
        values, function = finding.trial.call.values, self._judge.calls.function
        guessed = values.guessed_floats + values.guessed_masks + values.guessed_others

        def is_read(slot: Slot) -> bool:
            found = run(function, [replace(finding.trial, hidden=slot.path)], seconds)[0].finding
            return not found or found.kind != REFUSAL

        slots = [x.slot for x in finding.trial.call.arrays if names_for(x.slot)[1] in guessed]
        return [names_for(slot)[1] for slot in slots if is_read(slot)]

    def _other_sizes_pass(
        self, choices: Choices, finding: Finding, guesses: list[Choices], seconds: float
    ) -> bool:
        """Whether there are sizes with which the kernel takes each of the guesses."""
        sized = (choices | dict.fromkeys(finding.trial.call.sizes, n) for n in (2, 8))
        return any(all(not self._kind(each | x, seconds) for x in guesses) for each in sized)

    def _is_for_any_integers(self, choices: Choices, finding: Finding, seconds: float) -> bool:
        kind, call = finding.kind, finding.trial.call
        wild = [{"integers": int(x)} for x in _WILD]
        # It may be that none is valid, as for an index into nothing, unless another call takes all.
        may_be_none = finding.expected is None and (kind in _STOPS or _has_nothing(call))
        if may_be_none and not self._other_sizes_pass(choices, finding, wild, seconds):
            choices = choices | dict.fromkeys(call.sizes, 2)
            larger = self._finding(choices, seconds)
            if kind in _STOPS or not larger or _has_nothing(larger.trial.call):
                return False
        kinds = (self._kind(choices | x, seconds) for x in wild)
        if kind in _STOPS:
            return {*kinds} == {kind}
        if kind.startswith("results") or "uninitialised" in kind:
            return {*kinds} - {None} == {kind}
        styles = [*_WILD, Integers.ONES, Integers.ZEROS, Integers.COUNTING]
        others = (self._finding(choices | {"integers": x}, seconds) for x in styles)
        place = finding.text.partition(" is ")[0]
        return all(x and x.text.partition(" is ")[0] == place for x in others)


def _has_nothing(call: Call) -> bool:
    return 0 in call.sizes.values() or any(0 in x.shape for x in call.arrays)


def _size(call: Call) -> int:
    return sum(math.prod(x.shape) for x in call.arrays) + sum(call.sizes.values())
