"""One operator as the gradient of another. Their parameters are matched by name."""

import functools
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NoReturn

import torch

from .dispatch import Bound
from .fake import SYMBOLS, name_of
from .shapes import Spec, dim_names, named_dims
from .signature import Operand, Operator


def _form(operand: Operand, kind: str | None = None) -> str:
    return ("list of " if operand.container else "") + (kind or operand.node.kind)


def _may_be_absent(operand: Operand) -> bool:
    return operand.optional or operand.node.optional


class Gradient:
    """Where each input of a gradient comes from, and where each output goes.

    Making one raises ValueError unless `backward` can be the gradient of `forward`. `numbers` are
    the outputs that its schema has as numbers.
    """

    def __init__(self, forward: Operator, backward: Operator, numbers: Container[int] = ()) -> None:
        def refuse(cause: str) -> NoReturn:
            raise ValueError(f"gradients: {backward.name}, for {forward.name}: {cause}")

        def match(operand: Operand, offers: list[tuple[str, Any, str]], hint: str = "") -> Any:
            found = [each for each in offers if each[0] == operand.name]
            if len(found) != 1:
                names = list(dict.fromkeys(name for name, *_ in offers))
                got = f"{operand.name!r}, which names two things" if found else repr(operand.name)
                refuse(f"{operand.path}: expected one of the names {names}{hint}, got {got}")
            _, place, form = found[0]
            if _form(operand) != form:
                refuse(f"{operand.path}: expected {form}, got {_form(operand)}")
            return place

        if forward.writes or backward.writes:
            refuse("neither may have a Writable array")
        # A place is a kind, and an index or the name of a dim.
        inputs, outputs = list(enumerate(forward.inputs)), list(enumerate(forward.outputs))
        given = [
            (f"grad_{x.name}", ("gradient", i), _form(x, "array"))
            for i, x in outputs
            if x.node.may_be_float and i not in numbers
        ]
        differentiable = {i for _, (_, i), _ in given}
        given += [(x.name, ("input", i), _form(x)) for i, x in inputs]
        given += [
            (x.name, ("output", i), _form(x, None if i in numbers else "array")) for i, x in outputs
        ]
        taken = {name for name, *_ in given}
        dims = [(name, ("dim", name), "int") for name in dim_names(forward) if name not in taken]
        self.sources = [match(x, given + dims) for x in backward.inputs]
        self.passed = {i for kind, i in self.sources if kind == "gradient"}
        self.dropped = differentiable - self.passed
        for operand, (kind, i) in zip(backward.inputs, self.sources, strict=True):
            if (
                kind == "input"
                and _may_be_absent(forward.inputs[i])
                and not _may_be_absent(operand)
            ):
                refuse(f"{operand.path}: expected an Optional, as {forward.name} has")
        if not self.passed:
            refuse(f"expected the gradient of an output, such as grad_{forward.outputs[0].name}")
        wanted = [
            (f"grad_{x.name}", i, _form(x))
            for i, x in inputs
            if x.node.kind == "array" and x.node.may_be_float
        ]
        hint = ', as in Named<"grad_x", Out<...>>'
        self.targets = [match(x, wanted, hint) for x in backward.outputs]


def _lengths(values: Sequence[Any]) -> list[int | None]:
    return [len(each) if isinstance(each, list) else None for each in values]


def _spread(values: Sequence[Any]) -> list[Any]:
    return [x for each in values for x in (each if isinstance(each, list) else [each])]


def _gathered(items: Iterable[Any], lengths: list[int | None]) -> list[Any]:
    """Undoes `_spread`."""
    rest = iter(items)
    return [next(rest) if n is None else [next(rest) for _ in range(n)] for n in lengths]


def _mapped(function: Callable[..., Any], *values: Any) -> Any:
    """Of one value, or of each item of a list."""
    return list(map(function, *values)) if isinstance(values[0], list) else function(*values)


def _spec(x: Any) -> Any:
    return Spec(name_of(x.dtype), x.shape) if isinstance(x, torch.Tensor) else x


def _zeros_like(x: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Makes them later, and does not keep `x`."""
    return functools.partial(torch.zeros, x.shape, dtype=x.dtype, device=x.device)


def _laid_out(operand: Operand, given: Any) -> Any:
    """Autograd gives a gradient any strides, and the kernel may not convert it."""

    def dense(x: Any) -> Any:
        order = operand.node.axis_order or list(range(x.ndim))
        return x.permute(order).contiguous().permute([order.index(i) for i in range(len(order))])

    return _mapped(dense, given)


def _require_zero(gradient: Any, message: str) -> None:
    """A compiler passes zeros for an unused output. Zeros that are being varied are no such."""
    if gradient is None:
        return
    is_real = type(gradient) is torch.Tensor and not gradient.is_meta
    if gradient.requires_grad or (is_real and gradient.any()):
        raise RuntimeError(message)
    if not is_real:
        torch._assert_async((gradient == 0).all(), message)


def recorder(op: Bound, derivative: Bound) -> Callable[..., Any]:
    """Gives `record(call, inputs)`, which makes the call and has autograd record it."""
    function, name = op.function, derivative.function.name
    plan = Gradient(function, derivative.function, op.numbers)
    kept_sources = [each for each in plan.sources if each[0] != "gradient"]
    has_dims = any(kind == "dim" for kind, _ in kept_sources)
    # Autograd sees no tensor inside a list, so any lists are spread out for it.
    has_lists = any(each.container for each in function.inputs + function.outputs)

    def dims_of(operands: list[Any]) -> dict[str, Any]:
        dims = named_dims(function, [_mapped(_spec, x) for x in operands], SYMBOLS)
        if missing := [x for kind, x in kept_sources if kind == "dim" and dims[x] is None]:
            raise RuntimeError(f"{name} takes the dim {missing[0]}, which this call does not fix")
        return dims

    def forward(ctx: Any, call: tuple[Any, list[Any], list[Any]], *_: Any) -> Any:
        run, inputs, lengths = call
        result = run()
        outputs = list(result) if len(function.outputs) > 1 else [result]
        known: dict[str, Any] = {"input": inputs, "output": outputs}
        if has_dims:
            known["dim"] = dims_of(inputs + outputs)
        kept = [known[kind][i] for kind, i in kept_sources]
        if has_lists:
            ctx.lengths = [_lengths(each) for each in (inputs, outputs, kept)]
            lengths += ctx.lengths[1]
            kept, result = _spread(kept), tuple(_spread(outputs))
        ctx.save_for_backward(*[x if isinstance(x, torch.Tensor) else None for x in kept])
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in kept]
        if plan.dropped:
            ctx.set_materialize_grads(False)
            ctx.likes = {i: _mapped(_zeros_like, outputs[i]) for i in plan.passed}
        return result

    def backward(ctx: Any, *items: Any) -> tuple[Any, ...]:
        kept = [b if a is None else a for a, b in zip(ctx.saved_tensors, ctx.others, strict=True)]
        parts = [list(ctx.needs_input_grad[1:]), list(items), kept]
        needs, given, kept = map(_gathered, parts, ctx.lengths) if has_lists else parts
        for i in plan.dropped:
            words = f"{name} takes no grad_{function.outputs[i].name}, and the loss depends on it"
            for each in _spread([given[i]]):
                _require_zero(each, words)
        for i in plan.passed if plan.dropped else ():
            given[i] = _mapped(lambda x, zeros: zeros() if x is None else x, given[i], ctx.likes[i])
        rest = iter(kept)
        values = [
            _laid_out(operand, given[i]) if kind == "gradient" else next(rest)
            for operand, (kind, i) in zip(derivative.function.inputs, plan.sources, strict=True)
        ]
        found = derivative.call(derivative.overload, values)
        by_input = dict(zip(plan.targets, found if len(plan.targets) > 1 else [found], strict=True))
        results: list[Any] = [None]
        for i, needed in enumerate(needs):
            wanted = _spread([needed])
            if any(wanted) and i not in by_input:
                raise RuntimeError(f"{name} gives no grad_{function.inputs[i].name}")
            own = _spread([by_input[i]]) if any(wanted) else wanted
            results += [x if wants else None for x, wants in zip(own, wanted, strict=True)]
        return tuple(results)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    recorded: Any = type(op.name.replace("::", "_"), (torch.autograd.Function,), methods)

    def record(call: Callable[[], Any], inputs: list[Any]) -> Any:
        lengths: list[int | None] = []
        if not has_lists:
            return recorded.apply((call, inputs, lengths), *inputs)
        outputs = _gathered(recorded.apply((call, inputs, lengths), *_spread(inputs)), lengths)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    return record
