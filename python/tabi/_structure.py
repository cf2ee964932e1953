"""Between a function's nested arguments and results, and an operator's flat lists."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from ._calls import ConfiguredFunction, TensorSpec
from ._operators.signature import Node, Operator
from ._signature import tree_of


class Structure:
    def __init__(self, function: Any, op: Operator) -> None:
        tree = tree_of(function)
        assert tree is not None, "an operator has a signature"
        self.args, self.results = tree
        self.function = ConfiguredFunction(function)
        self.name = op.name
        self.parameters = inspect.signature(function)
        self.operands = {each.part for each in [*op.inputs, *op.outputs]}
        self.counts = op.counts

    def spread(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """A value for each input."""
        try:
            bound = self.parameters.bind(*args, **kwargs)
            bound.apply_defaults()
            has_rest = bool(self.args.items) and self.args.items[-1].kind == "kwargs"
            return self._spread(self.args, [*bound.args, *[bound.kwargs] * has_rest])
        except (TypeError, KeyError):
            pass
        # tabi's own check has the words for what does not fit.
        with contextlib.suppress(ValueError):  # which may be about a stand-in
            self.function.infer(*_described(args), **_described(kwargs))
        raise TypeError(
            f"{self.name}: args: each record must have the items that the signature has"
        )

    def gather(self, outputs: list[Any], inputs: list[Any]) -> Any:
        """The results, and then each argument that has a Writable array."""
        args = zip(self.args.items, self._gather(self.args, iter(inputs)), strict=True)
        every = [*self._gather(self.results, iter(outputs)), *(x for n, x in args if _writes(n))]
        return every[0] if len(every) == 1 else tuple(every) or None

    def _spread(self, node: Node, value: Any) -> list[Any]:
        if node.index in self.operands:
            return [value]
        if value is None and (node.optional or node.kind == "null"):
            return [None] * self.counts[node.index]
        items = _items(node, value)
        if node.kind == "list_of":
            rows = [self._spread(node.items[0], x) for x in items]
            return [[row[i] for row in rows] for i in range(self.counts[node.index])]
        return [
            each for pair in zip(node.items, items, strict=True) for each in self._spread(*pair)
        ]

    def _gather(self, node: Node, values: Iterator[Any]) -> Any:
        if node.index in self.operands:
            return next(values)
        own = [next(values) for _ in range(self.counts[node.index])]
        if node.kind == "null" or (node.optional and all(x is None for x in own)):
            return None
        if node.kind == "list_of":
            return [self._gather(node.items[0], iter(row)) for row in zip(*own, strict=True)]
        rest = iter(own)
        items = [self._gather(item, rest) for item in node.items]
        if node.kind in ("dict", "kwargs"):
            return {item.name: x for item, x in zip(node.items, items, strict=True)}
        return items if node.kind == "list" else tuple(items)


def _items(node: Node, value: Any) -> list[Any]:
    """Raises KeyError unless the value is a container like the node."""
    is_keyed = node.kind in ("dict", "kwargs")
    keys: Sequence[Any] = [item.name for item in node.items]
    if isinstance(value, Mapping) and (is_keyed or any(keys)):
        given = dict(value)
    elif (
        is_keyed or node.kind == "null" or not isinstance(value, Sequence) or isinstance(value, str)
    ):
        raise KeyError
    elif node.kind == "list_of":
        return list(value)
    else:
        given, keys = dict(enumerate(value)), range(len(keys))
    pairs = zip(keys, node.items, strict=True)
    items = [given.pop(key, None) if item.optional else given.pop(key) for key, item in pairs]
    if given:
        raise KeyError
    return items


def _described(x: Any) -> Any:
    """A tracer has no data. One of rank 0 may stand for a number."""
    if isinstance(x, dict):
        return {key: _described(item) for key, item in x.items()}
    if isinstance(x, list | tuple):
        return list(map(_described, x))
    if jax.export.is_symbolic_dim(x):
        return 1
    if not isinstance(x, jax.Array) or not isinstance(x.dtype, np.dtype):
        return x
    if x.ndim == 0:
        return np.zeros((), x.dtype)[()]
    return TensorSpec(x.dtype, [n if isinstance(n, int) else 1 for n in x.shape])


def _writes(node: Node) -> bool:
    return node.writable or any(map(_writes, node.items))
