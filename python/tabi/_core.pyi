"""The extension that python/src builds. A refused signature is a NotImplementedError."""

import types
from collections.abc import Callable, MutableMapping, MutableSequence
from typing import Any, TypeAlias, final

from ._calls import ConfiguredFunction, PreparedCall

__version__: str

@final
class Function:
    """A function of a plugin."""

    __name__: str
    convert: bool
    release_gil: bool
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def with_context(
        self, *, threads: int | None = None, workspace: Any = None
    ) -> ConfiguredFunction: ...
    def into(self, /, *outputs: Any, **by_name: Any) -> ConfiguredFunction: ...
    def infer(self, /, *args: Any, **kwargs: Any) -> Any: ...
    def scratch_bytes(self, /, *args: Any, **kwargs: Any) -> int: ...
    def prepare(self, /, *args: Any, **kwargs: Any) -> PreparedCall: ...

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
# A capsule, the inputs, the outputs, the reflection, how many operands each node has become, and
# whether it is capturable.
_Operator: TypeAlias = tuple[object, list[_Fields], list[_Fields], str, list[int], bool]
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

def add_overloads(module: types.ModuleType, functions: tuple[object, ...], /) -> None: ...
def read_safetensors(path: bytes, /) -> Dict: ...
def own_function(function: object, /) -> Function:
    """A function of any extension, as one of this."""

def call(function: Function, /, *request: Any) -> Any:
    """This and the next three take a request.

    That has a count of threads or 0, a workspace or None, the outputs as a tuple and a dict or else
    two Nones, and the arguments likewise.
    """

def infer_results(function: Function, /, *request: Any) -> list[_Fields]: ...
def scratch_size(function: Function, /, *request: Any) -> int: ...
def prepare(function: Function, /, *request: Any) -> object: ...
def run_prepared(call: object, /) -> None: ...
def set_prepared(call: object, changes: dict[str, Any], /) -> None: ...
def new_spec(dtype: str, shape: tuple[int, ...], device: str, /) -> _Fields: ...
def placeholder(spec: object, /) -> Tensor:
    """It has no data, so it is only for `infer_results` and `scratch_size`."""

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

def torch_start(
    find: _Finder, any_tensor: object, dtypes: list[str], has_gpu: bool, is_rocm: object, /
) -> None: ...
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

def xla_stream_probe() -> object:
    """A handler that notes its stream."""

def xla_probed_stream() -> int: ...
