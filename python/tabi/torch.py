"""A plugin's functions as PyTorch operators."""

import ctypes
import functools
import hashlib
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from . import _core, _torch_autograd, _torch_schema
from ._shapes import CPU, CUDA, Spec, Symbols, flattened, infer
from ._signature import Operand, Operator, functions_in

__all__ = ["register"]

_libraries: list[torch.library.Library] = []  # an operator lasts as long as its library
_contracts: list[str] = []  # all that a compiler may have assumed of each


def register(kernels: object, namespace: str, *, gradients: Mapping[str, str] | None = None) -> Any:
    """Defines `torch.ops.<namespace>.<name>` for each function, and gives that namespace.

    `kernels` is from `tabi.load`, or a `TABI_PYTHON_MODULE`. A function that PyTorch cannot express
    is left out, with a warning that says why. So is one whose name is taken, as on a second call.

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

    def leave_out(reason: object) -> None:
        warnings.warn(f"not registered: {reason}", stacklevel=3)

    taken = {name for name in functions if hasattr(getattr(torch.ops, namespace), name)}
    ops: dict[str, tuple[Operator, _torch_schema.Schema]] = {}
    for name, function in functions.items():
        try:
            if name in taken:
                raise NotImplementedError(f"{name}: torch.ops.{namespace}.{name} exists already")
            op = Operator(name, _core.torch_operator(function))
            ops[name] = op, _torch_schema.schema_of(op)
        except NotImplementedError as refusal:
            leave_out(refusal)

    gradients = {name: other for name, other in (gradients or {}).items() if name not in taken}
    for pair in gradients.items():
        if missing := [name for name in pair if name not in ops]:
            raise ValueError(f"gradients: expected one of {list(ops)}, got {missing[0]!r}")
        _torch_autograd.check_gradient(*(ops[name][0] for name in pair))

    library = torch.library.Library(namespace, "FRAGMENT")
    _libraries.append(library)
    defined: dict[str, Operator] = {}
    indices = {}
    for name, (op, schema) in ops.items():
        try:
            indices[name] = _core.torch_implement(op.native, namespace, name, schema.optional)
        except NotImplementedError as refusal:
            leave_out(refusal)
            continue
        unsafe = [] if op.is_capturable else [torch.Tag.cudagraph_unsafe]
        library.define(schema.text, tags=[torch.Tag.pt2_compliant_tag, *unsafe])
        torch.library.register_fake(f"{namespace}::{name}", _fake_kernel(op), lib=library)
        defined[name] = op
    for name, op in defined.items():
        gradient = defined.get(gradients.get(name, ""))
        _torch_autograd.define(library, op, indices[name], gradient)
        _contracts.append(
            repr((namespace, name, op.reflection, op.is_capturable, gradient and gradient.name))
        )
    _digest.cache_clear()
    _extend_cache_key()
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
    _core.torch_start(
        _address_of, torch.empty(0), list(dtypes), torch.backends.cuda.is_built(), torch.version.hip
    )


@functools.cache
def _digest() -> str:
    return hashlib.sha256(repr((_core.__version__, sorted(_contracts))).encode()).hexdigest()


def _extend_cache_key() -> None:
    """Inductor's caches know an operator only by its name, but their keys include this setting.

    Each thread has its own, and Inductor is slow to import, so each fake kernel calls this too.
    """
    config: Any = sys.modules.get("torch._inductor.config")
    if config and config.unsafe_marked_cacheable_functions.get("tabi") != _digest():
        config.unsafe_marked_cacheable_functions = {
            **config.unsafe_marked_cacheable_functions,
            "tabi": _digest(),
        }


def _is_surely(condition: Any) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # slow to import

    return bool(statically_known_true(condition))


_SYMBOLS = Symbols(
    is_symbol=lambda size: isinstance(size, torch.SymInt),
    hint=lambda size: size.node.hint,
    minimum=torch.sym_min,
    maximum=torch.sym_max,
    is_surely=_is_surely,
    require=lambda condition, message: torch._check(condition, lambda: message),
)

_GPU = 10 if torch.version.hip else CUDA[0]  # DLPack's number for what PyTorch calls "cuda"
_OTHER_DEVICE = 12  # kDLExtDev


def _fake_kernel(op: Operator) -> Any:
    def fake(*args: Any) -> Any:
        _extend_cache_key()
        devices = {CPU: torch.device("cpu")}  # by DLPack's numbers

        def describe(operand: Operand, value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [describe(operand, item) for item in value]
            if not isinstance(value, torch.Tensor):
                return _name_of(value) if isinstance(value, torch.dtype) else value
            if value.is_meta:  # which stands for whatever device the kernel wants
                device = CUDA if operand.node.is_cuda else CPU
            elif value.is_cuda:
                device = _GPU, value.device.index or 0
            else:
                known = (numbers for numbers, each in devices.items() if each == value.device)
                device = next(known, (_OTHER_DEVICE, len(devices) - 1))
            devices.setdefault(device, value.device)
            return Spec(_name_of(value.dtype), value.shape, value.stride(), device)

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
            # With no input on a GPU, an output that must be there is on the current one.
            is_placed = not operand.node.is_cuda or any(x != CPU for x in devices)
            place = "meta" if is_meta else None if is_placed else "cuda"
            tensors = [_empty(x, operand, place or devices[x.device]) for x in specs]
            results.append(tensors if operand.container else tensors[0])
        return results[0] if len(results) == 1 else tuple(results) or None

    return fake


def _empty(spec: Spec, operand: Operand, device: torch.device | str) -> torch.Tensor:
    shape = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in spec.shape]
    dtype = getattr(torch, spec.dtype)
    if order := operand.node.axis_order:
        return torch.empty_permuted(shape, order, dtype=dtype, device=device)
    return torch.empty(shape, dtype=dtype, device=device)
