"""A plugin's functions as PyTorch operators."""

import ctypes
import functools
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from . import _core, _torch_autograd, _torch_schema
from ._shapes import Spec, Symbols, flattened, infer
from ._signature import Operand, Operator, functions_in

__all__ = ["register"]

_libraries: list[torch.library.Library] = []  # an operator lasts as long as its library


def register(kernels: object, namespace: str, *, gradients: Mapping[str, str] | None = None) -> Any:
    """Defines `torch.ops.<namespace>.<name>` for each function, and gives that namespace.

    `kernels` is from `tabi.load`, or a `TABI_PYTHON_MODULE`. A function that PyTorch cannot express
    is left out, with a warning that says why.

    `gradients` maps the name of a function to that of its gradient. That takes the gradient of each
    floating-point output, then the function's inputs, and then its outputs if it wants them. It
    gives the gradients of the floating-point arrays among the inputs, in their order.
    """
    functions = functions_in(kernels) if hasattr(kernels, "__dict__") else {}
    if not functions:
        raise TypeError(f"kernels: expected a module with tabi's functions, got {kernels!r}")
    if not _torch_schema.is_name(namespace) or namespace in ("aten", "prim", "prims"):
        raise ValueError(f"namespace: expected an identifier of your own, got {namespace!r}")
    _start()

    ops: dict[str, tuple[Operator, _torch_schema.Schema]] = {}
    for name, function in functions.items():
        try:
            op = Operator(name, _core.torch_operator(function))
            if hasattr(getattr(torch.ops, namespace), name):
                raise NotImplementedError(f"{name}: torch.ops.{namespace}.{name} exists already")
            ops[name] = op, _torch_schema.schema_of(op)
        except NotImplementedError as refusal:
            warnings.warn(f"not registered: {refusal}", stacklevel=2)

    gradients = gradients or {}
    for pair in gradients.items():
        if missing := [name for name in pair if name not in ops]:
            raise ValueError(f"gradients: expected one of {list(ops)}, got {missing[0]!r}")
        _torch_autograd.check_gradient(*(ops[name][0] for name in pair))

    library = torch.library.Library(namespace, "FRAGMENT")
    _libraries.append(library)
    for name, (op, schema) in ops.items():
        library.define(schema.text, tags=[torch.Tag.pt2_compliant_tag])
        _core.torch_implement(op.native, namespace, name, schema.optional)
        torch.library.register_fake(f"{namespace}::{name}", _fake_kernel(op), lib=library)
        if name in gradients:
            _torch_autograd.attach_gradient(library, op, ops[gradients[name]][0])
        else:
            has_fallback = _core.torch_forbid_gradient(_address_of, namespace, name)
            _torch_autograd.forbid_gradient(library, op, has_fallback=has_fallback)
    return getattr(torch.ops, namespace)


@functools.cache
def _libtorch() -> ctypes.CDLL:
    # Elsewhere a library's handle also finds the symbols of those that it needs.
    windows = Path(torch.__file__).with_name("lib") / "torch_cpu.dll"
    return ctypes.CDLL(str(windows) if sys.platform == "win32" else torch._C.__file__)


def _address_of(name: str) -> int:
    return ctypes.cast(getattr(_libtorch(), name, None), ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@functools.cache
def _start() -> None:
    dtypes = {_name_of(each) for each in vars(torch).values() if isinstance(each, torch.dtype)}
    _core.torch_start(_address_of, torch.empty(0), list(dtypes))


_SYMBOLS = Symbols(
    is_symbol=lambda size: isinstance(size, torch.SymInt),
    hint=lambda size: size.node.hint,
    minimum=torch.sym_min,
    maximum=torch.sym_max,
    require=lambda condition, message: torch._check(condition, lambda: message),
)


def _fake_kernel(op: Operator) -> Any:
    def describe(operand: Operand, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [describe(operand, item) for item in value]
        if not isinstance(value, torch.Tensor):
            return _name_of(value) if isinstance(value, torch.dtype) else value
        gpu = (value.device.index or 0) if value.is_cuda else -1
        # A meta tensor stands for one on whatever device the kernel wants.
        if value.is_meta and operand.node.is_cuda:
            gpu = 0
        return Spec(_name_of(value.dtype), value.shape, value.stride(), gpu)

    def fake(*args: Any) -> Any:
        inputs = _torch_schema.with_defaults(op, args)
        try:
            outputs = infer(op, list(map(describe, op.inputs, inputs)), _SYMBOLS)
        except (TypeError, ValueError) as refusal:
            raise RuntimeError(*refusal.args) from None  # as the real kernel does
        is_meta = any(getattr(value, "is_meta", False) for value in flattened(inputs))
        for operand, value in zip(op.inputs, inputs, strict=True):
            if is_meta and operand.node.writable and not all(x.is_meta for x in flattened([value])):
                raise RuntimeError(f"{op.name}: {operand.path}: must be on meta, as another is")
        results: list[Any] = []
        for operand, specs in zip(op.outputs, outputs, strict=True):
            tensors = [_empty(spec, operand, is_meta) for spec in specs]
            results.append(tensors if operand.container else tensors[0])
        return results[0] if len(results) == 1 else tuple(results) or None

    return fake


def _empty(spec: Spec, operand: Operand, is_meta: bool) -> torch.Tensor:
    shape = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in spec.shape]
    device = "meta" if is_meta else "cpu" if spec.gpu < 0 else f"cuda:{spec.gpu}"
    dtype = getattr(torch, spec.dtype)
    if order := operand.node.axis_order:
        return torch.empty_permuted(shape, order, dtype=dtype, device=device)
    return torch.empty(shape, dtype=dtype, device=device)
