"""A function's signature as a tree, and as the flat lists of an operator."""

import builtins
import ctypes
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

Native: TypeAlias = Callable[[bytes], bytes]
"""The C++ side, which answers questions in JSON."""


def decoded(text: bytes) -> Any:
    return json.loads(
        text.decode(errors="surrogateescape"), object_hook=lambda tagged: float(tagged["float"])
    )


def ask(native: Native, *question: Any) -> Any:
    exception, answer = decoded(native(json.dumps(question).encode()))
    if exception:
        raise getattr(builtins, exception)(answer)
    return answer


def native_in(plugin: Path) -> Native:
    entry = getattr(ctypes.CDLL(str(plugin.absolute())), "tabi_torch_library", None)
    if entry is None:
        raise ImportError(f"{plugin}: expected a plugin with TABI_TORCH_LIBRARY, found none in it")
    entry.argtypes, entry.restype = [ctypes.c_char_p], ctypes.c_char_p
    return functools.partial(entry)  # which can be hashed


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
    is_host: bool  # neither is so for AnyDevice
    may_be_float: bool
    variable: int  # its TypeVar, or -1

    @classmethod
    def of(cls, fields: list[Any]) -> "Node":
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
    def of(cls, fields: list[Any]) -> "Operand":
        name, path, node, container, *rest = fields
        return cls(name, path, Node.of(node), container and Node.of(container), *rest)


class Operator:
    """A function whose records are spread out, as a framework needs it."""

    def __init__(self, native: Native, *number: int) -> None:
        """`number` picks one of the operators, if `native` has several."""
        self.native, self.number = native, number
        self.name, inputs, outputs, *rest = self.ask("describe")
        # `counts` says how many operands each node has become, by its index.
        self.reflection, self.text, self.doc, self.counts, self.is_capturable = rest
        self.inputs = [Operand.of(each) for each in inputs]
        self.outputs = [Operand.of(each) for each in outputs]
        self.writes = any(each.node.writable for each in self.inputs)

    def ask(self, verb: str, *operands: Any) -> Any:
        return ask(self.native, *self.number, verb, *operands)
