"""A plugin's functions as calls of XLA's FFI."""

import array
import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from . import _core
from ._operators.shapes import CPU, CUDA, Spec, Symbols, flattened, infer, workspace_bytes
from ._operators.signature import Node, Operand, Operator
from ._structure import Structure

__all__ = ["function"]

_SYMBOLS = Symbols(jax.export.is_symbolic_dim, lambda _: None, jax.core.min_dim, jax.core.max_dim)

_targets: dict[tuple[object, bool], str] = {}
_registering = threading.Lock()


def function(kernel: Callable[..., Any], *, vmap_method: str = "sequential") -> Callable[..., Any]:
    """Gives a function with the same parameters, which JAX can trace.

    Its results are the kernel's, with each number as an array of rank 0. After those it gives each
    argument that has a `Writable` array, as the kernel has left it. `vmap_method` is that of
    `jax.ffi.ffi_call`. A signature that JAX cannot express raises NotImplementedError.
    """
    call = _Call(kernel, vmap_method)

    @functools.wraps(kernel)
    def traceable(*args: Any, **kwargs: Any) -> Any:
        return call(args, kwargs)

    return traceable


def _register(kernel: Any, native: object) -> str:
    """Gives the target's name, which is the same in every process unless two plugins share it."""
    key = kernel, kernel.convert
    with _registering:
        if key not in _targets:
            name = ".".join(filter(None, ["tabi", kernel.__module__, kernel.__name__]))
            name = name.encode("ascii", "backslashreplace").decode()
            if name in _targets.values():
                name += f".{len(_targets)}"
            for platform, handler in _core.xla_handlers(native, name).items():
                jax.ffi.register_ffi_target(name, handler, platform)
            _targets[key] = name
        return _targets[key]


# An eager call with arrays on a GPU asks for `_compute_stream` and `_new_bytes`.


def _gpu(index: int) -> Any:
    return next(x for x in jax.local_devices(backend="cuda") if x.local_hardware_id == index)


@functools.cache
def _register_probe() -> None:
    jax.ffi.register_ffi_target("tabi._stream", _core.xla_stream_probe(), "CUDA")


@functools.cache
def _compute_stream(index: int) -> int:
    with _registering, jax.default_device(_gpu(index)), jax.ensure_compile_time_eval():
        _register_probe()
        jax.block_until_ready(
            jax.ffi.ffi_call("tabi._stream", jax.ShapeDtypeStruct((1,), np.uint8))()
        )
        return _core.xla_probed_stream()


def _new_bytes(index: int, size: int) -> jax.Array:
    with jax.default_device(_gpu(index)), jax.ensure_compile_time_eval():
        return jnp.empty(size, np.uint8)


class _Call:
    def __init__(self, kernel: Any, vmap_method: str) -> None:
        native, self.array_maker = _core.xla_operator(kernel)
        self.op = Operator(functools.partial(_core.ask_xla, native))
        self.structure = Structure(kernel, self.op)
        self.target = _register(kernel, native)
        self.vmap_method = vmap_method
        on_gpu = any(each.node.is_cuda for each in [*self.op.inputs, *self.op.outputs])
        # Which of them it runs on is not known while JAX traces.
        self.devices = [CUDA] if on_gpu else [CPU, CUDA]

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        op = self.op
        inputs = list(map(self.read, op.inputs, self.structure.spread(args, kwargs)))
        self.make_arrays(inputs)
        mesh_axes = _varying_as(list(flattened(inputs)))
        placed = [
            [
                self.describe(operand, x, device)
                for operand, x in zip(op.inputs, inputs, strict=True)
            ]
            for device in self.devices
        ]
        outputs = self.infer_on_any(placed)
        results = []
        for operand, specs in zip(op.outputs, outputs, strict=True):
            if any(size is None for spec in specs for size in spec.shape):
                raise ValueError(f"{op.name}: {operand.path}: no argument here fixes its shape")
            results += [
                (operand, jax.ShapeDtypeStruct(x.shape, x.dtype, **mesh_axes)) for x in specs
            ]

        buffers: list[tuple[Operand, Any]] = []
        aliases = {}
        counts = []
        attributes: dict[str, Any] = {"tabi.target": self.target}
        for i, (operand, value) in enumerate(zip(op.inputs, inputs, strict=True)):
            values = list(flattened([value]))
            if value is None or (values and not any(map(_is_buffer, values))):
                counts.append(-1)
                attributes |= {f"tabi.{i}": _attribute(operand.node, value)} if values else {}
                continue
            counts.append(len(values))
            for x in values:
                if operand.node.writable:
                    aliases[len(buffers)] = len(results)
                    results.append((operand, jax.ShapeDtypeStruct(x.shape, x.dtype, **mesh_axes)))
                buffers.append(
                    (operand, x if operand.node.kind == "array" else _widened(operand.node, x))
                )
        attributes["tabi.counts"] = np.array(counts + list(map(len, outputs)), np.int64)
        types = [x for _, x in results]
        layouts = [operand.node.axis_order for operand, _ in results]
        threads = os.cpu_count() or 1
        if size := max(workspace_bytes(op, each, _SYMBOLS, threads) for each in placed):
            attributes["tabi.threads"] = np.array([threads], np.int64)
            types.append(jax.ShapeDtypeStruct((size,), np.uint8, **mesh_axes))
            layouts.append(None)

        arrays = jax.ffi.ffi_call(
            self.target,
            types,
            has_side_effect=not results,
            vmap_method=self.vmap_method,
            input_layouts=[operand.node.axis_order for operand, _ in buffers],
            output_layouts=layouts,
            input_output_aliases=aliases,
        )(*(x for _, x in buffers), **attributes)

        rest = iter(arrays)

        def take(operand: Operand, like: list[Any]) -> Any:
            return [next(rest) for _ in like] if operand.container else next(rest)

        given = list(map(take, op.outputs, outputs))
        updated = [
            take(operand, value) if operand.node.writable and value is not None else value
            for operand, value in zip(op.inputs, inputs, strict=True)
        ]
        return self.structure.gather(given, updated)

    def infer_on_any(self, placed: list[list[Any]]) -> list[list[Spec]]:
        """If no device takes the inputs, the error is that for the first."""
        errors = []
        for inputs in placed:
            try:
                return infer(self.op, inputs, _SYMBOLS)
            except (TypeError, ValueError) as error:
                errors.append(error)
        raise errors[0]

    def refuse(self, operand: Operand, cause: str, value: Any) -> NoReturn:
        got = (
            jax.typeof(value).str_short() if isinstance(value, jax.Array) else type(value).__name__
        )
        raise TypeError(f"{self.op.name}: {operand.path}: must be {cause}, got {got}") from None

    def read(self, operand: Operand, value: Any) -> Any:
        """Gives JAX's arrays, symbolic sizes and Python's plain values."""
        if value is None or operand.container is None:
            return self.read_one(operand, value)
        if not isinstance(value, Iterable) or isinstance(value, str | Mapping):
            self.refuse(operand, "a list", value)
        return [self.read_one(operand, item) for item in value]

    def read_one(self, operand: Operand, value: Any) -> Any:
        node = operand.node
        if value is None:
            return None
        try:
            if node.kind == "array":
                return _Untyped(value) if _is_untyped(value) else _as_array(value)
            if node.kind == "dtype" and not isinstance(value, str):
                return np.dtype(value).name
        except (TypeError, ValueError):
            self.refuse(operand, "an array" if node.kind == "array" else "an element type", value)
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            if value.ndim != 0 or node.kind == "str":
                self.refuse(operand, "a string" if node.kind == "str" else "a number", value)
            if node.is_dim and isinstance(value, jax.core.Tracer):
                self.refuse(operand, "static, since it is a dim", value)
            if node.kind != "float" and jnp.issubdtype(value.dtype, jnp.inexact):
                self.refuse(operand, "a bool" if node.kind == "bool" else "an integer", value)
            return value if isinstance(value, jax.Array) and not node.is_dim else value.item()
        if isinstance(value, list | tuple):
            self.refuse(operand, "a single value", value)
        return value

    def make_arrays(self, inputs: list[Any]) -> None:
        """Replaces each number or list that stands for an array, as an eager call does."""
        if not any(isinstance(x, _Untyped) for x in flattened(inputs)):
            return
        operands = self.op.inputs
        types = {  # of the TypeVars
            operand.node.variable: x.dtype if isinstance(x, jax.Array) else _dtype_named(x)
            for operand, value in zip(operands, inputs, strict=True)
            for x in flattened([value])
            if operand.node.variable >= 0 and not isinstance(x, _Untyped)
        }

        def untyped(x: Any) -> Any:
            if isinstance(x, _Untyped):
                return jax.tree.map(_without_tracer, x.value) if _has_tracer(x.value) else x.value
            return list(map(untyped, x)) if isinstance(x, list) else None

        def typed(operand: Operand, x: Any, made: Any) -> Any:
            if isinstance(x, list):
                return [typed(operand, *pair) for pair in zip(x, made, strict=True)]
            return self.with_tracers(operand, x.value, made) if isinstance(x, _Untyped) else x

        known = (types.get(operand.node.variable) for operand in operands)
        inputs[:] = map(typed, operands, inputs, self.array_maker(*map(untyped, inputs), *known))

    def with_tracers(self, operand: Operand, value: Any, made: Any) -> jax.Array:
        """`made` is the array for `value`, with zeros in place of its tracers."""
        if not _has_tracer(value):
            return _as_array(made)
        made = np.asarray(made)
        if _is_traced(value):
            traced = jnp.asarray(value)
            if not _always_fits(traced.dtype, made.dtype):
                self.refuse(operand, f"a list whose traced items fit {made.dtype}", traced)
            with jax.enable_x64(True):
                return traced.astype(made.dtype)
        rows = [self.with_tracers(operand, *row) for row in zip(value, made, strict=True)]
        with jax.enable_x64(True):
            return jnp.stack(rows)

    def describe(self, operand: Operand, value: Any, device: tuple[int, int]) -> Any:
        if isinstance(value, list):
            return [self.describe(operand, item, device) for item in value]
        if not isinstance(value, jax.Array):
            return value
        if operand.node.kind == "array":
            return Spec(value.dtype.name, value.shape, device=device)
        # The kernel checks the number itself when it runs, so one of its type will do.
        if operand.node.values and jnp.issubdtype(value.dtype, jnp.integer):
            return operand.node.values[0]
        return np.zeros((), value.dtype).item()


@dataclass
class _Untyped:
    """A number or nested sequences, which have no element type of their own."""

    value: Any


def _is_untyped(value: Any) -> bool:
    if hasattr(value, "dtype") or isinstance(value, array.array | memoryview | bytes | bytearray):
        return False
    return isinstance(value, int | float | complex | Sequence) and not isinstance(value, str)


def _dtype_named(name: Any) -> Any:
    """An eager call takes tabi's names, such as "f16", but not NumPy's."""
    return np.dtype(name) if isinstance(name, str) and hasattr(jnp, name) else name


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer) or jax.export.is_symbolic_dim(value)


def _has_tracer(value: Any) -> bool:
    return any(map(_is_traced, jax.tree.leaves(value)))


def _without_tracer(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        return np.zeros(value.shape, value.dtype)
    return 0 if _is_traced(value) else value


def _always_fits(source: Any, target: Any) -> bool:
    """Whether an eager call would refuse no value. A tracer has none to check."""
    if jnp.issubdtype(source, jnp.integer) and jnp.issubdtype(target, jnp.inexact):
        return bool(jnp.iinfo(source).max <= float(jnp.finfo(target).max))
    return bool(np.can_cast(source, target))


def _as_array(value: Any) -> jax.Array:
    if isinstance(value, jax.Array):
        return value
    if jax.export.is_symbolic_dim(value):
        return jnp.asarray(value)
    plain = np.asanyarray(memoryview(value) if isinstance(value, bytes) else value)
    # Without x64, JAX would narrow an array of 64 bits in silence.
    with jax.enable_x64(True):
        return jnp.asarray(plain)


def _varying_as(inputs: list[Any]) -> dict[str, Any]:
    """Under `shard_map`, has a ShapeDtypeStruct vary over each mesh axis that an input does."""
    types: list[Any] = [jax.typeof(x) for x in inputs if isinstance(x, jax.Array)]
    is_new = bool(types) and hasattr(types[0], "manual_axis_type")
    axes = frozenset().union(*(x.manual_axis_type.varying if is_new else x.vma for x in types))
    if not axes:
        return {}
    sharding = jax.NamedSharding(jax.sharding.get_abstract_mesh(), jax.P())
    if is_new:
        return {
            "sharding": sharding,
            "manual_axis_type": type(types[0].manual_axis_type)(varying=axes),
        }
    return {"sharding": sharding, "vma": axes}


def _is_buffer(value: Any) -> bool:
    return isinstance(value, jax.Array) or jax.export.is_symbolic_dim(value)


def _widened(node: Node, number: Any) -> jax.Array:
    """The handler reads numbers of 32 and 64 bits."""
    x = _as_array(number if _is_buffer(number) else _attribute(node, number)[0])
    if x.dtype.itemsize >= 4:
        return x
    return x.astype(jnp.float32 if jnp.issubdtype(x.dtype, jnp.floating) else jnp.int32)


def _attribute(node: Node, value: Any) -> Any:
    if isinstance(value, str | bytes):
        return value
    # Even one number is an array: JAX's cache takes -0.0 for 0.0, and it cannot lower a large u64.
    numbers = list(flattened([value]))
    if node.kind == "float":
        return np.array(numbers, np.float64)
    return np.array(numbers, np.uint64 if max(numbers) >= 2**63 else np.int64)
