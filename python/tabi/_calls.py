"""Calls with threads, a workspace or outputs; planning them, and preparing them."""

import copy
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from . import _core
from ._signature import Node, tree_of


class TensorSpec:
    """What is known of an array before there is one. `infer` takes and gives these.

    A new one is row-major. Its `dtype` is tabi's name or a framework's type. What is not known is
    -1 among the numbers, and otherwise None. A result that is no array has no `shape`. Strides
    count elements.
    """

    dtype: str | None
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None
    device: str
    alignment: int
    byte_size: int

    def __init__(self, dtype: Any, shape: Iterable[int], device: object = "cpu") -> None:
        self._set(_core.new_spec(_name_of(dtype), tuple(shape), str(device)))

    def __repr__(self) -> str:
        return f"TensorSpec({self.dtype!r}, {self.shape}, {self.device!r})"

    def _set(self, fields: tuple[Any, ...]) -> None:
        self._native, self.dtype, self.shape, self.strides, self.device = fields[:5]
        self.alignment, self.byte_size = fields[5:7]


class PreparedCall:
    """A call that has been checked. It keeps its arrays, and serves one thread at a time.

    Calling it runs the kernel on what they hold then, on their framework's current stream. `set`
    replaces arguments or outputs by name, and leaves the call as it was if they are refused.
    """

    def __init__(self, _native: object) -> None:
        self._native = _native

    def __call__(self) -> None:
        _core.run_prepared(self._native)

    def set(self, /, **changes: Any) -> None:
        _core.set_prepared(self._native, changes)


class ConfiguredFunction:
    """What `with_context` and `into` give. A `tabi.Function` has the same methods, though
    its stub does not show them.

    `threads` is how many may share a `parallel_for`. `workspace` is a writable array with no gaps,
    from which each `Scratch` is cut. What `with_context` leaves out stays as it was. `into` has
    calls write their array results to the outputs, which go by position or by name. `infer` gives a
    `TensorSpec` in the place of each result, and `scratch_bytes` the size of the workspace. Both
    take a `TensorSpec` in the place of an array. `prepare` needs an output for each result, and
    converts nothing.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = _core.own_function(function)
        self._context: tuple[int, Any] = 0, None
        self._outputs: tuple[Any, Any] = None, None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _core.call(self._function, *self._context, *self._outputs, args, kwargs)

    def with_context(
        self, *, threads: int | None = None, workspace: Any = None
    ) -> "ConfiguredFunction":
        if threads is not None and operator.index(threads) < 1:
            raise ValueError(f"threads: the count must be at least 1, found {threads}")
        made = copy.copy(self)
        made._context = (
            threads or self._context[0],
            self._context[1] if workspace is None else workspace,
        )
        return made

    def into(self, /, *outputs: Any, **by_name: Any) -> "ConfiguredFunction":
        made = copy.copy(self)
        made._outputs = outputs, by_name
        return made

    def infer(self, /, *args: Any, **kwargs: Any) -> Any:
        specs = self._plan(_core.infer_results, args, kwargs)
        tree = tree_of(self._function)
        assert tree is not None, "infer refuses a function with no signature"
        results = list(map(_shaped, tree[1].items, specs))
        return results[0] if len(results) == 1 else tuple(results) or None

    def scratch_bytes(self, /, *args: Any, **kwargs: Any) -> int:
        return int(self._plan(_core.scratch_size, args, kwargs))

    def prepare(self, /, *args: Any, **kwargs: Any) -> PreparedCall:
        native = _core.prepare(self._function, *self._context, *self._outputs, args, kwargs)
        return PreparedCall(native)

    def _plan(self, ask: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = tuple(map(_without_specs, args)), _without_specs(kwargs)
        has_specs = given[1] is not kwargs or any(map(operator.is_not, given[0], args))
        return ask(self._function, *self._context, *self._outputs, *given, has_specs)


def _name_of(dtype: Any) -> str:
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    import numpy as np

    return str(np.dtype(dtype).name)


def _without_specs(value: Any, depth: int = 0) -> Any:
    """Each becomes a tensor with no data. A value that has none stays the same object."""
    if isinstance(value, TensorSpec):
        return _core.placeholder(value._native)
    is_keyed = isinstance(value, Mapping) and not isinstance(value, _core.Dict)
    if depth == _MOST_DEPTH or not (is_keyed or isinstance(value, list | tuple)):
        return value
    before = list(value.values() if is_keyed else value)
    after = [_without_specs(item, depth + 1) for item in before]
    if all(map(operator.is_, before, after)):
        return value
    return dict(zip(value, after, strict=True)) if is_keyed else after


_MOST_DEPTH = 64  # the call refuses what lies deeper


def _shaped(node: Node, fields: tuple[Any, ...]) -> Any:
    """A container is as a call gives it, or None if only a call can tell its items."""
    length, items = fields[7:]
    if node.kind in ("list_of", "dict_of"):
        is_known = length >= 0 and node.kind == "list_of"
        return [_shaped(node.items[0], item) for item in items] if is_known else None
    if node.kind in ("list", "tuple", "dict") and length >= 0:
        values = list(map(_shaped, node.items, items))
        if node.kind == "dict":
            return {item.name: x for item, x in zip(node.items, values, strict=True)}
        return values if node.kind == "list" else tuple(values)
    spec = TensorSpec.__new__(TensorSpec)
    spec._set(fields)
    return spec
