"""Whether two outcomes of one call agree."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ._calls import Call
from ._runner import Outcome
from ._types import NDArray, epsilon, widened


@dataclass(frozen=True)
class Tolerance:
    """None stands for one that suits the element types."""

    rtol: float | None = None
    atol: float | None = None


@dataclass
class Difference:
    path: str
    wanted: NDArray
    found: NDArray
    where: NDArray | None  # None if they differ in shape

    @property
    def element(self) -> str:
        has_index = self.where is not None and self.where.ndim
        return f"{self.path}[{','.join(map(str, self._index))}]" if has_index else self.path

    @property
    def count(self) -> str:
        if self.where is None or self.where.size == 1:
            return ""
        return f" ({np.count_nonzero(self.where)} of {self.where.size} elements)"

    @property
    def has_nan(self) -> bool:
        sides = (x[self.where] for x in (self.wanted, self.found) if epsilon(x.dtype))
        return self.where is not None and any(np.isnan(widened(x)).any() for x in sides)

    def describe(self, source: str) -> str:
        if self.where is None:
            shapes = f"{list(self.found.shape)}, but {list(self.wanted.shape)}"
            return f"{self.path} has shape {shapes} {source}"
        found, wanted = self.found[self._index], self.wanted[self._index]
        return f"{self.element} is {found!s}, but {wanted!s} {source}{self.count}"

    @property
    def _index(self) -> tuple[int, ...]:
        return tuple(np.argwhere(np.asarray(self.where))[0])


def leaves(call: Call, outcome: Outcome) -> dict[str, NDArray]:
    def walk(path: str, value: Any) -> Iterator[tuple[str, NDArray]]:
        if isinstance(value, Mapping):
            for key, item in value.items():
                yield from walk(f"{path}.{key}", item)
        elif isinstance(value, list | tuple):
            for i, item in enumerate(value):
                yield from walk(f"{path}[{i}]", item)
        else:
            yield path, np.asarray(value)

    results = zip(call.contract.results, outcome.results, strict=False)
    return (
        dict(leaf for slot, value in results for leaf in walk(slot.path, value)) | outcome.written
    )


def same_bits(a: NDArray, b: NDArray) -> NDArray:
    """Any two NaNs count as the same."""
    if not epsilon(a.dtype):
        return np.asarray(a == b)
    a, b = widened(a), widened(b)
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def first_difference(
    wanted: dict[str, NDArray],
    found: dict[str, NDArray],
    agree: Callable[[str, NDArray, NDArray], NDArray],
) -> Difference | None:
    for path, a in wanted.items():
        b = found.get(path, np.asarray("missing"))
        if a.shape != b.shape:
            return Difference(path, a, b, None)
        is_number = a.dtype.kind not in "OSU" and b.dtype.kind not in "OSU"
        with np.errstate(all="ignore"):
            where = ~np.asarray(agree(path, a, b) if is_number else a == b)
        if where.any():
            return Difference(path, a, b, where)
    return None


def spread_of(runs: list[NDArray], like: NDArray) -> NDArray:
    """How far each element gets from what it is in the first run."""
    spread = np.zeros(like.shape)
    for each in runs:
        if each.shape == runs[0].shape == like.shape:
            step = np.nan_to_num(np.abs(widened(each) - widened(runs[0])), nan=np.inf)
            spread = np.maximum(spread, np.where(same_bits(each, runs[0]), 0, step))
    return spread


@dataclass(frozen=True)
class Leeway:
    """What the kernel itself does to each element of a result."""

    nudged: NDArray | float = 0  # when its inputs move by a few roundings
    repeated: NDArray | float = 0  # when they do not


def close(
    call: Call, wanted: NDArray, found: NDArray, given: Tolerance, leeway: Leeway, is_own: bool
) -> NDArray:
    """Where a nudge moves an element, no order of arithmetic is sure to give it more exactly.

    That is little excuse for an element that moves by itself. `is_own` says that `wanted` is the
    kernel's too, so that another order of a sum is allowed for.
    """
    own = epsilon(found.dtype)
    a, b = widened(wanted), widened(found)
    size = np.abs(a)
    is_steady = np.equal(leeway.repeated, 0)
    if not own:
        is_near = np.abs(a - b) <= (given.atol or 0) + (given.rtol or 0) * size
        is_same = wanted.astype(found.dtype) == found if not epsilon(wanted.dtype) else a == b
        is_tie = is_steady & np.greater(leeway.nudged, 0)
        return np.asarray(is_same | (is_near & (a != b)) | is_tie | np.isnan(a))

    info = ml_dtypes.finfo(found.dtype)
    most, least = float(info.max), float(info.smallest_subnormal)
    is_held = size <= most
    noise, floor = _noise(call, found, is_own)
    scale = size.max(initial=floor, where=is_held)
    rtol = given.rtol if given.rtol is not None else own if given.atol is None else noise
    atol = least + scale * (noise if given.rtol is None else min(noise, given.rtol))
    moved = np.minimum(4 * leeway.nudged, np.where(is_steady, np.inf, scale / 64))
    is_near = np.abs(a - b) <= (atol if given.atol is None else given.atol) + rtol * size + moved
    # Past the range of its type, a result may be infinite, saturated or NaN.
    is_beyond = ~(np.abs(b) < min(1e4, most / 2)) & ~(a.real * b.real < 0)
    may_overflow = np.any(size > min(most / 4, 1e19), where=np.isfinite(size))
    return np.asarray(
        np.where(is_held, is_near | (is_beyond & may_overflow), is_beyond | np.isnan(a))
    )


def _noise(call: Call, result: NDArray, is_own: bool) -> tuple[float, float]:
    """A right kernel's error, relative to its greatest result, and the least that counts as that.

    It may round a few times to the roughest type of the call. Beside a reference, its sums must
    be as good as those of `f32`. A few results may all be near zero by chance, and many may not.
    """
    single = epsilon(np.dtype("f4"))
    types = [x.element.dtype for x in call.arrays] + call.contract.scalar_types + [result.dtype]
    rough = max((epsilon(x) for x in types if x.itemsize > 1), default=0) or single
    longest = max((math.prod(group) for x in call.arrays for group in x.dims), default=1)
    noise = max(4 * rough, min(1e-4, math.sqrt(rough)) * max(1, math.sqrt(longest) / 4))
    count = max(result.size, 1)
    if not is_own:
        return noise, 1 / count
    terms = max((math.prod(x.shape) for x in call.arrays), default=1) / count
    return max(noise, min(rough * terms / 2, 1 / 4)), math.sqrt(terms) if terms > 1 else 1 / count
