"""Calls one plugin from NumPy, compiled PyTorch, jitted JAX, C++ and an ONNX graph.

Install the wheels of tabi and of examples/kernels/starter first, and build engine.cpp.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import my_kernels
import numpy as np
import onnx
import tabi
import torch

kernels = tabi.load(my_kernels.PLUGIN)


def filled(seed: int, dtype: str, *shape: int) -> Any:
    numbers = (np.arange(seed, seed + math.prod(shape)) * 37 % 101 - 50) / 32
    return numbers.reshape(shape).astype(dtype)


INPUTS = {
    "x": filled(0, "float32", 3, 16),
    "weight": filled(1, "float32", 16),
    "q": filled(2, "float16", 3, 6, 8),
    "k": filled(3, "float16", 7, 4, 2, 8),
    "v": filled(4, "float16", 7, 4, 2, 8),
    "indptr": np.array([0, 1, 4, 6], "int32"),
    "indices": np.array([5, 2, 6, 0, 3, 1], "int32"),
    "lengths": np.array([3, 9, 8], "int32"),
}


def with_numpy() -> Iterable[Any]:
    x, weight, q, k, v, indptr, indices, lengths = INPUTS.values()
    table = {"indptr": indptr, "indices": indices, "lengths": lengths}
    return kernels.rms_norm(x, weight, eps=1e-5), *kernels.paged_attention(q, k, v, table)


def with_torch() -> Any:
    mine = my_kernels.ops

    # An operator has no records, so the table's arrays are inputs of their own.
    def step(x: Any, weight: Any, *rest: Any) -> Any:
        return mine.rms_norm(x, weight, eps=1e-5), *mine.paged_attention(*rest)

    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    return compiled(*map(torch.from_numpy, INPUTS.values()))


def with_jax() -> Any:
    norm = tabi.jax.function(kernels.rms_norm)
    attend = tabi.jax.function(kernels.paged_attention)

    def step(x: Any, weight: Any, q: Any, k: Any, v: Any, **table: Any) -> Any:
        return norm(x, weight, eps=1e-5), *attend(q, k, v, table)

    return jax.jit(step)(**INPUTS)


def save_graph(path: Path) -> None:
    graph = """
        <ir_version: 9, opset_import: ["" : 20, "com.mine" : 1]>
        step (float[batch, 16] x, float[16] weight, float16[batch, 6, 8] q, float16[7, 4, 2, 8] k,
              float16[7, 4, 2, 8] v, int32[?] indptr, int32[?] indices, int32[batch] lengths)
            => (float[batch, 16] y, float16[batch, 6, 8] out, float[batch, 6] sums) {
            y = com.mine.rms_norm <eps = 0.00001> (x, weight)
            out, sums = com.mine.paged_attention (q, k, v, indptr, indices, lengths)
        }
    """
    onnx.save(onnx.parser.parse_model(graph), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", help="the program built from engine.cpp")
    engine = parser.parse_args().engine

    hosts = {"NumPy": with_numpy(), "PyTorch": with_torch(), "JAX": with_jax()}
    numbers = {name: [float(x) for y in all for x in y.flatten()] for name, all in hosts.items()}
    with tempfile.TemporaryDirectory() as folder:
        save_graph(Path(folder, "step.onnx"))
        lines = subprocess.check_output([engine, my_kernels.PLUGIN, Path(folder, "step.onnx")])
    for name, *words in map(str.split, lines.decode().splitlines()):
        numbers[name] = list(map(float.fromhex, words))

    for name, found in numbers.items():
        if found != numbers["NumPy"]:
            sys.exit(f"{name} disagrees with NumPy")
    print(f"{', '.join(numbers)} give the same {len(numbers['NumPy'])} numbers")


if __name__ == "__main__":
    main()
