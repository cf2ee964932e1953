"""The extension that python/src builds. A refused signature is a NotImplementedError."""

import types
from collections.abc import Callable, MutableMapping, MutableSequence
from typing import Any, TypeAlias, final

__version__: str

@final
class Function:
    """A function of a plugin."""

    __name__: str
    convert: bool
    release_gil: bool
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class Tensor:
    """A result that the caller's framework cannot hold, or that of a call with no framework."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __array__(self, dtype: Any = None, *, copy: bool | None = None) -> Any: ...

@final
class Handle:
    """A reference to a C++ object."""

class List(MutableSequence[Any]):
    """A list that is shared with C++, and converts an item when it is read."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int | slice) -> Any: ...
    def __setitem__(self, index: int | slice, value: Any) -> None: ...
    def __delitem__(self, index: int | slice) -> None: ...
    def insert(self, index: int, value: Any) -> None: ...

class Dict(MutableMapping[str, Any]):
    """A dict that is shared with C++, and converts a value when it is read."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Any: ...
    def __getitem__(self, key: str) -> Any: ...
    def __setitem__(self, key: str, value: Any) -> None: ...
    def __delitem__(self, key: str) -> None: ...

# The fields of one of the classes in _signature.py.
_Fields: TypeAlias = tuple[Any, ...]
# A capsule, the inputs, the outputs, the reflection, and how many operands each node has become.
_Operator: TypeAlias = tuple[object, list[_Fields], list[_Fields], str, list[int]]
# From the name of one of libtorch's functions to its address, or 0.
_Finder: TypeAlias = Callable[[str], int]

def add_plugin(
    module: types.ModuleType,
    path: bytes,
    convert: bool,
    release_gil: bool,
    to_jax: Callable[[Tensor], Any],
    /,
) -> list[str]:
    """Gives the names of the functions that it has added."""

def signature_tree(function: object, /) -> tuple[_Fields, _Fields] | None:
    """The arguments and the results; None without reflection."""

def infer_outputs(
    operator: object, inputs: list[Any], has_sizes: bool, /
) -> list[tuple[str, list[int] | None, tuple[int, int], int]]:
    """Checks inputs, in which an array is (dtype, shape, strides, DLPack's device).

    Gives each output's dtype, shape, device and number of arrays. An unknown extent is -1.
    """

def workspace_bytes(operator: object, inputs: list[Any], threads: int, /) -> int:
    """Enough for the scratch of any overload that takes such inputs, wherever it starts."""

def shape_rules(
    operator: object, inputs: list[Any], /
) -> tuple[list[list[Any]], list[tuple[Any, str]]]:
    """The dims of each output, and each condition with its text. _shapes.py evaluates them."""

def torch_start(find: _Finder, any_tensor: object, dtypes: list[str], /) -> None: ...
def torch_operator(function: object, /) -> _Operator: ...
def torch_implement(operator: object, namespace: str, name: str, optional: list[bool], /) -> int:
    """`optional` says which inputs are so in the schema. Gives the operator's index."""

def torch_forbid_gradient(index: int, namespace: str, name: str, in_grad_mode: object, /) -> bool:
    """Registers libtorch's autograd kernel for an operator that has no gradient.

    `in_grad_mode` is None, or a kernel to run in its place while grad mode is on. False if this
    libtorch lacks the means.
    """

def xla_operator(function: object, /) -> tuple[_Operator, Callable[..., Any]]:
    """Also gives a function that makes the inputs' arrays of lists, as an eager call does."""

def xla_handlers(operator: object, target: str, /) -> dict[str, object]:
    """Makes `target` stand for the operator, and gives the handler for each platform."""
