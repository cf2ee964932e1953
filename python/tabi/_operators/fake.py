"""An operator's fake kernel, which gives the outputs' shapes while PyTorch traces."""

import functools
import hashlib
import sys
from collections.abc import Sequence
from typing import Any

import torch

from .dispatch import Bound
from .shapes import CPU, CUDA, Spec, Symbols, flattened, infer
from .signature import Operand

_contracts: list[str] = []  # all that a compiler may have assumed of each operator


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def note_contract(*facts: object) -> None:
    _contracts.append(repr(facts))
    _digest.cache_clear()
    _extend_cache_key()


@functools.cache
def _digest() -> str:
    return hashlib.sha256(repr(sorted(_contracts)).encode()).hexdigest()


def _extend_cache_key() -> None:
    """Inductor's caches know an operator only by its name, but their keys include this setting.

    Each thread has its own, and Inductor is slow to import, so each fake kernel calls this too.
    """
    config: Any = sys.modules.get("torch._inductor.config")
    if config and config.unsafe_marked_cacheable_functions.get(__name__) != _digest():
        config.unsafe_marked_cacheable_functions = {
            **config.unsafe_marked_cacheable_functions,
            __name__: _digest(),
        }


def _is_surely(condition: Any) -> bool:
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # slow to import

    return bool(statically_known_true(condition))


SYMBOLS = Symbols(
    is_symbol=lambda size: isinstance(size, torch.SymInt),
    hint=lambda size: size.node.hint,
    minimum=torch.sym_min,
    maximum=torch.sym_max,
    is_surely=_is_surely,
    require=lambda condition, message: torch._check(condition, lambda: message),
)

_GPU = 10 if torch.version.hip else CUDA[0]  # DLPack's number for what PyTorch calls "cuda"
_OTHER_DEVICE = 12  # kDLExtDev


def register_fake(op: Bound, implementations: Sequence[Bound], echoes: Sequence[int] = ()) -> None:
    """`implementations` may change. `echoes` are as in TorchForms. A fake that is there stays."""

    def fake(*args: Any, **kwargs: Any) -> Any:
        _extend_cache_key()
        values, refusals = op.values(args, kwargs), []
        for each in implementations:
            try:
                results = _outputs(each, values) + [values[i] for i in echoes]
                return results[0] if len(results) == 1 else tuple(results) or None
            except (TypeError, ValueError) as refusal:
                refusals.append(str(refusal))
        raise RuntimeError("\n".join(refusals))  # as the real kernel does

    if (custom := torch._library.custom_ops._maybe_get_opdef(op.name)) is not None:
        if custom._abstract_fn is None:  # its kernel for Meta only asks for this
            custom.register_fake(fake)
    elif not op.has_kernel("Meta"):
        # `register_fake` would refuse an operator whose library names a Python module for it.
        holder = torch._library.simple_registry.singleton.find(op.name).fake_impl
        holder.register(fake, __file__, op.library)


def _outputs(op: Bound, values: list[Any]) -> list[Any]:
    function = op.function
    devices = {CPU: torch.device("cpu")}  # by DLPack's numbers

    def describe(operand: Operand, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [describe(operand, item) for item in value]
        if not isinstance(value, torch.Tensor):
            return name_of(value) if isinstance(value, torch.dtype) else value
        if value.is_meta:  # which stands for whatever device the kernel wants
            device = CUDA if operand.node.is_cuda else CPU
        elif value.is_cuda:
            device = _GPU, value.device.index or 0
        else:
            known = (numbers for numbers, each in devices.items() if each == value.device)
            device = next(known, (_OTHER_DEVICE, len(devices) - 1))
        devices.setdefault(device, value.device)
        return Spec(name_of(value.dtype), value.shape, value.stride(), device)

    inputs = op.with_defaults(values)
    outputs = infer(function, list(map(describe, function.inputs, inputs)), SYMBOLS)
    is_meta = any(getattr(value, "is_meta", False) for value in flattened(inputs))
    for operand, value in zip(function.inputs, inputs, strict=True):
        if is_meta and operand.node.writable and not all(x.is_meta for x in flattened([value])):
            raise ValueError(f"{function.name}: {operand.path}: must be on meta, as another is")
    results: list[Any] = []
    for i, (operand, specs) in enumerate(zip(function.outputs, outputs, strict=True)):
        if i in op.numbers:
            results.append(_unknown_number(op, op.overload._schema.returns[i].real_type.kind()))
            continue
        # With no input on a GPU, an output that must be there is on the current one.
        is_placed = not operand.node.is_cuda or any(x != CPU for x in devices)
        place = "meta" if is_meta else None if is_placed else "cuda"
        tensors = [_empty(x, operand, place or devices[x.device]) for x in specs]
        results.append(tensors if operand.container else tensors[0])
    return results


def _unknown_number(op: Bound, kind: str) -> Any:
    """As `Tensor.item` gives one. Only a `SymInt` can be that, so any other breaks the graph."""
    from torch._subclasses.fake_tensor import DataDependentOutputException

    environment = torch.library.get_ctx()._shape_env
    if kind != "SymIntType" or environment is None or not environment.allow_scalar_outputs:
        raise DataDependentOutputException(op.overload)
    return environment.create_unbacked_symint()


def _empty(spec: Spec, operand: Operand, device: torch.device | str) -> torch.Tensor:
    shape = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in spec.shape]
    dtype = getattr(torch, spec.dtype)
    if order := operand.node.axis_order:
        return torch.empty_permuted(shape, order, dtype=dtype, device=device)
    return torch.empty(shape, dtype=dtype, device=device)
