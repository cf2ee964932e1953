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

# The fields of one of the classes in _calls.py.
_Fields: TypeAlias = tuple[Any, ...]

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

def signature_tree(function: object, /) -> bytes | None:
    """The arguments and the results, in JSON; None without reflection."""

def reflection_of(function: object, /) -> str | None: ...
def tensor_at(
    owner: object,
    address: int,
    dtype: str,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    device_type: int,
    writable: bool,
    /,
) -> Tensor:
    """It keeps `owner` alive. At address 0 it is a `placeholder`."""

def call_watched(
    place: Callable[[str, tuple[int, ...], int], int],
    heap_fill: int,
    threads: int,
    backwards: bool,
    request: tuple[Any, ...],
    /,
) -> Any:
    """A `call` that converts nothing, and whose arrays are at `place(dtype, shape, alignment)`.

    Unless `heap_fill` is negative, `malloc` gives that byte from then on. The pieces of a loop
    start together, or else run in turn from the last.
    """

def watch_faults(address: int, /) -> None:
    """Has a fault leave two u64 there: its address, and 1 for a read or 2 for a write if known."""

def save_recording(
    path: bytes,
    function: object,
    args: list[Any],
    args_after: list[Any],
    results: list[Any],
    error: str | None,
    keeps_layout: bool,
    /,
) -> str | None:
    """Gives the reason if it cannot."""

def torch_operator(function: object, /) -> int:
    """Gives the number by which `ask_torch` knows it."""

def check_torch_namespace(name: str, /) -> None: ...
def ask_torch(question: bytes, /) -> bytes: ...
def ask_xla(operator: object, question: bytes, /) -> bytes: ...
def xla_operator(function: object, /) -> tuple[object, Callable[..., Any]]:
    """Also gives a function that makes the inputs' arrays of lists, as an eager call does."""

def xla_handlers(operator: object, target: str, /) -> dict[str, object]:
    """Makes `target` stand for the operator, and gives the handler for each platform."""

def xla_stream_probe() -> object:
    """A handler that notes its stream."""

def xla_probed_stream() -> int: ...
