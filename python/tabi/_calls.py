"""Calls with threads, a workspace or outputs; planning them, and preparing them."""

import copy
import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _core
from ._signature import Node, tree_of


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """What is known of an array before there is one. `infer` takes and gives these.

    A new one is row-major, and takes tabi's name for an element type or a framework's type.
    `framework_dtype` is the name that NumPy and PyTorch have for that. What is not known is -1
    among the numbers, and otherwise None. A result that is no array has no `shape`. Strides count
    elements.
    """

    dtype: str | None
    framework_dtype: str | None
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None
    device: str
    alignment: int
    byte_size: int

    def __init__(self, dtype: Any, shape: Iterable[int], device: object = "cpu") -> None:
        self._set(_core.new_spec(_name_of(dtype), tuple(shape), str(device)))

    def __repr__(self) -> str:
        return f"TensorSpec({self.dtype!r}, {self.shape}, {self.device!r})"

    def __deepcopy__(self, _memo: object) -> "TensorSpec":
        return self

    def _set(self, fields: tuple[Any, ...]) -> None:
        vars(self).update(zip(["_native", *self.__dataclass_fields__], fields, strict=False))


class PreparedCall:
    """A call that has been checked. It keeps its arrays, and serves one thread at a time.

    Calling it runs the kernel on what they hold then, on their framework's current stream. `set`
    replaces outputs by position, and arguments or outputs by name. It leaves the call as it was if
    they are refused. The garbage collector does not see into it, so none of its arrays should refer
    to it.
    """

    def __init__(self, _native: object, _results: list[Node]) -> None:
        self._native = _native
        self._outputs = [node.name or str(i) for i, node in enumerate(_results)]

    def __call__(self) -> None:
        _core.run_prepared(self._native)

    def set(self, /, *outputs: Any, **changes: Any) -> None:
        if len(outputs) > len(self._outputs):
            raise TypeError(f"set: expected {len(self._outputs)} outputs, got {len(outputs)}")
        by_name = {
            name: y for name, y in zip(self._outputs, outputs, strict=False) if y is not None
        }
        _core.set_prepared(self._native, dict(**by_name, **changes))


class ConfiguredFunction:
    """What `with_context` and `into` give.

    A `tabi.Function` has the same methods, though its stub does not show them. `threads` is how
    many may share a `parallel_for`. `workspace` is a writable array with no gaps, from which each
    `Scratch` is cut. What `with_context` leaves out stays as it was. `into` has calls write their
    array results to the outputs, which go by position or by name, and return those. `infer` gives a
    `TensorSpec` in the place of each result, and `scratch_bytes` the size of the workspace. Both
    take a `TensorSpec` in the place of an array. `prepare` needs an output for each result, and
    converts nothing.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = _core.own_function(function)
        self._context: tuple[int, Any] = 0, None
        self._outputs: tuple[Any, Any] = None, None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        results = _core.call(self._function, *self._context, *self._outputs, args, kwargs)
        outputs, by_name = self._outputs
        if by_name:
            outputs += tuple(by_name.get(node.name) for node in self._results[len(outputs) :])
        return (
            _in_outputs(results, outputs[0] if len(outputs) == 1 else outputs)
            if outputs
            else results
        )

    def with_context(
        self, *, threads: int | None = None, workspace: Any = None
    ) -> "ConfiguredFunction":
        if threads is not None and not 1 <= operator.index(threads) < 2**31:
            raise ValueError(
                f"threads: the count must be at least 1 and below 2^31, found {threads}"
            )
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
        results = list(map(_shaped, self._results, specs))
        return results[0] if len(results) == 1 else tuple(results) or None

    def scratch_bytes(self, /, *args: Any, **kwargs: Any) -> int:
        return int(self._plan(_core.scratch_size, args, kwargs))

    def prepare(self, /, *args: Any, **kwargs: Any) -> PreparedCall:
        if self._results and self._outputs[0] is None:
            name = self._function.__name__
            raise TypeError(
                f"{name}: a prepared call returns nothing; give into() its outputs first"
            )
        native = _core.prepare(self._function, *self._context, *self._outputs, args, kwargs)
        return PreparedCall(native, self._results)

    @functools.cached_property
    def _results(self) -> list[Node]:
        tree = tree_of(self._function)
        return tree[1].items if tree else []

    def _plan(self, ask: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = tuple(_without_specs(args, {})), _without_specs(kwargs, {})
        return ask(self._function, *self._context, None, None, *given)


def _name_of(dtype: Any) -> str:
    if dtype is None or isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    import numpy as np

    return str(np.dtype(dtype).name)


def _in_outputs(result: Any, output: Any) -> Any:
    """The result, with the caller's own objects in the place of what was written to those."""
    if isinstance(result, dict) and isinstance(output, Mapping):
        return {key: _in_outputs(x, output.get(key)) for key, x in result.items()}
    if isinstance(result, list | tuple) and isinstance(output, list | tuple):
        rest = result[len(output) :]
        return type(result)([*map(_in_outputs, result, output), *rest])
    return result if output is None else output


_MOST_DEPTH = 64  # the call refuses what lies deeper


def _without_specs(value: Any, seen: dict[int, Any], depth: int = 0) -> Any:
    """Each becomes a tensor with no data. A container that has none stays the same object."""
    if isinstance(value, TensorSpec):
        return _core.placeholder(vars(value)["_native"])
    if depth == _MOST_DEPTH or not isinstance(value, dict | list | tuple):
        return value
    if id(value) not in seen:
        seen[id(value)] = value
        before = list(value.values() if isinstance(value, dict) else value)
        after = [_without_specs(item, seen, depth + 1) for item in before]
        if any(map(operator.is_not, before, after)):
            is_keyed = isinstance(value, dict)
            seen[id(value)] = dict(zip(value, after, strict=True)) if is_keyed else after
    return seen[id(value)]


def _shaped(node: Node, fields: tuple[Any, ...]) -> Any:
    """A container is as a call gives it, or None if only a call can tell its items."""
    length, items = fields[-2:]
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
