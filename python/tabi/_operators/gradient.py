"""One operator as the gradient of another. Their parameters are matched by name."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import torch

from .dispatch import Bound
from .fake import SYMBOLS, name_of
from .shapes import Spec, dim_names, named_dims
from .signature import Operand, Operator


def _form(operand: Operand, kind: str | None = None) -> str:
    return ("list of " if operand.container else "") + (kind or operand.node.kind)


class Gradient:
    """Where each input of a gradient comes from, and where each output goes.

    Making one raises ValueError unless `backward` can be the gradient of `forward`.
    """

    def __init__(self, forward: Operator, backward: Operator) -> None:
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
            if x.node.may_be_float
        ]
        given += [(x.name, ("input", i), _form(x)) for i, x in inputs]
        given += [(x.name, ("output", i), _form(x, "array")) for i, x in outputs]
        taken = {name for name, *_ in given}
        dims = [(name, ("dim", name), "int") for name in dim_names(forward) if name not in taken]
        self.sources = [match(x, given + dims) for x in backward.inputs]
        self.passed = {i for kind, i in self.sources if kind == "gradient"}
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


def _laid_out(operand: Operand, given: Any, likes: Any) -> Any:
    """Autograd gives a gradient any strides, or None for zeros. The kernel may not convert it."""

    def dense(x: Any, like: Any) -> Any:
        x = torch.zeros(like[0], dtype=like[1], device=like[2]) if x is None else x
        order = operand.node.axis_order or list(range(x.ndim))
        return x.permute(order).contiguous().permute([order.index(i) for i in range(len(order))])

    return _mapped(dense, given, likes)


def _require_zero(gradient: Any, message: str) -> None:
    """A compiler passes zeros for an output that nothing has used."""
    if type(gradient) is not torch.Tensor or gradient.is_meta:
        torch._assert_async((gradient == 0).all(), message)
    elif gradient.any():
        raise RuntimeError(message)


def recorder(op: Bound, derivative: Bound) -> Callable[..., Any]:
    """Gives `record(call, inputs)`, which makes the call and has autograd record it."""
    function, name = op.function, derivative.function.name
    plan = Gradient(function, derivative.function)
    has_dims = any(kind == "dim" for kind, _ in plan.sources)

    # Autograd sees no tensor inside a list, so the lists are spread out for it.
    def forward(ctx: Any, call: Callable[[], list[Any]], inputs: list[Any], *_: Any) -> Any:
        outputs = call()
        known: dict[str, Any] = {"input": inputs, "output": outputs}
        if has_dims:
            known["dim"] = named_dims(
                function, [_mapped(_spec, x) for x in inputs + outputs], SYMBOLS
            )
        kept = [known[kind][i] if kind in known else None for kind, i in plan.sources]
        for (kind, dim), value in zip(plan.sources, kept, strict=True):
            if kind == "dim" and value is None:
                raise RuntimeError(f"{name} takes the dim {dim}, which this call does not fix")
        ctx.inputs, ctx.outputs, ctx.kept = map(_lengths, (inputs, outputs, kept))
        ctx.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in _spread(kept)))
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in _spread(kept)]
        ctx.likes = {
            i: _mapped(lambda x: (x.shape, x.dtype, x.device), outputs[i]) for i in plan.passed
        }
        ctx.set_materialize_grads(False)
        return tuple(_spread(outputs))

    def backward(ctx: Any, *items: Any) -> tuple[Any, ...]:
        given = _gathered(items, ctx.outputs)
        for i, output in enumerate(function.outputs):
            for each in _spread([given[i]]) if i not in plan.passed else ():
                if each is not None:
                    _require_zero(
                        each, f"{name} takes no grad_{output.name}, and the loss depends on it"
                    )
        kept = [b if a is None else a for a, b in zip(ctx.saved_tensors, ctx.others, strict=True)]
        values = [
            _laid_out(operand, given[i], ctx.likes[i]) if kind == "gradient" else value
            for operand, (kind, i), value in zip(
                derivative.function.inputs, plan.sources, _gathered(kept, ctx.kept), strict=True
            )
        ]
        found = derivative.call(derivative.overload, values)
        by_input = dict(zip(plan.targets, found if len(plan.targets) > 1 else [found], strict=True))
        results: list[Any] = [None, None]
        for i, needed in enumerate(_gathered(ctx.needs_input_grad[2:], ctx.inputs)):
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

        def as_list() -> list[Any]:
            result = call()
            outputs = list(result) if len(function.outputs) > 1 else [result]
            lengths.extend(_lengths(outputs))
            return outputs

        outputs = _gathered(recorded.apply(as_list, inputs, *_spread(inputs)), lengths)
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    return record
