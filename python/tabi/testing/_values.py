"""The values that a signature leaves open: elements, numbers, strings and objects."""

import enum
import math
import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._contract import CannotCheck, Contract, Slot
from ._types import Element, NDArray, element


class NoValuesError(Exception):
    """With these dims, `values` allows nothing for the argument that it names."""


class Floats(enum.IntEnum):
    """The first three are drawn. The others tell whether a failure depends on the values."""

    POSITIVE, MIXED, NEGATIVE, FRACTIONS, ONES = range(5)


class Integers(enum.IntEnum):
    """Likewise, but the first two are drawn."""

    SMALL, WIDE, HIGH, LOW, ONES, ZEROS, COUNTING = range(7)


_FLOATS = [(0.25, 2), (-2, 2), (-2, -0.25), (0.25, 0.75), (1, 1)]
_TAKE_VALUES = ("ndarray", "scalar", "str", "handle", "unknown")


def names_for(slot: Slot) -> list[str]:
    """`values` may leave out the indices in a path, or all of it but the last key."""
    general = re.sub(r"(?<!^args)\[\d+\]", "", slot.path)
    return [slot.path, general, general.rpartition(".")[2]]


def value_names(contracts: list[Contract]) -> dict[str, str]:
    """From each key that `values` may have to the one that messages show."""
    slots = [
        x for each in contracts for arg in each.args for x in arg.walk() if x.kind in _TAKE_VALUES
    ]
    return {name: names_for(slot)[1] for slot in slots for name in names_for(slot)}


class Values:
    """Those of one call."""

    def __init__(
        self, given: Mapping[str, Any], dims: dict[str, Any], seed: int, floats: int, integers: int
    ) -> None:
        self._given, self._dims, self._seed = given, dims, seed
        self._floats, self._integers = floats, integers
        self.guessed_floats: list[str] = []  # arrays
        self.guessed_numbers: list[str] = []  # float parameters
        self.guessed_masks: list[str] = []
        self.guessed_others: list[str] = []  # which may be indices, sizes or modes
        self.taken: set[str] = set()  # the arguments that have got a value

    def is_given(self, slot: Slot) -> bool:
        return any(name in self._given for name in names_for(slot))

    def array(self, slot: Slot, kind: Element, shape: tuple[int, ...], at_top: bool) -> NDArray:
        """With `at_top`, a range gives only its upper end."""
        chance = np.random.default_rng([self._seed, zlib.crc32(slot.path.encode())])
        given = None if self.is_given(slot) else self._guess(slot, kind, shape)
        if 0 in shape:
            return np.zeros(shape, kind.dtype)
        given = self._ask(slot) if given is None else given
        try:
            if isinstance(given, tuple | range):
                given = _within(given, kind, shape, chance, at_top)
            if given is None:
                raise NoValuesError(names_for(slot)[1])
            made = np.broadcast_to(given, shape)
            if not _holds(kind, made):
                raise ValueError
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"values[{names_for(slot)[1]!r}]: expected a finite tuple (least, greatest), a "
                f"number or an array that fits {kind.name}{list(shape)}, got {given!r}"
            ) from error
        self.taken.add(names_for(slot)[1])
        return made.astype(kind.dtype)

    def other(self, slot: Slot, choice: int) -> Any:
        """A number, a string, a handle or an Any."""
        if slot.kind == "scalar" and self.is_given(slot):
            return self.array(slot, element(slot.details[0]), (), False).item()
        if self.is_given(slot):
            given = self._ask(slot)
            self.taken.add(names_for(slot)[1])
            return given
        if slot.kind == "str":
            self.guessed_others += [] if isinstance(slot.default, str) else [names_for(slot)[1]]
            return slot.default if isinstance(slot.default, str) else "abc"[: 1 + choice % 3]
        if slot.kind != "scalar":
            raise CannotCheck(
                f"{slot.path}: no signature says how to make a handle or an Any, so "
                f"give values={{{names_for(slot)[1]!r}: lambda dims: ...}}"
            )
        kind = element(slot.details[0])
        if kind.is_float:
            usual = slot.default if isinstance(slot.default, int | float) else 0.5
            unit = usual if 1 < abs(usual) < math.inf else 1
            number = [usual, 0.75 * unit, 0.25 * unit, usual][choice % 4]
            number = number if self._floats < Floats.ONES else unit
            self.guessed_numbers += [names_for(slot)[1]] if number != slot.default else []
            return float(number)
        if not kind.is_integer:
            return bool(choice % 2)
        if isinstance(slot.default, int):
            return slot.default
        guess = self.array(slot, kind, (), False).item()
        return min(1 + choice % 4, kind.limits[1]) if self._integers < Integers.HIGH else guess

    def _ask(self, slot: Slot) -> Any:
        given = next(self._given[name] for name in names_for(slot) if name in self._given)
        name = names_for(slot)[1]
        try:
            given = self._seeded(given, slot) if callable(given) else given
        except KeyError as error:
            raise ValueError(
                f"values[{name!r}]: expected one of the dims {sorted(self._dims)}, got {error}"
            ) from error
        except Exception as error:
            raise ValueError(
                f"values[{name!r}]: expected a function that takes the dims {self._dims} and gives "
                f"values or None, got one that raises {error!r}"
            ) from error
        if given is None:
            raise NoValuesError(name)
        return given

    def _seeded(self, function: Any, slot: Slot) -> Any:
        """What it draws from `numpy.random` is then the same each time that the call is made."""
        state = np.random.get_state()
        np.random.seed([self._seed, zlib.crc32(slot.path.encode())])
        try:
            return function(dict(self._dims))
        finally:
            np.random.set_state(state)

    def _guess(self, slot: Slot, kind: Element, shape: tuple[int, ...]) -> Any:
        name = names_for(slot)[1]
        if kind.is_float:
            self.guessed_floats.append(name)
            return _FLOATS[self._floats]
        (self.guessed_others if kind.is_integer else self.guessed_masks).append(name)
        least, most = kind.limits
        if self._integers == Integers.COUNTING:
            return np.minimum(np.arange(shape[-1] if shape else 1), min(most, 2**30)).reshape(
                shape[-1:]
            )
        if not kind.is_integer:
            return [(0, 1), (0, 1), 1, 0, 1, 0][self._integers]
        high = min(most, 2**30)
        # A narrow type is mostly data, and an unsigned one may hold packed bits.
        wide = (least, most) if kind.bits <= 8 or least == 0 else (-100, 100)
        low = (-high, -high // 2) if least else (high // 8, high // 4)
        return [(0, 9), wide, (high // 2, high), low, 1, 0][self._integers]


def _holds(kind: Element, values: NDArray) -> bool:
    if values.dtype.kind in "OSU" or not kind.is_integer:
        return values.dtype.kind not in "OSU"
    least, most = kind.limits
    return least <= int(values.min()) and int(values.max()) <= most and not np.any(values % 1)


def _within(
    ends: Any, kind: Element, shape: tuple[int, ...], chance: np.random.Generator, at_top: bool
) -> Any:
    """None if there are none."""
    if isinstance(ends, range):
        if not ends:
            return None
        return ends.start + ends.step * _within(
            (0, len(ends) - 1), element("i64"), shape, chance, at_top
        )
    least, most = ends
    if np.any(np.greater(least, most)):
        return None
    if kind.is_float:
        real, imaginary = np.clip(chance.uniform(least, most, (2, *shape)), *kind.limits)
        return real + 1j * imaginary if kind.name[0] == "c" else real
    dtype = np.uint64 if kind.name == "u64" else np.int64
    if np.ndim(least) == np.ndim(most) == 0:
        least, most = max(int(least), kind.limits[0]), min(int(most), kind.limits[1])
    drawn = chance.integers(least, most, shape, dtype, endpoint=True)
    # One in four is an end of the range, since that is where an index goes wrong.
    end = np.zeros(shape) if at_top else chance.integers(0, 8, shape)
    return np.where(
        end == 0, np.asarray(most, dtype), np.where(end == 1, np.asarray(least, dtype), drawn)
    )
