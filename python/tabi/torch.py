"""A plugin's functions as PyTorch operators."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch

from . import _core
from ._operators import library
from ._operators.signature import Operator
from ._signature import functions_in

__all__ = ["implement", "register"]


def register(kernels: object, namespace: str, *, gradients: Mapping[str, str] | None = None) -> Any:
    """Defines `torch.ops.<namespace>.<name>` for each function, and gives that namespace.

    `kernels` is from `tabi.load`, or a `TABI_PYTHON_MODULE`. A function that PyTorch cannot express
    is left out, with a warning that says why. So is one whose name is taken, as on a second call.

    `gradients` maps the name of a function to that of its gradient. A parameter of that is named
    `grad_NAME` for the gradient of an output, or as an input, an output or a dim of the function.
    Its results are named `grad_NAME` for the inputs that get one.
    """
    functions = functions_in(kernels) if hasattr(kernels, "__dict__") else {}
    if not functions:
        raise TypeError(f"kernels: expected a module with tabi's functions, got {kernels!r}")
    _core.check_torch_namespace(namespace)

    def leave_out(reason: object) -> None:
        warnings.warn(f"not registered: {reason}", stacklevel=3)

    taken = {name for name in functions if hasattr(getattr(torch.ops, namespace), name)}
    ops: dict[str, Operator] = {}
    for name, function in functions.items():
        try:
            if name in taken:
                raise NotImplementedError(f"{name}: torch.ops.{namespace}.{name} exists already")
            op = _operator(function)
            op.ask("schema", name)
            ops[name] = op
        except NotImplementedError as refusal:
            leave_out(refusal)

    gradients = {name: other for name, other in (gradients or {}).items() if name not in taken}
    library.check_gradients(ops, gradients)
    for name, op in list(ops.items()):
        try:
            op.ask("define", namespace, name)
        except RuntimeError as refusal:
            leave_out(refusal)
            del ops[name]
    return library.complete(namespace, ops, gradients)


def implement(operator: str, kernel: object, *, gradient: str | None = None) -> None:
    """Gives an operator that exists, such as "torchvision::nms", its kernel and its fake kernel.

    The kernel serves the devices that its signature takes. A schema that does not agree with the
    signature raises ValueError. `gradient` names another operator that has one of tabi's kernels,
    whose parameters are matched as for `register`.
    """
    library.implement(operator, _operator(kernel), gradient)


def _operator(function: object) -> Operator:
    return Operator(_core.ask_torch, _core.torch_operator(function))
