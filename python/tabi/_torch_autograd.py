"""What autograd does at an operator: call its gradient, or raise."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _core
from ._shapes import flattened
from ._signature import Operand, Operator
from ._torch_dispatch import Kernel, is_unseen, overload_of, screen_inputs, wrap_kernel
from ._torch_schema import with_defaults


def define(
    library: torch.library.Library, op: Operator, index: int, gradient: Operator | None
) -> None:
    """Registers the kernels that lie between the caller and the operator's own.

    A later `torch.library.register_autograd` takes the place of the one at the key `Autograd`.
    """
    overload = overload_of(library, op)
    _names[index] = overload.name()
    kernel = _with_gradient(library, op, gradient) if gradient else _without_gradient(overload, op)
    is_native = not any(map(is_unseen, op.inputs))
    in_grad_mode = None
    if is_native and gradient:
        # A kernel must be registered to be called. tabi refuses all tensors that have this key.
        library.impl(op.name, kernel, "AutogradOther", with_keyset=True)
        in_grad_mode = torch.library.get_kernel(overload, "AutogradOther")
    if not (is_native and _core.torch_forbid_gradient(index, library.ns, op.name, in_grad_mode)):
        library.impl(op.name, kernel, "Autograd", with_keyset=True)
        screen_inputs(library, op, every_call=op.writes or not is_native)
    elif op.writes:
        screen_inputs(library, op, every_call=False)

        # libtorch's kernel passes over the inputs that are written. The operator's own sees to
        # those, but gets only plain tensors. These keys unwrap a tensor, or keep it from there.
        def marking(former: Kernel, keys: Any, *args: Any) -> Any:
            result = former(keys, *args)
            _mark(overload, op, args)
            return result

        for key in "FuncTorchDynamicLayerBackMode", "Python", "AutogradMeta":
            wrap_kernel(library, op, key, marking)


def _tensors_in(args: Sequence[Any]) -> list[torch.Tensor]:
    return [x for x in flattened(args) if isinstance(x, torch.Tensor)]


def _is_recorded(overload: Any, args: Sequence[Any]) -> bool:
    """Raises for a tangent, which PyTorch would take for zero."""
    tensors = _tensors_in(args)
    if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        raise NotImplementedError(f"forward AD with {overload.name()} is not implemented")
    return torch.is_grad_enabled() and any(x.requires_grad for x in tensors)


def _below_autograd(overload: Any, keys: Any, args: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return overload.redispatch(keys & torch._C._after_autograd_keyset, *args)


def _lengths(values: Sequence[Any]) -> list[int | None]:
    return [len(each) if isinstance(each, list) else None for each in values]


def _spread(values: Sequence[Any]) -> list[Any]:
    return [x for each in values for x in (each if isinstance(each, list) else [each])]


def _gathered(items: Iterable[Any], lengths: list[int | None]) -> list[Any]:
    """Undoes `_spread`."""
    rest = iter(items)
    return [next(rest) if n is None else [next(rest) for _ in range(n)] for n in lengths]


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
    if op.writes or gradient.writes:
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


def _with_gradient(library: torch.library.Library, op: Operator, gradient: Operator) -> Kernel:
    overload, derivative = overload_of(library, op), overload_of(library, gradient)
    floats = [i for i, each in enumerate(op.outputs) if each.node.may_be_float]
    arrays = [i for i, each in enumerate(op.inputs) if _is_differentiable(each)]
    takes_outputs = len(gradient.inputs) > len(floats) + len(op.inputs)

    # Autograd sees no tensor inside a list, so the lists are spread out for it.
    def forward(ctx: Any, call: Callable[[], list[Any]], inputs: list[Any], *_: Any) -> Any:
        outputs = call()
        kept = inputs + outputs * takes_outputs
        ctx.inputs, ctx.outputs, ctx.kept = map(_lengths, (inputs, outputs, kept))
        ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in _spread(kept)))
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in _spread(kept)]
        return tuple(_spread(outputs))

    def backward(ctx: Any, *items: Any) -> tuple[Any, ...]:
        given = _gathered(items, ctx.outputs)
        kept = [b if a is None else a for a, b in zip(ctx.saved_tensors, ctx.others, strict=True)]
        dense = map(_laid_out, [given[i] for i in floats], gradient.inputs)
        found = derivative(*dense, *_gathered(kept, ctx.kept))
        by_input = dict(zip(arrays, found if len(gradient.outputs) > 1 else [found], strict=False))
        results: list[Any] = [None, None]
        for i, needed in enumerate(_gathered(ctx.needs_input_grad[2:], ctx.inputs)):
            wanted = _spread([needed])
            if any(wanted) and i not in by_input:
                raise RuntimeError(f"{gradient.name} gives no gradient for {op.inputs[i].path}")
            own = _spread([by_input[i]]) if any(wanted) else wanted
            results += [x if wants else None for x, wants in zip(own, wanted, strict=True)]
        return tuple(results)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    recorded: Any = type(f"{library.ns}_{op.name}", (torch.autograd.Function,), methods)

    def kernel(keys: Any, *args: Any) -> Any:
        if not _is_recorded(overload, args):
            return _below_autograd(overload, keys, args)
        lengths: list[int | None] = []

        def call() -> list[Any]:
            result = _below_autograd(overload, keys, args)
            outputs = list(result) if len(op.outputs) > 1 else [result]
            lengths.extend(_lengths(outputs))
            return outputs

        inputs = with_defaults(op, args)
        outputs = _gathered(recorded.apply(call, inputs, *_spread(inputs)), lengths)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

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


def _mark(overload: Any, op: Operator, args: Sequence[Any], outputs: Sequence[Any] = ()) -> None:
    """Tells autograd what a call has written."""
    written = _tensors_in(
        [x for each, x in zip(op.inputs, args, strict=False) if each.node.writable]
    )
    tensors = _tensors_in(args)
    torch.autograd.graph.increment_version(written)
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        for each in [*written, *flattened(outputs)]:
            _forbid(each, tensors, overload.name())


def _without_gradient(overload: Any, op: Operator) -> Kernel:
    def kernel(keys: Any, *args: Any) -> Any:
        is_recorded = _is_recorded(overload, args)
        result = _below_autograd(overload, keys, args)
        if is_recorded or op.writes:
            _mark(overload, op, args, result if isinstance(result, tuple) else [result])
        return result

    return kernel


# An operator's kernel, which is in C++, calls this for each tensor that it writes.
_names: dict[int, str] = {}
_library = torch.library.Library("tabi", "FRAGMENT")
_library.define("_forbid_gradient(Tensor written, Tensor[] inputs, int index) -> ()")
_library.impl(
    "_forbid_gradient",
    lambda written, inputs, index: _forbid(written, inputs, _names[index]),
    "CompositeExplicitAutograd",
)
