"""Casts and gathers by tabi, NumPy and PyTorch, beside memcpy, on one thread.

All are called from Python, read the same source and fill the same target, and must agree on every
bit. They take turns, and each one's best time counts. memcpy reads and writes as many bytes in all
as the conversion does. Only tabi checks the range of integers.
"""

import argparse
import ctypes
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import torch

SIZES = [(256, 256), (2048, 2048), (1999, 2203), (4096, 4096)]
TYPES = {
    "u8": (torch.uint8, np.uint8),
    "i32": (torch.int32, np.int32),
    "i64": (torch.int64, np.int64),
    "f16": (torch.float16, np.float16),
    "bf16": (torch.bfloat16, ml_dtypes.bfloat16),
    "f32": (torch.float32, np.float32),
    "f64": (torch.float64, np.float64),
}
CASTS = ["f32 f16", "f16 f32", "f32 bf16", "bf16 f32", "f64 f32", "i64 i32", "u8 f32"]

capsule_pointer = ctypes.pythonapi.PyCapsule_GetPointer
capsule_pointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
capsule_pointer.restype = ctypes.c_void_p


@dataclass
class Row:
    kind: str
    source: str
    target: str
    shape: tuple[int, ...]
    view: Callable[[Any], Any] = lambda x: x

    @property
    def name(self) -> str:
        types = self.source if self.source == self.target else f"{self.source} to {self.target}"
        return f"{self.kind} {types}"


def rows(m: int, n: int) -> Iterator[Row]:
    for pair in CASTS:
        source, target = pair.split()
        yield Row("cast", source, target, (m, n))
    for dtype in ("u8", "f16", "f32", "f64"):
        yield Row("transpose", dtype, dtype, (m, n), lambda x: x.T)
    yield Row("transpose", "f32", "f16", (m, n), lambda x: x.T)
    yield Row("transpose", "f64", "f32", (m, n), lambda x: x.T)
    for target in ("f32", "f16"):
        for c in (3, 64):
            shape = (2, c, m // c, n // 2)
            yield Row(f"NCHW to NHWC, C={c}", "f32", target, shape, lambda x: x.movedim(1, 3))
        yield Row("slice [:, 8:-8]", "f32", target, (m, n + 16), lambda x: x[:, 8:-8])
        yield Row("slice [:, ::2]", "f32", target, (m, 2 * n), lambda x: x[:, ::2])
        yield Row("broadcast a row", "f32", target, (1, n), lambda x: x.expand(m, n))
        yield Row("broadcast a column", "f32", target, (m, 1), lambda x: x.expand(m, n))
    yield Row("NHWC to NCHW, C=3", "u8", "f32", (2, m // 3, n // 2, 3), lambda x: x.movedim(3, 1))


def as_numpy(tensor: Any, dtype: str) -> Any:
    plain = tensor.view(torch.int16) if dtype == "bf16" else tensor
    return plain.numpy().view(TYPES[dtype][1])


def best_times(runs: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """In microseconds. A turn is several calls, so that none pays for what another left behind."""
    best = dict.fromkeys(runs, math.inf)
    for i in range(rounds):
        # Whichever follows memcpy finds the caches cold, so the order alternates.
        for name, run in list(runs.items())[:: -1 if i % 2 else 1]:
            deadline = time.perf_counter() + 0.003
            calls = 0
            while calls < (3 if best[name] < 20_000 else 1) or time.perf_counter() < deadline:
                start = time.perf_counter_ns()
                run()
                best[name] = min(best[name], (time.perf_counter_ns() - start) / 1000)
                calls += 1
    return best


def measure(library: ctypes.CDLL, row: Row, rounds: int) -> dict[str, float]:
    source = row.view((torch.rand(row.shape) * 255).to(TYPES[row.source][0]))
    target = torch.empty(source.shape, dtype=TYPES[row.target][0])
    capsules = [torch.utils.dlpack.to_dlpack(tensor) for tensor in (source, target)]
    pointers = [ctypes.c_void_p(capsule_pointer(capsule, b"dltensor")) for capsule in capsules]
    arrays = as_numpy(target, row.target), as_numpy(source, row.source)
    runs: dict[str, Callable[[], object]] = {
        "tabi": partial(library.convert, *pointers),
        "NumPy": partial(np.copyto, *arrays, "unsafe"),
        "PyTorch": partial(target.copy_, source),
    }
    expected = source.to(target.dtype)
    for name, run in runs.items():
        target.zero_()
        run()
        if not torch.equal(target, expected):
            raise SystemExit(f"{row.name}: {name} gives other values")

    half = (min(math.prod(row.shape), source.numel()) * source.itemsize + target.nbytes) // 2
    ends = [torch.ones(half, dtype=torch.uint8) for _ in range(2)]
    runs["memcpy"] = partial(ctypes.memmove, ends[0].data_ptr(), ends[1].data_ptr(), half)
    return best_times(runs, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="what conversions.cpp was built into")
    parser.add_argument("--rounds", type=int, default=6, help="turns that each one gets")
    parser.add_argument("--only", default="", help="the rows with this in their size and name")
    options = parser.parse_args()

    torch.set_num_threads(1)
    library = ctypes.CDLL(options.library)
    library.instruction_set.restype = ctypes.c_char_p
    isa = library.instruction_set().decode()
    print(f"Microseconds. tabi with {isa}, NumPy {np.__version__}, PyTorch {torch.__version__}\n")
    print("| size | conversion | tabi | NumPy | PyTorch | memcpy | tabi / the faster peer |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for m, n in SIZES:
        for row in rows(m, n):
            if options.only not in f"{m}x{n} {row.name}":
                continue
            best = measure(library, row, options.rounds)
            times = " | ".join(f"{value:9.1f}" for value in best.values())
            ratio = best["tabi"] / min(best["NumPy"], best["PyTorch"])
            print(f"| {m}x{n} | {row.name:<30} | {times} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
