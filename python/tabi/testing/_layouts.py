"""Strides that a contract allows."""

import math
from dataclasses import dataclass

import numpy as np

from ._contract import LARGEST, Contract, Slot
from ._solver import Known, leaves_of, names_in, value_of
from ._types import NDArray

# As an i32 this offset is negative, and as a u32 it is another.
FAR = 3 << 31


@dataclass(frozen=True)
class Style:
    """A wish, of which a layout keeps what its slot leaves open."""

    turn: int = 0  # how far the order of the axes is rotated
    padding: int = 0
    flipped: int = 0  # a bit for each axis
    repeated: int = 0  # a bit for each axis whose stride is 0
    is_far: bool = False


def is_open(slot: Slot) -> bool:
    return bool(slot.strides) or "layout" in slot.options


def strides_for(
    slot: Slot, dims: list[tuple[int, ...]], style: Style, contract: Contract, known: Known
) -> tuple[int, ...] | None:
    """`dims` has the extents that each dim stands for. The strides' names are added to `known`."""
    if not slot.strides:
        dims = [(extent,) for group in dims for extent in group]
    extents = [max(math.prod(group), 1) for group in dims]
    order = list(reversed(slot.options.get("order", range(len(dims)))))
    steps: dict[int, int] = {}
    if slot.strides:
        fixed = {i: value_of(stride, known) for i, stride in enumerate(slot.strides)}
        steps = {i: int(step) for i, step in fixed.items() if step is not None}
    elif slot.options.get("layout") == "inner_contiguous" and dims:
        steps = {order[0]: 1}
    order = [i for i in order if i not in steps]
    if not is_open(slot):
        style = Style()
    turn = style.turn % max(len(order), 1)
    order = order[turn:] + order[:turn]
    long = [i for i in order if extents[i] > 1]

    for i in order:
        least = 1
        for step, extent in sorted((step, extents[j]) for j, step in steps.items()):
            if step < (least + style.padding) * extents[i] or extents[i] == 1:
                least = max(least, step * extent)
        # Half of the paddings leave the innermost axis alone.
        wanted = least + (style.padding if steps or style.padding % 2 else 0)
        if style.is_far and long[-1:] == [i] and extents[i] <= 64:
            wanted = max(wanted, -(-FAR // (extents[i] - 1)))
        found = _solved(slot, i, wanted, contract, known) if slot.strides else wanted
        if found is None:
            return None
        steps[i] = found

    may_repeat = not slot.is_written and "disjoint" not in slot.options
    for i in long:
        if not slot.strides or slot.options["strides"][i] is None:
            steps[i] *= (
                0 if may_repeat and style.repeated >> i & 1 else (-1) ** (style.flipped >> i & 1)
            )
    return tuple(
        steps[i] * math.prod(max(n, 1) for n in group[axis + 1 :])
        for i, group in enumerate(dims)
        for axis in range(len(group))
    )


def _solved(slot: Slot, dim: int, wanted: int, contract: Contract, known: Known) -> int | None:
    """The least stride from `wanted` up that the conditions allow, or else the least of all."""
    stride = slot.strides[dim]
    for name in [x for x in names_in(stride) if x not in known]:
        factors = {1} | {x for x in leaves_of(stride) if isinstance(x, int) and x > 0}
        near = [np.arange(LARGEST) + max(wanted // k - max(factors), 0) for k in sorted(factors)]
        left = contract.conditions.allowed(
            name, np.concatenate([*near, contract.candidates]), known
        )
        if not left.size:
            return None
        steps = value_of(stride, known | {name: left})
        enough = left[left > 0] if steps is None else left[steps >= wanted]
        known[name] = (enough if enough.size else left).min()
    return int(value_of(stride, known))


def offsets_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray:
    """Of each element from the first."""
    steps = (i * stride for i, stride in zip(np.indices(shape, sparse=True), strides, strict=True))
    return np.asarray(sum(steps, 0))


def as_stored(data: NDArray, strides: tuple[int, ...]) -> NDArray:
    """Elements that these strides put in one place get one value."""
    end = 1
    for step, extent in sorted(zip(map(abs, strides), data.shape, strict=True)):
        if extent > 1 and step < end and data.size:
            offsets = offsets_of(data.shape, strides).ravel()
            _, first, place = np.unique(offsets, return_index=True, return_inverse=True)
            return data.ravel()[first[place]].reshape(data.shape)
        end = max(end, step * extent if extent > 1 else 1)
    return data
