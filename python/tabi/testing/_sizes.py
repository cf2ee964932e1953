"""Which of the valid sizes and forms a call gets."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._contract import LARGEST, MOST_AXES, Contract, Slot
from ._solver import Known, names_in, outcomes, value_of
from ._types import NDArray

# Gives the choice of this name: one of the options when it draws, and any number from 0 otherwise.
Choose: TypeAlias = Callable[[str, Sequence[int]], int]

_GREATEST = 10**6
_SIZES = sorted(
    [0] * 5
    + [1, 2, 3, 4, 5] * 7
    + [6, 7, 8, 9, 11, 12, 13, 15, 16, 17, 31, 32, 33] * 2
    + [2**k + d for k in range(6, 13) for d in (-1, 0, 1)]
    + [24, 37, 48, 96, 100, 131, 251, 384, 1000, 1031, 3001, _GREATEST, _GREATEST]
)
_RANKS = [0, 1, 1, 1, 2, 2, 2, 3, 3, 4]
_VAST = 15 << 28  # elements, of which an i32 reaches about half


class Sizes:
    def __init__(
        self, dims: Mapping[str, Any], groups: set[str], lacks: Callable[[Slot], bool]
    ) -> None:
        """`groups` has the names of the Dims, and `lacks` says that a slot can have no value."""
        self._lacks = lacks
        self._pins: dict[str, NDArray] = {}
        for name, given in dims.items():
            if name not in groups:
                self._pins[name] = _pinned(name, given)
            elif isinstance(given, tuple | list) and len(given) <= MOST_AXES:
                self._pins[f"rank_of({name})"] = _pinned(name, len(given))
                self._pins |= {f"{name}[{i}]": _pinned(name, x) for i, x in enumerate(given)}
            else:
                raise ValueError(
                    f"dims[{name!r}]: expected a shape of up to {MOST_AXES} axes, got {given!r}"
                )
        largest = max((x.max() for x in self._pins.values()), default=0)
        self.budget = max(2**15, 4 * int(largest))  # elements in an array, where sizes are free
        self._floors: dict[Contract, Known] = {}

    def vast_names(self, contract: Contract) -> list[str]:
        """The sizes that can be so large that nothing could fill their arrays."""
        reflection = contract.reflection
        made = str([reflection["r"], reflection.get("scratch")])
        sized = [name for x in contract.arrays for name in names_in(["and", *x.extents])]
        return [
            name
            for name in dict.fromkeys(sized)
            if repr(name.partition("[")[0]) not in made
            and name not in self._pins
            and name in contract.sizes
        ]

    def solutions(
        self, contract: Contract, choose: Choose, rounds: int, is_thrifty: bool
    ) -> Iterator[Known]:
        """`is_thrifty` leaves out those in which one size has forced others far past the budget."""
        sizes = list(contract.sizes)
        turn = choose("first size", range(len(sizes))) % len(sizes) if sizes else 0
        domains = contract.forms | dict.fromkeys(sizes[turn:] + sizes[:turn], contract.candidates)
        domains |= {name: pin for name, pin in self._pins.items() if name in domains}
        domains |= {
            x.optional: np.zeros(1) for x in contract.slots if x.optional and self._lacks(x)
        }
        if contract not in self._floors:
            positive = (
                contract.conditions.allowed(x, domains[x][domains[x] > 0], {}) for x in sizes
            )
            self._floors[contract] = {
                x: left[0] if left.size else 1 for x, left in zip(sizes, positive, strict=True)
            }

        def pick(name: str, left: NDArray, known: Known) -> Any:
            if left.size == 1:
                return left[0]
            if name in contract.forms:
                is_rank = name.startswith("rank_of(")
                return left[choose(name, _RANKS if is_rank else range(left.size)) % left.size]
            if not outcomes(contract.sizes[name], known)[0]:
                return left[min(1, left.size - 1)]
            budget = self.budget * (8 if choose("roomy", [0] * 7 + [1]) else 1)
            left = self._affordable(contract, name, left, known, budget)
            wish = choose(name, _SIZES)
            if wish in left:
                return wish
            left = left[left > 0]
            return left[-1 if wish == _GREATEST else max(wish - 1, 0) % left.size]

        for known in contract.conditions.solutions(domains, pick, rounds):
            if vast := choose("vast", [0]):
                yield from self._enlarged(
                    contract, known, self.vast_names(contract)[vast - 1 :][:1]
                )
            elif not (is_thrifty and self._is_dear(contract, known)):
                yield known

    def _is_dear(self, contract: Contract, known: Known) -> bool:
        least = known | self._floors[contract]
        return any(
            (value_of(count, known) or 0) > 32 * max(self.budget, value_of(count, least) or 0)
            for count in (["product", 1, *x.extents] for x in contract.arrays)
        )

    def _affordable(
        self, contract: Contract, name: str, left: NDArray, known: Known, budget: int
    ) -> NDArray:
        """It bounds each array, and the work, which is taken to be the product of all the sizes."""
        floors = self._floors[contract]
        sizes = floors | {x: max(known[x], 1) for x in known.keys() & floors}
        counts = [["product", 1, *x.extents] for x in contract.arrays]
        is_dear = np.zeros(left.size, bool)
        for count in [*counts, ["product", 0.25, *contract.sizes]]:
            cost = value_of(count, known | sizes | {name: left})
            if cost is not None:
                # Where the signature demands large sizes, there is still room above the least.
                is_dear |= cost > np.fmax(budget, 24 * value_of(count, known | floors))
        return left[: max(2, np.count_nonzero(~is_dear))]

    def _enlarged(self, contract: Contract, known: Known, names: list[str]) -> Iterator[Known]:
        for name in names:
            counts = (["product", 1, *x.extents] for x in contract.arrays)
            each = max(value_of(x, known) or 1 for x in counts if name in names_in(x))
            start = np.floor(_VAST * max(known[name], 1) / each)
            for size in contract.conditions.allowed(name, start + np.arange(LARGEST), known)[:1]:
                yield known | {name: size}


def _pinned(name: str, given: Any) -> NDArray:
    with contextlib.suppress(TypeError, ValueError):
        span = given
        if not isinstance(given, range):
            least, most = given if isinstance(given, tuple) else (given, given)
            span = range(operator.index(least), operator.index(most) + 1)
        if span and span.step > 0 and span[0] >= 0:
            spread = span[:: max(len(span) // LARGEST, 1)]
            return np.unique(np.array([*span[:LARGEST], *spread, span[-1]], float))
    raise ValueError(
        f"dims[{name!r}]: expected a whole number from 0 up, a tuple (least, greatest) or a range, "
        f"got {given!r}"
    )
