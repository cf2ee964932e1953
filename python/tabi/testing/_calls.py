"""From a few named choices to a valid call. A choice of 0 is always the plainest."""

import math
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _core
from ._contract import CannotCheck, Contract, Slot, contracts_of
from ._layouts import Style, as_stored, is_open, strides_for
from ._sizes import Choose, Sizes
from ._solver import Known, value_of
from ._types import Element, NDArray, element
from ._values import NoValuesError, Values, names_for, value_names

CPU, CUDA = 1, 2  # DLPack's
_MOST_FILLED = 2**28  # elements


@dataclass(eq=False)
class Array:
    slot: Slot
    element: Element
    dims: list[tuple[int, ...]]
    plain: tuple[int, ...] = ()  # the strides that are nearest to row-major
    drawn: tuple[int, ...] = ()
    data: NDArray | None = None  # an Out has none, and nor has a vast array
    shares: "Array | None" = None  # whose memory it may have

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(extent for group in self.dims for extent in group)

    @property
    def alignment(self) -> int:
        return max(int(self.slot.options.get("align", 1)), self.element.alignment)

    @property
    def is_cuda(self) -> bool:
        return self.slot.options.get("device") == "cuda"

    def __repr__(self) -> str:
        return f"{self.element.name}[{','.join(map(str, self.shape))}]"


@dataclass(eq=False)
class Call:
    contract: Contract
    sizes: dict[str, int]
    dims: dict[str, Any]  # the same, with a shape for each Dims
    values: Values
    is_vast: bool
    arrays: list[Array] = field(default_factory=list)
    args: list[Any] = field(default_factory=list)  # with an Array in the place of each array
    outs: list[Any] = field(default_factory=list)  # likewise, and None for what is returned
    has_objects: bool = False


def mapped(tree: Any, change: Callable[[Array], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: mapped(item, change) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(mapped(item, change) for item in tree)
    return change(tree) if isinstance(tree, Array) else tree


class Calls:
    """Those of one function."""

    def __init__(
        self,
        function: Any,
        values: Mapping[str, Any] | None,
        dims: Mapping[str, Any] | None,
        on_host: bool,
    ) -> None:
        """`on_host` leaves out the overloads, alternatives and optionals that need a GPU."""
        everywhere = contracts_of(function, on_host)
        self.name: str = function.__name__
        self.contracts = [each for each in everywhere if not (on_host and each.needs_gpu)]
        if not self.contracts:
            raise CannotCheck(
                f"{self.name}: it needs a GPU, and only kernels for the host can be checked"
            )
        holder = types.ModuleType("strict")
        _core.add_overloads(holder, (function,))
        self.function: _core.Function = vars(holder)[self.name]
        self.function.convert = False
        self._values = _checked("values", values, value_names(everywhere))
        names = {name: name for each in everywhere for name in each.dim_names}
        self._dims = _checked("dims", dims, names)
        groups = {name for each in everywhere for name in each.groups}
        self.sizes = Sizes(self._dims, groups, self._lacks)
        self._refused: set[str] = set()
        self._taken: set[str] = set()

    @property
    def starved(self) -> list[str]:
        """The arguments for which `values` has so far allowed no element."""
        return sorted(self._refused - self._taken)

    def make(self, choose: Choose) -> Call:
        first = choose("overload", range(len(self.contracts))) % len(self.contracts)
        reasons: list[str] = []
        # A wish can lead the search astray, and `dims` can rule out an overload.
        for wish, rounds in (choose, 40), (lambda _name, _options: 0, 400):
            for contract in self.contracts[first:] + self.contracts[:first]:
                with np.errstate(all="ignore"):
                    for known in self.sizes.solutions(contract, wish, rounds, wish is choose):
                        if call := self._call(contract, known, wish, reasons):
                            return call
        given = " and `dims`" * bool(self._dims) + " and `values`" * bool(self._values)
        last = f"; the last was refused: {reasons[-1]}" if reasons else ""
        raise CannotCheck(
            f"{self.name}: found no call that fits the signature{given}{last}. "
            "If there is one, give its sizes in `dims`"
        )

    def _lacks(self, slot: Slot) -> bool:
        return slot.kind in ("handle", "unknown") and not self._values.keys() & names_for(slot)

    def _call(
        self, contract: Contract, known: Known, choose: Choose, reasons: list[str]
    ) -> Call | None:
        sizes = {name: int(known[name]) for name in contract.sizes}
        dims: dict[str, Any] = dict(sizes)
        for name in contract.groups:
            axes = [dims.pop(x) for x in list(dims) if x.startswith(f"{name}[")]
            dims[name] = tuple(axes[: int(known[f"rank_of({name})"])])
        styles = choose("floats", [0, 1, 1, 1, 2]), choose("integers", [0, 1])
        values = Values(self._values, dims, choose("seed", range(64)), *styles)
        call = Call(contract, sizes, dims, values, choose("vast", [0]) > 0)
        try:
            call.args = [_value(call, slot, known, choose) for slot in contract.args]
            call.outs = [
                _value(call, x, known, choose) if x.is_out and contract.takes_outputs else None
                for x in contract.results
            ]
            if not self._lay_out(call, known, choose, reasons):
                return None
            _fill(call, choose)
        except NoValuesError as error:
            self._refused.add(str(error))
            return None
        self._taken |= values.taken
        return call

    def _lay_out(self, call: Call, known: Known, choose: Choose, reasons: list[str]) -> bool:
        def attempt(styles: list[Style]) -> list[tuple[int, ...]] | None:
            names = dict(known)
            found = {}
            for array, style in zip(call.arrays, styles, strict=True):
                strides = strides_for(array.slot, array.dims, style, call.contract, names)
                if strides is None:
                    return None
                found[array] = strides
            reason = self._refusal(call, found)
            reasons.extend([reason] if reason else [])
            return None if reason else list(found.values())

        tries = (attempt([Style(turn)] * len(call.arrays)) for turn in range(3))
        plain = next((each for each in tries if each is not None), None)
        if plain is None:
            return False
        styles = [_style(call, array, choose) for array in call.arrays]
        drawn = attempt(styles) if any(style != Style() for style in styles) else None
        for array, first, second in zip(call.arrays, plain, drawn or plain, strict=True):
            array.plain, array.drawn = first, second
        return True

    def _refusal(self, call: Call, strides: dict[Array, tuple[int, ...]]) -> str | None:
        """What tabi's own checker says against the call."""

        def blank(x: Array) -> Any:
            device = CUDA if x.is_cuda else CPU
            return _core.tensor_at(None, 0, x.element.name, x.shape, strides[x], device, True)

        try:
            specs = self.function.infer(*mapped(call.args, blank))
        except (TypeError, ValueError) as error:
            return str(error)
        for out, spec in zip(
            call.outs, [specs] if len(call.outs) == 1 else specs or [], strict=True
        ):
            if isinstance(out, Array) and (out.element.name, out.shape) != (spec.dtype, spec.shape):
                return f"{out.slot.path} would be {spec}"
        return None


def _value(call: Call, slot: Slot, known: Known, choose: Choose) -> Any:
    if slot.kind == "None" or (slot.optional and not known[slot.optional]):
        return None
    choice = int(known.get(slot.choice, 0))
    if slot.kind == "either":
        return _value(call, slot.items[choice], known, choose)
    if slot.record or slot.kind in ("py_homogeneous_list", "dict_of"):
        slots = slot.items if slot.record else slot.items[:choice]
        items = [_value(call, each, known, choose) for each in slots]
        if slot.record is dict or slot.kind == "dict_of":
            return {x.key if slot.record else f"k{i}": items[i] for i, x in enumerate(slots)}
        return (slot.record or list)(items)
    if slot.kind == "dtype":
        return element(call.contract.types[choice]).dtype
    rank = int(known.get(slot.rank, 1))
    dims = [
        tuple(int(value_of(x, known)) for x in (axes if len(axes) == 1 else axes[:rank]))
        for axes in slot.dims
    ]
    if slot.kind == "ndarray":
        call.arrays.append(Array(slot, element(call.contract.types[choice]), dims))
        return call.arrays[-1]
    if slot.kind in ("extent", "flag"):
        return dims[0][0] if slot.kind == "extent" else bool(dims[0][0])
    if slot.kind in ("one_of", "choice"):
        return slot.details[
            choose(f"{slot.path}: value", range(len(slot.details))) % len(slot.details)
        ]
    call.has_objects |= slot.kind in ("handle", "unknown")
    return call.values.other(slot, choose(f"{slot.path}: value", range(4)))


def _style(call: Call, array: Array, choose: Choose) -> Style:
    if not is_open(array.slot) or call.is_vast:
        return Style()
    path, masks = array.slot.path, range(2 ** len(array.shape))
    is_ordinary = not array.element.is_packed and not array.is_cuda
    may_repeat = not call.values.is_given(array.slot)
    return Style(
        choose(f"{path}: turn", [0, 0, 1, 1, 2, 3]),
        choose(f"{path}: padding", [0, 0, 1, 2, 2, 3, 8, 64]),
        choose(f"{path}: flipped", [0] * len(masks) + [*masks]) if is_ordinary else 0,
        choose(f"{path}: repeated", [0] * 5 * len(masks) + [*masks]) if may_repeat else 0,
        is_ordinary and choose(f"{path}: far", [0, 0, 0, 0, 1]) > 0,
    )


def _fill(call: Call, choose: Choose) -> None:
    def form(x: Array) -> Any:
        return x.element, x.shape, x.plain

    for array in call.arrays:
        if math.prod(array.shape) >= _MOST_FILLED and not call.is_vast:
            raise CannotCheck(
                f"{array.slot.path}: expected fewer than 2^28 elements to fill, got {array}"
            )
    inputs = [x for x in call.arrays if not x.slot.is_out]
    for array in inputs:
        if math.prod(array.shape) < _MOST_FILLED:
            data = call.values.array(array.slot, array.element, array.shape, call.is_vast)
            array.data = as_stored(as_stored(data, array.drawn), array.plain)
    # An argument that is written gives no sure result if it overlaps another, so none does.
    free = [
        x
        for x in inputs
        if not {"writable", "disjoint"} & {*x.slot.options} and not call.values.is_given(x.slot)
    ]
    pairs = [(a, b) for i, b in enumerate(free) for a in free[:i] if form(a) == form(b)]
    if pairs and (choice := choose("twins", [0] * 7 * len(pairs) + [*range(1, len(pairs) + 1)])):
        first, second = pairs[(choice - 1) % len(pairs)]
        second.shares, second.data = first, first.data
        for array in call.arrays:
            array.drawn = array.plain
    for out in call.outs:
        if isinstance(out, Array) and (places := out.slot.aliases):
            arg = call.args[
                places[choose(f"{out.slot.path}: alias", range(len(places))) % len(places)]
            ]
            is_taken = any(arg in (x.shares, x) for x in call.arrays if x.shares)
            if isinstance(arg, Array) and form(arg) == form(out) and not is_taken:
                out.shares = arg


def _checked(what: str, given: Mapping[str, Any] | None, names: dict[str, str]) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{what}: expected a dict by name, got {given!r}")
    for name in given or {}:
        if name not in names:
            hint = "; give an Extent's dim in `dims`" if what == "values" else ""
            raise ValueError(
                f"{what}: expected one of {sorted(set(names.values()))}, got {name!r}{hint}"
            )
    return dict(given or {})
