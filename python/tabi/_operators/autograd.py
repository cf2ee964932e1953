"""What autograd does at an operator: call its gradient, or raise."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .dispatch import Bound, Kernel, is_unseen, screen_inputs
from .shapes import flattened

_kept: list[object] = []  # kernels that the C++ side calls


def define(op: Bound, record: Callable[..., Any] | None, *, is_first: bool = True) -> None:
    """Registers the kernels that lie between the caller and the operator's own.

    `record(call, values)` makes a call that has a gradient. A later `register_autograd` takes the
    place of the kernel at the key `Autograd`. Another library's stays, unless there is a gradient.
    """
    function = op.function
    _names[function.native, function.ask("attach", _forbidder(function.native))] = op.name
    kernel = _with_gradient(op, record) if record else _without_gradient(op)
    is_plain = not any(map(is_unseen, function.inputs))
    is_native = function.ask("has autograd")
    is_foreign = not is_native and op.has_kernel("Autograd")
    if is_native and (record or not is_plain):
        is_native = _replace_native(op, kernel, always=not is_plain)
    if not is_native and (record or not is_foreign):
        op.register("Autograd", kernel)
    for key in ("AutogradCPU", "AutogradCUDA") if record else ():  # which come before that
        if op.has_kernel(key):
            op.register(key, kernel)
    if not is_first:
        return
    screen_inputs(op, every_call=not is_plain or (function.writes and not is_native))
    if is_native and is_plain and function.writes:
        # libtorch's kernel passes over the inputs that are written. The operator's own sees to
        # those, but gets only plain tensors. These keys unwrap a tensor, or keep it from there.
        def marking(former: Kernel, keys: Any, values: list[Any]) -> Any:
            result = former(keys, values)
            _mark(op, values)
            return result

        for key in "FuncTorchDynamicLayerBackMode", "Python", "AutogradMeta":
            op.wrap(key, marking)


def _replace_native(op: Bound, kernel: Kernel, *, always: bool) -> bool:
    """Has `kernel` run in place of libtorch's where a call may be recorded. False if it cannot."""
    # A kernel must be registered to be called. tabi refuses all tensors that have this key.
    op.register("AutogradOther", kernel)
    _kept.append(boxed := torch.library.get_kernel(op.overload, "AutogradOther"))
    if type(type(boxed)).__name__ != "pybind11_type":
        return False
    # pybind11 keeps the address of the C++ object behind the Python object's head.
    address = ctypes.c_void_p.from_address(id(boxed) + object.__basicsize__).value
    return bool(op.function.ask("replace autograd", address, always))


def _tensors_in(values: Sequence[Any]) -> list[torch.Tensor]:
    return [x for x in flattened(values) if isinstance(x, torch.Tensor)]


def _is_recorded(op: Bound, values: Sequence[Any]) -> bool:
    """Raises for a tangent, which PyTorch would take for zero."""
    tensors = _tensors_in(values)
    has_duals = forward_ad._current_level >= 0
    if has_duals and any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        raise NotImplementedError(f"forward AD with {op.name} is not implemented")
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def _below_autograd(op: Bound, keys: Any, values: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & torch._C._after_autograd_keyset, values)


def _with_gradient(op: Bound, record: Callable[..., Any]) -> Kernel:
    def kernel(keys: Any, values: list[Any]) -> Any:
        if not _is_recorded(op, values):
            return _below_autograd(op, keys, values)
        return record(lambda: _below_autograd(op, keys, values), op.with_defaults(values))

    return kernel


def _without_gradient(op: Bound) -> Kernel:
    def kernel(keys: Any, values: list[Any]) -> Any:
        is_recorded = _is_recorded(op, values)
        result = _below_autograd(op, keys, values)
        if is_recorded or op.function.writes:
            _mark(op, values, result if isinstance(result, tuple) else [result])
        return result

    return kernel


class _NoGradient(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """Makes a tensor that an operator writes depend on its inputs, by an edge that raises."""

    @staticmethod
    def forward(ctx: Any, written: torch.Tensor, name: str, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.operator = name
        ctx.mark_dirty(written)
        return written

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError(f"derivative for {ctx.operator} is not implemented")


def _forbid(written: torch.Tensor, inputs: list[torch.Tensor], name: str) -> None:
    if written.is_floating_point() or written.is_complex():
        if torch._C._are_functorch_transforms_active():  # which take no _NoGradient
            raise RuntimeError(f"derivative for {name} is not implemented")
        sources = [x for x in inputs if x.requires_grad and x is not written]
        # The call is below autograd by now, which must be on to give a view its history.
        keys, exclude = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
        with exclude(keys.AutogradFunctionality, False), exclude(keys.ADInplaceOrView, False):
            _NoGradient.apply(written, name, *sources)


def _mark(op: Bound, values: Sequence[Any], outputs: Sequence[Any] = ()) -> None:
    """Tells autograd what a call has written."""
    written = _tensors_in(
        [x for each, x in zip(op.function.inputs, values, strict=True) if each.node.writable]
    )
    tensors = _tensors_in(values)
    torch.autograd.graph.increment_version(written)
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        for each in [*written, *_tensors_in(outputs)]:
            _forbid(each, tensors, op.name)


_names: dict[tuple[object, int], str] = {}  # of operators, by their library and their index there


@functools.cache
def _forbidder(native: object) -> str:
    """Defines the operator that a kernel in C++ calls for each tensor that it writes.

    Each library has its own, since their versions may differ.
    """
    name = f"_forbid_gradient_{id(native):x}"
    _kept.append(library := torch.library.Library("tabi", "FRAGMENT"))
    library.define(f"{name}(Tensor written, Tensor[] inputs, int index) -> ()")
    library.impl(
        name,
        lambda written, inputs, index: _forbid(written, inputs, _names[native, index]),
        "CompositeExplicitAutograd",
    )
    return f"tabi::{name}"
