"""What autograd does at an operator: call its gradient, or raise."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._pytree import tree_flatten, tree_unflatten

from ._shapes import flattened
from ._signature import Operand, Operator
from ._torch_schema import with_defaults


def _overload_of(library: torch.library.Library, op: Operator) -> Any:
    return getattr(getattr(torch.ops, library.ns), op.name).default


def _tensors_in(args: Sequence[Any]) -> list[torch.Tensor]:
    return [x for x in flattened(args) if isinstance(x, torch.Tensor)]


def _call_before(
    library: torch.library.Library, op: Operator, key: str, look: Callable[[Sequence[Any]], None]
) -> None:
    """Shows `look` the arguments of each call that reaches the dispatch key."""
    former = torch.library.get_kernel(_overload_of(library, op), key)

    def kernel(keys: Any, *args: Any) -> Any:
        look(args)
        return former.call_boxed(keys, *args)

    library.impl(op.name, kernel, key, with_keyset=True)


def _laid_out(value: Any, operand: Operand) -> Any:
    """Autograd gives a gradient any strides, and the kernel may not convert it."""
    if isinstance(value, list):
        return [_laid_out(x, operand) for x in value]
    order = operand.node.axis_order or list(range(value.ndim))
    return value.permute(order).contiguous().permute([order.index(i) for i in range(len(order))])


def _is_differentiable(operand: Operand) -> bool:
    return operand.node.kind == "array" and operand.node.may_be_float


def _forms(operands: list[Operand]) -> list[str]:
    return [f"list of {each.node.kind}" if each.container else each.node.kind for each in operands]


def _as_arrays(operands: list[Operand]) -> list[str]:
    return ["list of array" if each.container else "array" for each in operands]


def check_gradient(op: Operator, gradient: Operator) -> None:
    """Raises ValueError unless `gradient` has the inputs and outputs of one for `op`."""
    start = f"gradients: {gradient.name}, for {op.name}, must"
    if any(each.node.writable for each in [*op.inputs, *gradient.inputs]):
        raise ValueError(f"{start} be between two functions that have no Writable array")
    inputs = _as_arrays([each for each in op.outputs if each.node.may_be_float]) + _forms(op.inputs)
    if _forms(gradient.inputs) not in (inputs, inputs + _as_arrays(op.outputs)):
        raise ValueError(
            f"{start} take the gradients of the outputs and then the inputs, {inputs}, and may then"
            f" take the outputs; found {_forms(gradient.inputs)}"
        )
    outputs = _forms(list(filter(_is_differentiable, op.inputs)))
    if not gradient.outputs or _as_arrays(gradient.outputs) != outputs[: len(gradient.outputs)]:
        raise ValueError(
            f"{start} give the gradients of the inputs, {outputs}, or of the first of those; found"
            f" {_forms(gradient.outputs)}"
        )


def attach_gradient(library: torch.library.Library, op: Operator, gradient: Operator) -> None:
    floats = [i for i, each in enumerate(op.outputs) if each.node.may_be_float]
    arrays = [i for i, each in enumerate(op.inputs) if _is_differentiable(each)]
    takes_outputs = len(gradient.inputs) > len(floats) + len(op.inputs)

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = output if len(op.outputs) > 1 else [output]
        kept = with_defaults(op, inputs) + list(outputs if takes_outputs else [])
        values, ctx.structure = tree_flatten(kept)
        ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in values))
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in values]

    def backward(ctx: Any, *given: Any) -> tuple[Any, ...]:
        values = [b if a is None else a for a, b in zip(ctx.saved_tensors, ctx.others, strict=True)]
        saved = tree_unflatten(values, ctx.structure)
        dense = map(_laid_out, [given[i] for i in floats], gradient.inputs)
        found = _overload_of(library, gradient)(*dense, *saved)
        by_input = dict(zip(arrays, found if len(gradient.outputs) > 1 else [found], strict=False))
        results = []
        for i, needed in enumerate(ctx.needs_input_grad):
            if i not in by_input and any(flattened([needed])):
                raise RuntimeError(f"{gradient.name} gives no gradient for {op.inputs[i].path}")
            none = [None] * len(needed) if isinstance(needed, list) else None
            results.append(by_input[i] if any(flattened([needed])) else none)
        return tuple(results)

    # register_autograd would take the derivative for zero.
    def refuse_tangents(args: Sequence[Any]) -> None:
        if any(forward_ad.unpack_dual(x).tangent is not None for x in _tensors_in(args)):
            raise NotImplementedError(f"forward AD with {name} is not implemented")

    name = f"{library.ns}::{op.name}"
    torch.library.register_autograd(name, backward, setup_context=save, lib=library)
    for key in "AutogradCPU", "AutogradCUDA":
        _call_before(library, op, key, refuse_tangents)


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


# An operator's kernel, which is in C++, calls this for each tensor that it writes.
_library = torch.library.Library("tabi", "FRAGMENT")
_library.define("_forbid_gradient(Tensor written, Tensor[] inputs, str name) -> ()")
_library.impl("_forbid_gradient", _forbid, "CompositeExplicitAutograd")


def forbid_gradient(library: torch.library.Library, op: Operator, *, has_fallback: bool) -> None:
    """libtorch's fallback does this for the outputs, but passes over the inputs that are written.

    The operator's kernel sees to those, but gets only plain tensors. So they are also marked at
    each dispatch key that unwraps a tensor or keeps it from the kernel.
    """
    overload = _overload_of(library, op)
    places = [i for i, each in enumerate(op.inputs) if each.node.writable]

    def mark(args: Sequence[Any], outputs: Sequence[Any] = ()) -> None:
        written = list(flattened([args[i] for i in places if i < len(args)]))
        tensors = _tensors_in(args)
        torch.autograd.graph.increment_version(written)
        if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
            for each in [*written, *flattened(outputs)]:
                _forbid(each, tensors, overload.name())

    def kernel(*args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = overload(*args)
        mark(args, result if isinstance(result, tuple) else [result])
        return result

    if not has_fallback:
        library.impl(op.name, kernel, "Autograd")
    elif places:
        for key in "FuncTorchDynamicLayerBackMode", "Python", "AutogradMeta":
            _call_before(library, op, key, mark)
