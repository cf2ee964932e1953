"""Between a function's nested arguments and results, and an operator's flat lists."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._signature import Node, Operator, tree_of


class Structure:
    def __init__(self, function: Any, op: Operator) -> None:
        tree = tree_of(function)
        assert tree is not None, "an operator has a signature"
        self.args, self.results = tree
        self.name = op.name
        self.parameters = inspect.signature(function)
        self.operands = {each.part for each in [*op.inputs, *op.outputs]}
        self.counts = op.counts

    def spread(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """A value for each input."""
        try:
            bound = self.parameters.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None
        bound.apply_defaults()
        has_rest = bool(self.args.items) and self.args.items[-1].kind == "kwargs"
        return self._spread(self.args, [*bound.args, *[bound.kwargs] * has_rest], "args")

    def gather(self, outputs: list[Any], inputs: list[Any]) -> Any:
        """The results, and then each argument that has a Writable array."""
        args = zip(self.args.items, self._gather(self.args, iter(inputs)), strict=True)
        every = [*self._gather(self.results, iter(outputs)), *(x for n, x in args if _writes(n))]
        return every[0] if len(every) == 1 else tuple(every) or None

    def _spread(self, node: Node, value: Any, path: str) -> list[Any]:
        if node.index in self.operands:
            return [value]
        if value is None and (node.optional or node.kind == "null"):
            return [None] * self.counts[node.index]
        items = self._items(node, value, path)
        if node.kind == "list_of":
            rows = [self._spread(node.items[0], x, f"{path}[{i}]") for i, x in enumerate(items)]
            return [[row[i] for row in rows] for i in range(self.counts[node.index])]
        return [
            each
            for i, (item, x) in enumerate(zip(node.items, items, strict=True))
            for each in self._spread(item, x, path + (f".{item.name}" if item.name else f"[{i}]"))
        ]

    def _items(self, node: Node, value: Any, path: str) -> list[Any]:
        start = f"{self.name}: {path}:"
        keyed = node.kind in ("dict", "kwargs")
        if isinstance(value, Mapping) and (keyed or any(item.name for item in node.items)):
            known = [item.name for item in node.items]
            for key in value.keys() - set(known):
                raise TypeError(f"{start} unknown key {key!r}; expected {known}")
            for item in node.items:
                if item.name not in value and not item.optional:
                    raise TypeError(f"{start} missing key {item.name!r}")
            return [value.get(key) for key in known]
        if (
            keyed
            or node.kind == "null"
            or not isinstance(value, Sequence)
            or isinstance(value, str)
        ):
            wanted = "a dict" if keyed else "None" if node.kind == "null" else "a list"
            raise TypeError(f"{start} must be {wanted}, got {type(value).__name__}")
        if node.kind == "list_of":
            return list(value)
        if len(value) > len(node.items) or not all(x.optional for x in node.items[len(value) :]):
            raise TypeError(f"{start} must have {len(node.items)} items, found {len(value)}")
        return [*value, *[None] * (len(node.items) - len(value))]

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


def _writes(node: Node) -> bool:
    return node.writable or any(map(_writes, node.items))
