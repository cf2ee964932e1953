"""A signature as unknowns, and the conditions that make their values a valid call.

Beside the dims, there is an unknown for each optional, alternative, length, rank and element type.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _core
from ._solver import ALWAYS, CONNECTIVES, Conditions, Expr, is_comparison, leaves_of, names_in
from ._types import COMMON, NDArray, element


class CannotCheck(ValueError):  # noqa: N818
    """The signature does not say enough. The message says what to give."""


MOST_ITEMS = 3  # of a list or a dict
MOST_AXES = 6  # of a Dims
LARGEST = 4100  # size, unless the signature or the caller names a larger one
_RECORDS = {"slist": list, "stuple": tuple, "sdict": dict, "sdict_kwargs": dict}


@dataclass(eq=False)
class Slot:
    """An argument, a result, or an item of one."""

    path: str
    present: Expr  # whether the call has it
    kind: str = ""  # its tag in reflection, or "scalar"
    key: str | None = None
    items: list["Slot"] = field(default_factory=list)
    choice: str = ""  # the unknown that is its alternative, its length or its element type
    optional: str = ""  # the unknown that says whether it is given
    details: list[Any] = field(default_factory=list)  # a scalar's type, or the values it lists
    default: Any = None
    is_out: bool = False
    aliases: list[int] = field(default_factory=list)
    dims: list[list[Expr]] = field(default_factory=list)  # the axes that each dim may stand for
    rank: str = ""  # the unknown that says how many axes its Dims has
    strides: list[Expr] = field(default_factory=list)  # for each dim, if it has Strides
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def record(self) -> Any:
        return _RECORDS.get(self.kind)

    @property
    def is_written(self) -> bool:
        return self.is_out or "writable" in self.options

    @property
    def extents(self) -> list[Expr]:
        return [["product", *axes] for axes in self.dims]

    def walk(self) -> Iterator["Slot"]:
        yield self
        for item in self.items:
            yield from item.walk()


class Contract:
    """Of a function that has no overloads, or of one overload."""

    def __init__(self, reflection: dict[str, Any], on_host: bool) -> None:
        self.forms: dict[str, NDArray] = {}  # the unknowns that are no sizes, with their candidates
        self.sizes: dict[str, Expr] = {}  # the others, with when a call has them
        self.types: list[str] = []  # an element type's value is its place here
        self.groups: list[str] = []  # the names of the Dims
        self._rules: list[Expr] = []
        self._binders: dict[str, list[Expr]] = defaultdict(list)
        self._length = ""
        self.reflection = reflection
        self.args: list[Slot] = []
        conditions = []
        for each in reflection["a"]:
            if isinstance(each, list) and each[0] == "where":
                conditions += each[1:]
            else:
                self.args.append(self._item(each, f"args[{len(self.args)}]", ""))
        self.results = [self._result(each, i) for i, each in enumerate(reflection["r"])]
        self.scratch = [
            self._slot(each, Slot(f"scratch[{i}]", ALWAYS, is_out=True))
            for i, each in enumerate(reflection.get("scratch", []))
        ]
        self.slots = [slot for root in self.args + self.results for slot in root.walk()]
        self.arrays = [x for x in self.slots + self.scratch if x.kind == "ndarray"]
        for slot in self.arrays:
            self._lay_out(slot)
            if on_host and slot.options.get("device") == "cuda":
                self._rules.append(["not", slot.present])
        for each in conditions:
            self._rules.append(
                self._bound(each) if isinstance(each, str) else self._condition(each)
            )
        self.conditions = Conditions(self._rules)
        numbers = {x for x in leaves_of(["and", *self._rules]) if not isinstance(x, str)}
        near = [n * k + d for n in numbers for k in (1, 2, 3) for d in (-1, 0, 1) if n > 1]
        self.candidates = np.union1d(np.arange(LARGEST + 1.0), near)

    @property
    def dim_names(self) -> list[str]:
        return self.groups + [x for x in self.sizes if x.rpartition("[")[0] not in self.groups]

    @property
    def scalar_types(self) -> list[np.dtype[Any]]:
        return [element(x.details[0]).dtype for x in self.slots if x.kind == "scalar"]

    @property
    def takes_outputs(self) -> bool:
        """Whether `into` can be given the Outs alone, which it can if only numbers are returned."""
        return all(x.is_out or x.kind == "scalar" for x in self.results)

    @property
    def needs_gpu(self) -> bool:
        return any(x.options.get("device") == "cuda" and x.present == ALWAYS for x in self.arrays)

    def _result(self, written: Any, index: int) -> Slot:
        if '["out", ' in json.dumps(written):
            return self._item(written, f"results[{index}]", "")
        is_named = isinstance(written, list) and written[0] == "named"
        path, written = written[1:] if is_named else (f"results[{index}]", written)
        if isinstance(written, str) and written not in ("str", "unknown"):
            return Slot(path, ALWAYS, "scalar", details=[written])
        return Slot(path, ALWAYS, "returned")

    def _item(self, written: Any, path: str, prefix: str, outer: Slot | None = None) -> Slot:
        slot = Slot(path, outer.present if outer else ALWAYS, is_out=bool(outer and outer.is_out))
        if outer and outer.record is dict:
            written = ["named", *written]
        if isinstance(written, list) and written[0] == "named":
            _, slot.key, written = written
            slot.path = f"{prefix}{slot.key}"
        return self._slot(written, slot)

    def _slot(self, written: Any, slot: Slot) -> Slot:
        if not isinstance(written, list):
            is_plain = written in (None, "unknown", "str")
            slot.kind, slot.details = str(written) if is_plain else "scalar", [written]
            return slot
        slot.kind, *rest = written
        if slot.kind in ("default", "out", "optional", "owned"):
            return self._slot(rest[0], self._wrapped(slot, rest[1:]))
        if slot.record:
            slot.items = [
                self._item(each, f"{slot.path}[{i}]", f"{slot.path}.", slot)
                for i, each in enumerate(rest)
            ]
        elif slot.kind == "either":
            slot.choice = self._form(f"{slot.path}: alternative {len(self.forms)}", len(rest))
            for i, each in enumerate(rest):
                present = [*slot.present, ["==", slot.choice, i]]
                slot.items.append(self._slot(each, Slot(slot.path, present, default=slot.default)))
        elif slot.kind in ("py_homogeneous_list", "dict_of"):
            self._container(slot, rest[0])
        elif slot.kind == "ndarray":
            self._array(slot, rest)
        elif slot.kind == "dtype":
            self._element(slot, rest[0])
        elif slot.kind in ("extent", "flag"):
            slot.dims = [[self._dim(slot, rest[0], slot.path)]]
            if slot.kind == "flag":
                self._require(slot, ["<=", slot.dims[0][0], 1])
        else:
            slot.details = rest
        return slot

    def _wrapped(self, slot: Slot, details: list[Any]) -> Slot:
        if slot.kind == "default":
            slot.default = (
                float(details[0]["float"]) if isinstance(details[0], dict) else details[0]
            )
        elif slot.kind == "out":
            slot.is_out, slot.aliases = True, details[0][1:] if details else []
        elif slot.kind == "optional":
            slot.optional = self._form(f"{slot.path}: given {len(self.forms)}", 2)
            slot.present = [*slot.present, ["==", slot.optional, 1]]
        return slot

    def _container(self, slot: Slot, item: Any) -> None:
        if slot.is_out:
            slot.choice = self._length
        else:
            slot.choice = self._form(f"{slot.path}: length {len(self.forms)}", MOST_ITEMS + 1)
            self._length = self._length or (slot.choice if slot.kind != "dict_of" else "")
        for i in range(MOST_ITEMS):
            outer = Slot("", [*slot.present, [">", slot.choice, i]], is_out=slot.is_out)
            slot.items.append(self._item(item, f"{slot.path}[{i}]", f"{slot.path}[{i}].", outer))

    def _array(self, slot: Slot, parts: list[Any]) -> None:
        slot.options = parts.pop() if isinstance(parts[-1], dict) else {}
        written, rank, *dims = parts
        self._element(slot, written)
        for i, dim in enumerate(dims if dims or rank == 0 else [["dims", f"{slot.path}.shape"]]):
            if isinstance(dim, list) and dim[0] == "dims":
                slot.dims.append(self._group(slot, dim[1]))
            else:
                slot.dims.append([self._dim(slot, dim, f"{slot.path}.shape[{i}]")])

    def _group(self, slot: Slot, name: str) -> list[Expr]:
        slot.rank = self._form(f"rank_of({name})", MOST_AXES + 1)
        axes = [f"{name}[{i}]" for i in range(MOST_AXES)]
        if name not in self.groups:
            self.groups.append(name)
            for i, axis in enumerate(axes):
                self.sizes[axis] = [">", slot.rank, i]
                self._rules.append(["or", self.sizes[axis], ["==", axis, 1]])
        self._bind(slot, [name])
        return list(axes)

    def _element(self, slot: Slot, written: Any) -> None:
        is_variable = isinstance(written, list)
        listed = written[2:] if is_variable else [written]
        names = [element(x).name for x in listed if x != "unknown"] or COMMON
        self.types += [name for name in names if name not in self.types]
        slot.choice = (
            f"type {written[1]}" if is_variable else f"{slot.path}: type {len(self.forms)}"
        )
        values = [self.types.index(name) for name in names]
        if slot.choice not in self.forms:
            self.forms[slot.choice] = np.array(values, float)
        if is_variable:
            self._bind(slot, [written[1]])
            bits = f"bits_of({written[1]})"
            self.forms[bits] = np.array(sorted({element(name).bits for name in names}), float)
            cases = [
                ["and", ["==", slot.choice, i], ["==", bits, element(self.types[i]).bits]]
                for i in values
            ]
            self._require(slot, ["or", *cases])

    def _dim(self, slot: Slot, written: Any, own_name: str) -> Expr:
        written = own_name if written is None else written
        self._bind(slot, names_in(written))
        dim = self._number(written)
        for name in names_in(dim):
            if name not in self.forms and name not in self.groups and "(" not in name:
                self.sizes.setdefault(name, ["or"])
                if self.sizes[name][0] == "or":
                    self.sizes[name].append(slot.present)
        if not isinstance(dim, str):
            self._require(slot, [">=", dim, 0])
        return dim

    def _lay_out(self, slot: Slot) -> None:
        """The strides that are no sizes get their values later, with those of the other arrays."""
        for i, written in enumerate(slot.options.get("strides", [])):
            stride = self._number(written)
            own_name = f"stride {i} of array {self.arrays.index(slot)}"
            slot.strides.append(own_name if stride is None else stride)
            self._bind(slot, [] if slot.is_out else names_in(written))
            if isinstance(stride, list):
                self._require(slot, [">=", stride, 0])
        if not slot.is_written and "disjoint" not in slot.options:
            return
        # An array does not overlap itself if, of any two axes, one steps over the whole other.
        axes = list(zip(slot.extents, slot.strides, strict=False))
        is_empty = ["==", ["product", 1, *slot.extents], 0]
        for i, (n, a) in enumerate(axes):
            self._require(slot, ["or", is_empty, ["==", n, 1], [">", a, 0]])
            for m, b in axes[:i]:
                apart = [">=", a, ["product", b, m]], [">=", b, ["product", a, n]]
                self._require(slot, ["or", is_empty, ["==", n, 1], ["==", m, 1], *apart])

    def _form(self, name: str, count: int) -> str:
        self.forms[name] = np.arange(float(count))
        return name

    def _require(self, slot: Slot, condition: Expr) -> None:
        self._rules.append(["given", slot.present, condition])

    def _bind(self, slot: Slot, names: list[str]) -> None:
        for name in names:
            if not slot.is_out:
                self._binders[name].append(slot.present)
            elif name in self._binders:
                self._require(slot, self._bound(name))

    def _bound(self, name: str) -> Expr:
        return ALWAYS if ALWAYS in self._binders[name] else ["or", *self._binders[name]]

    def _number(self, e: Expr) -> Expr:
        if not isinstance(e, list):
            return e
        if e[0] == "size_of":
            return ["product", *(f"{e[1]}[{i}]" for i in range(MOST_AXES))]
        if e[0] in ("rank_of", "bits_of"):
            return f"{e[0]}({e[1]})"
        return [e[0], *map(self._number, e[1:])]

    def _condition(self, e: Expr) -> Expr:
        """A comparison with a name that the call leaves unbound may be either true or false."""
        if isinstance(e, list) and e[0] == "has":
            return self._bound(e[1])
        if isinstance(e, list) and e[0] in CONNECTIVES:
            return [e[0], *map(self._condition, e[1:])]
        e = e if is_comparison(e) else ["!=", e, 0]
        unsure = [bound for bound in map(self._bound, names_in(e)) if bound != ALWAYS]
        return ["given", ["and", *unsure], self._number(e)] if unsure else self._number(e)


def contracts_of(function: Any, on_host: bool) -> list[Contract]:
    text = _core.reflection_of(function)
    if text is None:
        raise CannotCheck(f"{function.__name__}: expected a function with a signature, found none")
    reflection = json.loads(text)
    return [Contract(each, on_host) for each in reflection.get("overloads", [reflection])]
