"""An operator in the language of PyTorch's schemas."""

import keyword
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._signature import Operand, Operator

_TYPES = {"array": "Tensor", "int": "SymInt", "dtype": "ScalarType"}
_MOST_INPUTS = 64


@dataclass
class Schema:
    text: str
    optional: list[bool]  # for each input


def is_name(text: object) -> bool:
    return isinstance(text, str) and text.isascii() and text.isidentifier()


def schema_of(op: Operator) -> Schema:
    """Raises NotImplementedError for a name that a schema cannot have."""
    for name in [op.name, *(each.name for each in op.inputs)]:
        if not is_name(name):
            raise NotImplementedError(
                f"{op.name}: PyTorch takes only ASCII identifiers as names, found {name!r}"
            )
    if keyword.iskeyword(op.name):
        raise NotImplementedError(f"{op.name}: PyTorch cannot compile a call of a Python keyword")
    if len(op.inputs) > _MOST_INPUTS:
        raise NotImplementedError(
            f"{op.name}: PyTorch takes at most {_MOST_INPUTS} inputs, found {len(op.inputs)}"
        )
    if op.writes and any(each.container for each in op.outputs):
        raise NotImplementedError(
            f"{op.name}: PyTorch cannot compile a call with a Writable array and a list of results"
        )
    names = [x.name + "_" * keyword.iskeyword(x.name) for x in op.inputs]
    if len(set(names)) != len(names):
        raise NotImplementedError(f"{op.name}: PyTorch needs distinct names, and would get {names}")
    parameters: list[str] = []
    optional: list[bool] = []
    may_have_default = True  # only if all the inputs after it have one
    for index, operand in reversed(list(enumerate(op.inputs))):
        default = _spelled_default(operand) if may_have_default else None
        may_have_default = default is not None
        optional.insert(0, operand.optional or default == "None")
        kind = _type_of(operand, index) + ("?" if optional[0] else "")
        parameters.insert(0, f"{kind} {names[index]}" + (f"={default}" if default else ""))
    results = ", ".join("Tensor[]" if each.container else "Tensor" for each in op.outputs)
    text = f"{op.name}({', '.join(parameters)}) -> ({results})"
    try:
        torch._C.parse_schema(text)
    except RuntimeError as error:
        raise NotImplementedError(f"{op.name}: PyTorch cannot read the schema {text}") from error
    return Schema(text, optional)


def with_defaults(op: Operator, args: Sequence[Any]) -> list[Any]:
    """A value for each input, from what PyTorch gives a kernel in Python."""
    return [
        args[i] if i < len(args) and (args[i] is not None or each.optional) else _default(each)
        for i, each in enumerate(op.inputs)
    ]


def _default(operand: Operand) -> Any:
    is_dtype = operand.node.kind == "dtype" and isinstance(operand.default, str)
    return getattr(torch, operand.default) if is_dtype else operand.default


def _type_of(operand: Operand, index: int) -> str:
    node, container = operand.node, operand.container
    # A OneOf picks the kernel's code path, so a compiler may as well fix it.
    text = "int" if node.kind == "int" and node.values else _TYPES.get(node.kind, node.kind)
    text += f"(a{index}!)" if node.writable else ""
    if container is None:
        return text
    size = len(container.items) if container.kind != "list_of" and node.kind == "int" else ""
    return f"{text}{'?' if node.optional else ''}[{size}]"


def _spelled_default(operand: Operand) -> str | None:
    """None stands for a default that a schema cannot spell, unless it is a value of its own."""
    if operand.default is None:
        return "None" if operand.optional else None
    spelled = _literal(operand.default) if operand.node.kind != "dtype" else None
    return spelled or (None if operand.optional else "None")


def _literal(value: Any) -> str | None:
    if isinstance(value, list):
        items = [None if isinstance(item, str) else _literal(item) for item in value]
        return None if None in items else f"[{', '.join(map(str, items))}]"
    if isinstance(value, str):
        return f'"{value}"' if re.fullmatch(r"[\w .,:/+-]*", value, re.ASCII) else None
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else None
    return repr(value) if value is not None and abs(value) < 2**63 else None
