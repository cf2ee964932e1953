"""An operator in PyTorch's dispatcher, and what that leaves undone for its inputs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from .signature import Operand, Operator

Kernel: TypeAlias = Callable[..., Any]
"""It takes the dispatch keys, and then a list with a value for each input."""

_Key = torch._C.DispatchKey
_libraries: dict[str, torch.library.Library] = {}  # a kernel lasts as long as its library


class Bound:
    """One of PyTorch's operators, and the function that implements it."""

    def __init__(self, overload: Any, function: Operator) -> None:
        self.overload, self.function = overload, function
        self.name: str = overload.name()
        parameters = overload._schema.arguments
        self.defaults = [(each.name, self._default_of(each)) for each in parameters]
        self.keywords = [each.name for each in parameters if each.kwarg_only]
        returns = zip(overload._schema.returns, function.outputs, strict=False)
        self.numbers = {i for i, (x, _) in enumerate(returns) if "Tensor" not in str(x.type)}
        if overload.namespace not in _libraries:
            _libraries[overload.namespace] = torch.library.Library(overload.namespace, "IMPL")
        self.library = _libraries[overload.namespace]

    def _default_of(self, parameter: Any) -> Any:
        value = parameter.default_value
        if isinstance(value, int) and "ScalarType" in str(parameter.real_type):
            return getattr(torch, self.function.ask("dtype", value), value)
        return value

    def has_kernel(self, key: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(self.name, key))

    def values(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """PyTorch leaves out each value that is the schema's default."""
        if len(args) == len(self.defaults):
            return list(args)
        return [*args, *(kwargs.get(*each) for each in self.defaults[len(args) :])]

    def with_defaults(self, values: Sequence[Any]) -> list[Any]:
        """None stands for the signature's default, unless the input is optional there."""
        return [
            _default(each) if x is None and not each.optional else x
            for each, x in zip(self.function.inputs, values, strict=True)
        ]

    def call(self, function: Callable[..., Any], values: Sequence[Any], *first: Any) -> Any:
        """Passes the values as the schema has them."""
        count = len(values) - len(self.keywords)
        keywords = dict(zip(self.keywords, values[count:], strict=True))
        return function(*first, *values[:count], **keywords)

    def redispatch(self, keys: Any, values: Sequence[Any]) -> Any:
        if not self.keywords:
            return self.overload.redispatch(keys, *values)
        return self.call(self.overload.redispatch, values, keys)

    def register(self, key: str, kernel: Kernel) -> None:
        def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
            return kernel(keys, self.values(args, kwargs))

        self.library.impl(self.overload, run, key, with_keyset=True, allow_override=True)

    def wrap(self, key: str, wrapper: Kernel) -> None:
        """Has `wrapper` run at the key, with the kernel that was there as its first argument."""
        boxed = torch.library.get_kernel(self.overload, key).call_boxed
        self.register(key, functools.partial(wrapper, lambda keys, x: self.call(boxed, x, keys)))


def _default(operand: Operand) -> Any:
    is_dtype = operand.node.kind == "dtype" and isinstance(operand.default, str)
    return getattr(torch, operand.default) if is_dtype else operand.default


def is_unseen(operand: Operand) -> bool:
    """Whether it is a `Tensor[]?` or a `Tensor?[]`, which libtorch's own kernels pass over."""
    is_optional = operand.optional or operand.node.optional
    return operand.node.kind == "array" and operand.container is not None and is_optional


def screen_inputs(op: Bound, *, every_call: bool) -> None:
    """Resolves negated and conjugated views, and refuses a tensor that cannot be written.

    That is done only in the calls that PyTorch knows to have such a view, unless `every_call`.
    """

    def screened(operand: Operand, x: Any) -> Any:
        if isinstance(x, list):
            return [screened(operand, item) for item in x]
        if not isinstance(x, torch.Tensor):
            return x
        if not operand.node.writable:
            return x.resolve_conj().resolve_neg()
        start = f"{op.function.name}: {operand.path}: must be writable, found"
        if x.is_neg() or x.is_conj():
            raise RuntimeError(f"{start} a view that is negated or conjugated")
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError(f"{start} an inference tensor outside inference mode")
        return x

    def screen(key: Any, keys: Any, values: list[Any]) -> Any:
        later = keys & torch._C._dispatch_keyset_full_after(key)
        return op.redispatch(later, list(map(screened, op.function.inputs, values)))

    # A `Tensor[]?` gives a call no dispatch keys, so without other tensors it skips autograd.
    def through_autograd(rest: Kernel, keys: Any, values: list[Any]) -> Any:
        if torch._C._dispatch_tls_is_dispatch_key_excluded(_Key.AutogradFunctionality):
            return rest(keys, values)
        later = keys & torch._C._after_autograd_keyset
        return op.redispatch(later.add(_Key.AutogradCPU), values)

    for key in (_Key.Negative, _Key.Conjugate) if op.function.writes else ():
        op.register(key.name, functools.partial(screen, key))
    if every_call:
        last = functools.partial(screen, _Key.BackendSelect)
        op.register("BackendSelect", functools.partial(through_autograd, last))
        for name in "FuncTorchDynamicLayerBackMode", "Python":  # which unwrap tensors
            op.wrap(name, through_autograd)
