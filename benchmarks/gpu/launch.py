"""Times a launch from Python beside the peers', and PyTorch's own conversions.

Usage: launch.py FOLDER, which has what .ci/gpu builds.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tabi
import torch


def microseconds(
    actions: dict[str, Callable[[], Any]], batch: int, *, waits: bool
) -> dict[str, float]:
    """The median of 21 batches. The actions take turns, so that noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(21):
        for name, action in actions.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(batch):
                action()
            if waits:
                torch.cuda.synchronize()
            times[name].append((time.perf_counter() - start) / batch * 1e6)
    return {name: statistics.median(each) for name, each in times.items()}


def launches(folder: Path) -> None:
    kernels = tabi.load(folder / "kernels.so")
    torch.ops.load_library(folder / "with_torch.so")
    ways: dict[str, Any] = {
        "tabi": kernels,
        "tabi's operator": tabi.torch.register(kernels, "timed"),
        "TORCH_LIBRARY": torch.ops.by_hand,
    }
    if (folder / "with_tvm_ffi.so").exists():
        import tvm_ffi

        ways["tvm-ffi"] = tvm_ffi.load_module(str(folder / "with_tvm_ffi.so"))
    x, y = torch.ones(256, device="cuda"), torch.ones(256, device="cuda")
    for title, name, args in ("a launch", "twice_to", (x, y, 0)), ("a new result", "twice", (x, 0)):
        calls: dict[str, Any] = {
            way: functools.partial(getattr(f, name), *args) for way, f in ways.items()
        }
        times = microseconds(calls, 400, waits=False)
        print(f"{title} from Python|" + ", ".join(f"{way} {t:.2f} us" for way, t in times.items()))


def conversions() -> None:
    side = 8192
    wide = torch.ones(side, side, device="cuda")
    half, brain = wide.half(), wide.bfloat16()
    pairs = {
        "f32 to f16": (wide, half),
        "f32 to bf16": (wide, brain),
        "bf16 to f32": (brain, wide),
        "a slice of rows in f16": (half.repeat(1, 2)[:, :side], half),
        "a transpose in f32": (wide.T, wide),
        "a transpose in f16": (half.T, half),
    }
    copies: dict[str, Any] = {
        name: functools.partial(torch.empty_like(like).copy_, source)
        for name, (source, like) in pairs.items()
    }
    for name, taken in microseconds(copies, 10, waits=True).items():
        print(f"{name}, in PyTorch|{taken:.0f} us")


if __name__ == "__main__":
    launches(Path(sys.argv[1]))
    conversions()
