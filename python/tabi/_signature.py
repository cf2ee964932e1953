"""The functions of a module, and their signatures."""

from typing import Any

from . import _core
from ._operators.signature import Node, decoded

__all__ = ["Node", "functions_in", "tree_of"]


def tree_of(function: object) -> tuple[Node, Node] | None:
    """The arguments and the results; None for a function without reflection."""
    if (text := _core.signature_tree(function)) is None:
        return None
    args, results = map(Node.of, decoded(text))
    return args, results


def functions_in(module: object) -> dict[str, Any]:
    """Each extension has a type `tabi.Function` of its own, so they are known by that name."""
    return {
        name: value
        for name, value in vars(module).items()
        if (type(value).__module__, type(value).__name__) == ("tabi", "Function")
    }
