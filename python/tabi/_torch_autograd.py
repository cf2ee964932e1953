"""What autograd does at an operator: call its gradient, or raise."""

from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from ._shapes import flattened
from ._signature import Operand, Operator
from ._torch_schema import with_defaults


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


class _NoGradient(torch.autograd.Function):
    """Makes a tensor that an operator writes depend on its inputs, by an edge that raises."""

    @staticmethod
    def forward(ctx: Any, written: torch.Tensor, name: str, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.operator = name
        ctx.mark_dirty(written)
        return written

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        raise RuntimeError(f"derivative for {ctx.operator} is not implemented")


def forbid_gradient(library: torch.library.Library, op: Operator) -> None:
    """PyTorch's own fallback does this too, but passes over the inputs that are written."""
    overload = getattr(getattr(torch.ops, library.ns), op.name).default
    places = [i for i, each in enumerate(op.inputs) if each.node.writable]

    def mark(tensors: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
        for x in tensors:
            if x.is_floating_point() or x.is_complex():
                others = (source for source in sources if source is not x)
                _NoGradient.apply(x, overload.name(), *others)  # type: ignore[no-untyped-call]

    def run(keys: Any, args: tuple[Any, ...]) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *args)

    def kernel(keys: Any, *args: Any) -> Any:
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*args)):
            return run(keys, args)
        inputs = with_defaults(op, args)
        sources = [x for x in flattened(inputs) if getattr(x, "requires_grad", False)]
        mark(list(flattened([inputs[i] for i in places])), sources)
        result = run(keys, args)
        mark(list(flattened(result if isinstance(result, tuple) else [result])), sources)
        return result

    library.impl(op.name, kernel, "Autograd", with_keyset=True)  # type: ignore[no-untyped-call]
