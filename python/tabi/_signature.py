"""A function's signature as a tree, and as the flat lists of an operator."""

from dataclasses import dataclass
from typing import Any

from . import _core


@dataclass
class Node:
    """An argument, a result, or an item of one."""

    index: int  # the same wherever it is described
    kind: str
    name: str | None
    items: list["Node"]
    values: list[Any]  # those of a OneOf or a Choice, or an array's AxisOrder
    optional: bool
    writable: bool
    is_dim: bool  # an Extent or a Flag
    is_cuda: bool
    may_be_float: bool
    variable: int  # its TypeVar, or -1

    @classmethod
    def of(cls, fields: tuple[Any, ...]) -> "Node":
        index, kind, name, items, *rest = fields
        return cls(index, kind, name, [cls.of(item) for item in items], *rest)

    @property
    def axis_order(self) -> list[int] | None:
        return self.values if self.kind == "array" and self.values else None


@dataclass
class Operand:
    """An input or an output of an operator: a value, or a list of them."""

    name: str
    path: str
    node: Node
    container: Node | None  # of a list
    optional: bool
    default: Any  # None if it has none
    part: int  # the index of the node whose value it is, or whose values it lists

    @classmethod
    def of(cls, fields: tuple[Any, ...]) -> "Operand":
        name, path, node, container, *rest = fields
        return cls(name, path, Node.of(node), container and Node.of(container), *rest)


class Operator:
    """A function whose records are spread out, as a framework needs it."""

    def __init__(self, name: str, described: tuple[Any, ...]) -> None:
        self.name = name
        # `counts` says how many operands each node has become, by its index.
        self.native, inputs, outputs, self.reflection, self.counts, self.is_capturable = described
        self.inputs = [Operand.of(each) for each in inputs]
        self.outputs = [Operand.of(each) for each in outputs]
        self.writes = any(each.node.writable for each in self.inputs)


def tree_of(function: object) -> tuple[Node, Node] | None:
    """The arguments and the results; None for a function without reflection."""
    fields = _core.signature_tree(function)
    return fields and (Node.of(fields[0]), Node.of(fields[1]))


def functions_in(module: object) -> dict[str, Any]:
    """Each extension has a type `tabi.Function` of its own, so they are known by that name."""
    return {
        name: value
        for name, value in vars(module).items()
        if (type(value).__module__, type(value).__name__) == ("tabi", "Function")
    }
