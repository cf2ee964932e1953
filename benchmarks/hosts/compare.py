"""Times one small kernel on each host: through tabi, and as an op that is written by hand."""

import argparse
import contextlib
import ctypes
import importlib
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
import onnxruntime
import tabi
import torch
from tabi._operators.library import Plugin

X = np.arange(64, dtype="float32").reshape(16, 4)
STEPS = 200  # of a loop or a chain


def report(
    name: str, x: Any, calls: dict[str, Callable[..., Any]], *more: Any, steps: int = 1
) -> None:
    """Prints the best nanoseconds for a step, of 100 interleaved runs of about 4 ms."""
    for way, call in calls.items():
        result = call(x, *more)
        result = x if result is None else result
        if not np.array_equal(
            abs(np.squeeze(result.tolist() if torch.is_tensor(result) else result)), X
        ):
            sys.exit(f"{name}: {way} gives other numbers")
        with contextlib.suppress(Exception):
            jax.block_until_ready(call(x[:, :3] + 0, *more))
            sys.exit(f"{name}: {way} takes a shape that it must refuse")
    statement = f"f(x, {', '.join(map(repr, more))})"
    timers = {way: timeit.Timer(statement, globals={"f": f, "x": x}) for way, f in calls.items()}
    counts = {way: 1 + int(0.08 / min(timer.repeat(3, 20))) for way, timer in timers.items()}
    best = dict.fromkeys(timers, float("inf"))
    for _ in range(100):
        for way, timer in timers.items():
            best[way] = min(best[way], timer.timeit(counts[way]) / counts[way] / steps * 1e9)
    own = best.pop("tabi")
    others = "; ".join(f"{way} {time:,.0f} ({own / time:.2f})" for way, time in best.items())
    print(f"| {name} | {own:,.0f} | {others} |", flush=True)


def with_torch(kernels: Any, plugin: Path, *libraries: Path) -> None:
    ours = Plugin(plugin).load(gradients={"trained": "scale_gradient"})  # as a wheel does
    for library in libraries:
        torch.ops.load_library(str(library))
    schemas = {
        "scale": ("(Tensor x, float factor) -> Tensor", ()),
        "scale_in_place": ("(Tensor(a!) x, float factor) -> ()", ("x",)),
    }
    for name, (schema, mutated) in schemas.items():
        function = getattr(kernels, name)
        define = torch.library.custom_op(f"in_python::{name}", mutates_args=mutated, schema=schema)
        define(lambda x, factor, function=function: function(x, factor))
        spaces = {
            "tabi": ours,
            "TORCH_LIBRARY": torch.ops.by_hand,
            "stable ABI": torch.ops.stable,
            "custom_op": torch.ops.in_python,
        }
        calls = {way: getattr(space, name).default for way, space in spaces.items()}
        report(f"PyTorch, {name}", torch.tensor(X), calls, -1.0)
        with torch.inference_mode():
            report(f"PyTorch, {name}, inference mode", torch.tensor(X), calls, -1.0)

    def keep_factor(ctx: Any, inputs: tuple[Any, float], output: Any) -> None:
        ctx.factor = inputs[1]

    def backward(ctx: Any, grad: Any) -> Any:
        return torch.ops.stable.scale(grad, ctx.factor), None

    torch.library.register_autograd("stable::trained", backward, setup_context=keep_factor)
    calls = {"tabi": ours.trained.default, "stable ABI": torch.ops.stable.trained.default}
    report("PyTorch, with a gradient", torch.tensor(X), calls, -1.0)
    report("the same, recorded", torch.tensor(X, requires_grad=True), calls, -1.0)
    with torch.no_grad():
        report("the same, without grad mode", torch.tensor(X), calls, -1.0)


def with_jax(kernels: Any, library: Path) -> None:
    jax.ffi.register_ffi_target("by_hand", jax.ffi.pycapsule(ctypes.CDLL(str(library)).Scale))
    ours = tabi.jax.function(kernels.scale)
    ways: dict[str, Callable[[Any], Any]] = {
        "tabi": lambda x: ours(x, -1.0),
        "XLA FFI": lambda x: jax.ffi.ffi_call("by_hand", x)(x, factor=np.float32(-1)),
    }

    def looped(step: Callable[[Any], Any], steps: int) -> Callable[[Any], Any]:
        run = jax.jit(lambda x: jax.lax.scan(lambda y, _: (step(y), None), x, length=steps)[0])
        return lambda x: run(x).block_until_ready()

    for name, steps in ("JAX, a jitted call", 1), ("JAX, a step of a scan", STEPS):
        calls = {way: looped(step, steps) for way, step in ways.items()}
        report(name, jax.numpy.asarray(X), calls, steps=steps)


def with_onnxruntime(plugin: Path, ops: Path, library: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("tabi.plugin", str(plugin))
    options.add_session_config_entry("tabi.domain", "with_tabi")
    for each in ops, library:
        options.register_custom_ops_library(str(each))

    def chain(domain: str, steps: int) -> Callable[[Any], Any]:
        nodes = " ".join(f"x{i + 1} = {domain}.scale<factor = -1.0>(x{i})" for i in range(steps))
        model = onnx.parser.parse_model(
            f'<ir_version: 9, opset_import: ["" : 20, "{domain}" : 1]>'
            f"chain (float[batch, width] x0) => (float[batch, ?] x{steps}) {{ {nodes} }}"
        )
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return lambda x: session.run(None, {"x0": x})

    for name, steps in ("ONNX Runtime, a run", 1), ("ONNX Runtime, a node of a chain", STEPS):
        calls = {"tabi": chain("with_tabi", steps), "custom op": chain("by_hand", steps)}
        report(name, X, calls, steps=steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "tabi", "torch", "stable", "xla", "onnxruntime":
        parser.add_argument(name, type=Path, help=f"the library built from with_{name}.cpp")
    parser.add_argument("ops", type=Path, help="that from examples/frameworks/onnxruntime_ops.cpp")
    files = parser.parse_args()
    kernels = tabi.load(files.tabi)
    sys.path.append(str(files.tabi.parent))
    extension = importlib.import_module("with_tabi")

    print("Nanoseconds for a call, and in brackets tabi's as a multiple of that:\n")
    print("| Host | tabi | Beside |\n|---|--:|---|")
    calls = {"tabi": kernels.scale, "TABI_PYTHON_MODULE": extension.scale}
    report("tabi.load, NumPy", X, calls, -1.0)
    report("tabi.load, PyTorch", torch.tensor(X), calls, -1.0)
    with_torch(kernels, files.tabi, files.torch, files.stable)
    with_jax(kernels, files.xla)
    with_onnxruntime(files.tabi, files.ops, files.onnxruntime)


if __name__ == "__main__":
    main()
