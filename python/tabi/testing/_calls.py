"""From a few named choices to a valid call. A choice of 0 is always the plainest."""

import contextlib
import math
import operator
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from .. import _core
from ._contract import LARGEST, MOST_AXES, CannotCheck, Contract, Slot, contracts_of
from ._layouts import Style, as_stored, is_open, strides_for
from ._solver import Known, names_in, outcomes, value_of
from ._types import Element, NDArray, element
from ._values import NoValuesError, Values, names_for, value_names

# Gives the choice of this name: one of the options when it draws, and any number from 0 otherwise.
Choose: TypeAlias = Callable[[str, Sequence[int]], int]

CPU, CUDA = 1, 2  # DLPack's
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
        self._pins: dict[str, NDArray] = {}
        for name, given in _checked("dims", dims, names).items():
            if not any(name in each.groups for each in self.contracts):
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

    def make(self, choose: Choose) -> Call:
        first = choose("overload", range(len(self.contracts))) % len(self.contracts)
        reasons: list[str] = []
        # A wish can lead the search astray, and `dims` can rule out an overload.
        for wish, rounds in (choose, 40), (lambda _name, _options: 0, 400):
            for contract in self.contracts[first:] + self.contracts[:first]:
                with np.errstate(all="ignore"):
                    for known in self._solutions(contract, wish, rounds):
                        if call := self._call(contract, known, wish, reasons):
                            return call
        raise CannotCheck(
            f"{self.name}: found no call that fits the signature"
            + "".join(
                f" and `{x}`"
                for x, given in (("dims", self._pins), ("values", self._values))
                if given
            )
            + (f"; the last was refused: {reasons[-1]}" if reasons else "")
            + ". If there is one, give its sizes in `dims`"
        )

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

    def _solutions(self, contract: Contract, choose: Choose, rounds: int) -> Iterator[Known]:
        sizes = list(contract.sizes)
        turn = choose("first size", range(len(sizes))) % len(sizes) if sizes else 0
        domains = contract.forms | dict.fromkeys(sizes[turn:] + sizes[:turn], contract.candidates)
        domains |= {name: pin for name, pin in self._pins.items() if name in domains}
        for slot in contract.slots:
            is_object = slot.kind in ("handle", "unknown") and not self._values.keys() & names_for(
                slot
            )
            if slot.optional and is_object:
                domains[slot.optional] = np.zeros(1)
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
            left = self._affordable(contract, name, left, known)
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
            else:
                yield known

    def _affordable(self, contract: Contract, name: str, left: NDArray, known: Known) -> NDArray:
        """The work is taken to be the product of all the sizes."""
        sizes = self._floors[contract] | {
            x: max(n, 1) if x in contract.sizes else n for x, n in known.items()
        }
        cost = left * math.prod(sizes[x] for x in contract.sizes if x != name) / 4
        for slot in contract.arrays:
            if (size := value_of(["product", 1, *slot.extents], sizes | {name: left})) is not None:
                cost = np.fmax(cost, size)
        # Where the signature demands large sizes, a few can still be tried.
        few = np.clip(np.count_nonzero(cost <= 16 * self.budget), 2, 4)
        return left[: max(few, np.count_nonzero(cost <= self.budget))]

    def _enlarged(self, contract: Contract, known: Known, names: list[str]) -> Iterator[Known]:
        for name in names:
            counts = (["product", 1, *x.extents] for x in contract.arrays)
            each = max(value_of(x, known) or 1 for x in counts if name in names_in(x))
            start = np.floor(_VAST * max(known[name], 1) / each)
            for size in contract.conditions.allowed(name, start + np.arange(LARGEST), known)[:1]:
                yield known | {name: size}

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
        with contextlib.suppress(NoValuesError):
            call.args = [_value(call, slot, known, choose) for slot in contract.args]
            call.outs = [
                _value(call, x, known, choose) if x.is_out and contract.takes_outputs else None
                for x in contract.results
            ]
            if self._lay_out(call, known, choose, reasons):
                _fill(call, choose)
                return call
        return None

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

    inputs = [x for x in call.arrays if not x.slot.is_out]
    for array in inputs:
        if math.prod(array.shape) < 2**28:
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
            raise ValueError(f"{what}: expected one of {sorted(set(names.values()))}, got {name!r}")
    return dict(given or {})


def _pinned(name: str, given: Any) -> NDArray:
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(given, range):
            least, most = given if isinstance(given, tuple) else (given, given)
            given = range(operator.index(least), operator.index(most) + 1)
        if given and given.step > 0 and given[0] >= 0:
            spread = given[:: max(len(given) // LARGEST, 1)]
            return np.unique(np.array([*given[:LARGEST], *spread, given[-1]], float))
    raise ValueError(
        f"dims[{name!r}]: expected a whole number from 0 up, (least, greatest) or a range, got {given!r}"
    )
