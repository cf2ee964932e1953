"""What autograd does at an operator: call its gradient, or raise."""

from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from ._shapes import flattened
from ._signature import Operand, Operator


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
        values, ctx.structure = tree_flatten([*inputs, *(outputs if takes_outputs else [])])
        ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in values))
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in values]

    def backward(ctx: Any, *given: Any) -> tuple[Any, ...]:
        values = [b if a is None else a for a, b in zip(ctx.saved_tensors, ctx.others, strict=True)]
        saved = tree_unflatten(values, ctx.structure)
        dense = tree_map_only(torch.Tensor, torch.Tensor.contiguous, [given[i] for i in floats])
        found = getattr(getattr(torch.ops, library.ns), gradient.name)(*dense, *saved)
        by_input = dict(zip(arrays, found if len(gradient.outputs) > 1 else [found], strict=False))
        results = []
        for i, needed in enumerate(ctx.needs_input_grad):
            if i not in by_input and any(flattened([needed])):
                raise RuntimeError(f"{gradient.name} gives no gradient for {op.inputs[i].path}")
            none = [None] * len(needed) if isinstance(needed, list) else None
            results.append(by_input[i] if any(flattened([needed])) else none)
        return tuple(results)

    torch.library.register_autograd(
        f"{library.ns}::{op.name}", backward, setup_context=save, lib=library
    )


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
        sources = [x for x in inputs if x.requires_grad and x is not written]
        _NoGradient.apply(written, name, *sources)


# An operator's kernel, which is in C++, calls this for each tensor that it writes.
_library = torch.library.Library("tabi", "FRAGMENT")
_library.define("_forbid_gradient(Tensor written, Tensor[] inputs, str name) -> ()")
_library.impl("_forbid_gradient", _forbid, "CompositeExplicitAutograd")


def forbid_gradient(library: torch.library.Library, op: Operator, *, has_fallback: bool) -> None:
    """libtorch's fallback does this for the outputs, but passes over the inputs that are written.

    In an eager call the operator's kernel sees to those. A tracer never runs that kernel.
    """
    overload = getattr(getattr(torch.ops, library.ns), op.name).default
    places = [i for i, each in enumerate(op.inputs) if each.node.writable]

    def kernel(*args: Any) -> Any:
        tensors = [x for x in flattened(args) if isinstance(x, torch.Tensor)]
        is_recorded = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        for written in flattened([args[i] for i in places if i < len(args)]):
            torch.autograd.graph.increment_version(written)
            if is_recorded:
                _forbid(written, tensors, overload.name())
        with torch._C._AutoDispatchBelowAutograd():
            result = overload(*args)
        for output in flattened(result if isinstance(result, tuple) else [result]):
            if is_recorded:
                _forbid(output, tensors, overload.name())
        return result

    if not has_fallback:
        library.impl(op.name, kernel, "Autograd")
    elif places:
        overload.py_impl(torch._C.DispatchKey.Autograd)(kernel)
