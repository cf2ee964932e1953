"""Completes the operators that the C++ side has defined, and implements others' schemas."""

import functools
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from . import autograd
from .dispatch import Bound
from .fake import note_contract, register_fake
from .gradient import Gradient, recorder
from .lifetime import retire_with_schema
from .schema import forms_of
from .signature import Operator, ask, native_in

_implementations: dict[str, list[Bound]] = {}  # by the operator's name


def check_gradients(functions: Mapping[str, Operator], gradients: Mapping[str, str]) -> None:
    for pair in gradients.items():
        if missing := [name for name in pair if name not in functions]:
            raise ValueError(f"gradients: expected one of {list(functions)}, got {missing[0]!r}")
        Gradient(functions[pair[0]], functions[pair[1]])


def complete(space: str, functions: Mapping[str, Operator], gradients: Mapping[str, str]) -> Any:
    """Gives each operator its fake kernel, its tags and its gradient. Gives the namespace."""
    namespace = getattr(torch.ops, space)
    ops = {name: Bound(getattr(namespace, name).default, x) for name, x in functions.items()}
    for name, op in ops.items():
        op.overload.tags.append(torch.Tag.pt2_compliant_tag)
        _complete(op, ops.get(gradients.get(name, "")))
    return namespace


def _complete(op: Bound, gradient: Bound | None, echoes: list[int] | None = None) -> None:
    known = _implementations.setdefault(op.name, [])
    is_first, keys = not known, set(_keys_for(op.function))
    known[:] = [op, *(each for each in known if not keys.issuperset(_keys_for(each.function)))]
    # The stable ABI of PyTorch 2.10 takes no tags. Only Python reads this one.
    unsafe = torch.Tag.cudagraph_unsafe
    has_other = keys == {"CPU"} and op.has_kernel("CUDA")
    if not has_other and not op.function.is_capturable and unsafe not in op.overload.tags:
        op.overload.tags.append(unsafe)
    register_fake(op, known, echoes or ())
    autograd.define(op, recorder(op, gradient) if gradient else None, is_first=is_first)
    function, version = op.function, ask(op.function.native, "version")
    note_contract(
        op.name, version, function.reflection, function.is_capturable, gradient and gradient.name
    )


def _overload_named(name: str) -> Any:
    space, _, rest = name.partition("::") if isinstance(name, str) else ("", "", "")
    packet, _, overload = rest.partition(".")
    found = getattr(getattr(torch.ops, space), packet, None) if packet else None
    if not isinstance(found, torch._ops.OpOverloadPacket):
        raise ValueError(
            f'expected an operator that is defined, such as "torchvision::nms", got {name!r}'
        )
    if (overload or "default") not in found.overloads():
        raise ValueError(f"{name}: expected a dot and one of its overloads, {found.overloads()}")
    return getattr(found, overload or "default")


def _keys_for(function: Operator) -> list[str]:
    """The dispatcher goes by the inputs, and a GPU comes first."""
    arrays = [each for each in function.inputs if each.node.kind == "array"]
    if not arrays:
        return ["CompositeExplicitAutograd"]
    needs_gpu = any(x.node.is_cuda and not x.optional for x in arrays)
    return ["CPU"] * (not needs_gpu) + ["CUDA"] * (not all(x.node.is_host for x in arrays))


def implement(name: str, function: Operator, gradient: str | None) -> None:
    op = Bound(_overload_named(name), function)
    optional, numbers, echoes = forms_of(op.overload._schema, function)
    if op.has_kernel("CompositeImplicitAutograd"):
        raise ValueError(f"{name}: expected an operator of its own, got one that is made of others")
    derivative = None
    if gradient is not None:
        if not (known := _implementations.get(_overload_named(gradient).name())):
            raise ValueError(
                f"gradient: expected an operator with one of tabi's kernels, got {gradient!r}"
            )
        Gradient(function, (derivative := known[0]).function, op.numbers)
    place = op.name.split("::")
    function.ask("implement", *place, optional, numbers, echoes, _keys_for(function))
    retire_with_schema(op.name, _keys_for(function))
    if not op.has_kernel("Autograd"):
        function.ask("add autograd", *place)
    _complete(op, derivative, echoes)


class Plugin:
    """One that has `TABI_TORCH_LIBRARY`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.namespace: Any = None

    @functools.cached_property
    def _contents(self) -> tuple[str, dict[str, Operator]]:
        native = native_in(self.path)
        space, numbers, clashes = ask(native)
        if clashes:
            raise ImportError(f"{self.path}: {clashes[0]}")
        functions = {x.name: x for x in (Operator(native, number) for number in numbers)}
        for name in list(functions):
            if not isinstance(
                getattr(getattr(torch.ops, space), name), torch._ops.OpOverloadPacket
            ):
                warnings.warn(
                    f"not registered: torch.ops.{space}.{name} is PyTorch's", stacklevel=4
                )
                del functions[name]
        return space, functions

    def load(self, *, gradients: Mapping[str, str] | None = None) -> Any:
        """Defines the plugin's operators, and gives their namespace. A second call does nothing."""
        if self.namespace is None:
            check_gradients(self._contents[1], gradients or {})
            self.namespace = complete(*self._contents, gradients or {})
        return self.namespace

    def implement(self, operator: str, kernel: str, *, gradient: str | None = None) -> None:
        """As `tabi.torch.implement`, with the name of one of the plugin's functions."""
        functions = self._contents[1]
        if kernel not in functions:
            raise ValueError(f"kernel: expected one of {list(functions)}, got {kernel!r}")
        function = functions[kernel]
        implement(operator, Operator(function.native, function.ask("copy")), gradient)
