"""Calls C++ kernels from NumPy, PyTorch and JAX by their typed signatures."""

import functools
import importlib
import os
import types
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from . import aoti as aoti
    from . import jax as jax
    from . import testing as testing
    from . import torch as torch
    from ._calls import ConfiguredFunction, PreparedCall, TensorSpec
    from ._core import Dict, Function, Handle, List, Tensor
    from ._core import __version__ as __version__

__all__ = [
    "Array",
    "ArrayLike",
    "ConfiguredFunction",
    "Dict",
    "Function",
    "Handle",
    "List",
    "PreparedCall",
    "Tensor",
    "TensorSpec",
    "get_cmake_dir",
    "get_include",
    "load",
    "load_safetensors",
    "merge",
]


class _HasDLPack(Protocol):
    @property
    def __dlpack__(self) -> Any: ...


class _HasArray(Protocol):
    @property
    def __array__(self) -> Any: ...


Array: TypeAlias = _HasDLPack | _HasArray | memoryview
"""An array of any framework."""

ArrayLike: TypeAlias = Array | complex | list[Any] | tuple[Any, ...] | range
"""What a function that converts its arguments takes for an array."""


def load(
    path: str | os.PathLike[str], *, convert: bool = True, release_gil: bool = False
) -> types.ModuleType:
    """Loads a plugin, and gives a module of its functions.

    This runs the library's code, so the file must be trusted. With `convert=False`, a call refuses
    any argument that would need a cast or a copy. With `release_gil=True`, other threads run
    during a call.
    """
    from . import _core

    file = os.fsdecode(path)
    name = Path(file).name.partition(".")[0]
    module = types.ModuleType(name.removeprefix("lib") or name, "A tabi plugin.")
    names = _core.add_plugin(module, os.fsencode(file), convert, release_gil, _to_jax_beside)
    vars(module).update(__all__=names, __file__=os.path.abspath(file))
    return module


def merge(*modules: object) -> types.ModuleType:
    """Gives a module with the functions of all. Those of one name become overloads, in that order.

    So a plugin for a GPU can lie over one for the CPU. Each function converts, and releases the
    GIL, as the first of its name does.
    """
    from . import _core
    from ._signature import functions_in

    by_name: dict[str, list[Any]] = {}
    for i, each in enumerate(modules):
        if not (functions := functions_in(each) if hasattr(each, "__dict__") else {}):
            raise TypeError(f"modules[{i}]: expected a module with tabi's functions, got {each!r}")
        for function in functions.values():
            by_name.setdefault(function.__name__, []).append(function)
    name = "_".join(getattr(each, "__name__", "kernels") for each in modules)
    module = types.ModuleType(name, "Merged tabi plugins.")
    for overloads in by_name.values():
        _core.add_overloads(module, tuple(overloads))
    vars(module)["__all__"] = sorted(by_name)
    return module


def load_safetensors(path: str | os.PathLike[str]) -> "Dict":
    """Maps a safetensors file, or the set that an index lists, and gives its read-only tensors."""
    from . import _core

    return _core.read_safetensors(os.fsencode(path))


def get_include() -> str:
    """The folder that has the headers of tabi and of dlpack."""
    return str(Path(__file__).with_name("include"))


def get_cmake_dir() -> str:
    """The folder that has tabi's CMake package, for `tabi_DIR`."""
    return str(Path(__file__).with_name("share") / "cmake" / "tabi")


def _to_jax_beside(array: Any) -> Callable[["Tensor"], Any]:
    """The function that makes a call's results, if this argument decides where they are."""
    (device,) = array.devices()
    return _to_jax_on(device, array.committed)


@functools.cache
def _to_jax_on(device: Any, committed: bool) -> Callable[["Tensor"], Any]:
    import jax

    def to_jax(tensor: "Tensor") -> Any:
        # DLPack has one CPU, where JAX may have several.
        is_moved = device.platform == "cpu" and tensor.device.startswith("cpu")
        # Without x64, JAX would narrow a 64-bit result in silence.
        with jax.enable_x64(True):
            made: Any = jax.dlpack.from_dlpack(tensor)
            if is_moved and made.device != device:
                made = jax.device_put(made, device)
            # JAX commits whatever it imports, and has no function that undoes that.
            return made if committed else type(made)(made.aval, made.sharding, [made], False)

    return to_jax


def _import_on_use(name: str) -> Any:
    if name in ("aoti", "jax", "testing", "torch"):
        return importlib.import_module(f".{name}", __name__)
    if name in ("Dict", "Function", "Handle", "List", "Tensor", "__version__"):
        return getattr(importlib.import_module("._core", __name__), name)
    if name in ("ConfiguredFunction", "PreparedCall", "TensorSpec"):
        return getattr(importlib.import_module("._calls", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # so that a type checker still catches a wrong name
    __getattr__ = _import_on_use
