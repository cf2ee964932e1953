"""What PyTorch's dispatcher leaves undone for an operator's inputs."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from ._signature import Operand, Operator

Kernel: TypeAlias = Callable[..., Any]
"""It takes the dispatch keys, and then the arguments."""

_Key = torch._C.DispatchKey


def overload_of(library: torch.library.Library, op: Operator) -> Any:
    return getattr(getattr(torch.ops, library.ns), op.name).default


def wrap_kernel(library: torch.library.Library, op: Operator, key: str, wrapper: Kernel) -> None:
    """Has `wrapper` run at the key, with the kernel that was there as its first argument."""
    former = torch.library.get_kernel(overload_of(library, op), key)
    library.impl(op.name, functools.partial(wrapper, former.call_boxed), key, with_keyset=True)


def is_unseen(operand: Operand) -> bool:
    """Whether it is a `Tensor[]?` or a `Tensor?[]`, which libtorch's own kernels pass over."""
    is_optional = operand.optional or operand.node.optional
    return operand.node.kind == "array" and operand.container is not None and is_optional


def screen_inputs(library: torch.library.Library, op: Operator, *, every_call: bool) -> None:
    """Resolves negated and conjugated views, and refuses a tensor that cannot be written.

    That is done only in the calls that PyTorch knows to have such a view, unless `every_call`.
    """
    overload = overload_of(library, op)

    def screened(operand: Operand, x: Any) -> Any:
        if isinstance(x, list):
            return [screened(operand, item) for item in x]
        if not isinstance(x, torch.Tensor):
            return x
        if not operand.node.writable:
            return x.resolve_conj().resolve_neg()
        start = f"{op.name}: {operand.path}: must be writable, found"
        if x.is_neg() or x.is_conj():
            raise RuntimeError(f"{start} a view that is negated or conjugated")
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError(f"{start} an inference tensor outside inference mode")
        return x

    def screen(key: Any, keys: Any, *args: Any) -> Any:
        later = keys & torch._C._dispatch_keyset_full_after(key)
        return overload.redispatch(later, *map(screened, op.inputs, args))

    # A `Tensor[]?` gives a call no dispatch keys, so without other tensors it skips autograd.
    def through_autograd(rest: Kernel, keys: Any, *args: Any) -> Any:
        if torch._C._dispatch_tls_is_dispatch_key_excluded(_Key.AutogradFunctionality):
            return rest(keys, *args)
        later = keys & torch._C._after_autograd_keyset
        return overload.redispatch(later.add(_Key.AutogradCPU), *args)

    for key in (_Key.Negative, _Key.Conjugate) if op.writes else ():
        library.impl(op.name, functools.partial(screen, key), key.name, with_keyset=True)
    if every_call:
        last = functools.partial(through_autograd, functools.partial(screen, _Key.BackendSelect))
        library.impl(op.name, last, "BackendSelect", with_keyset=True)
        for name in "FuncTorchDynamicLayerBackMode", "Python":  # which unwrap tensors
            wrap_kernel(library, op, name, through_autograd)
