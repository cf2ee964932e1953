"""Calls the same checked functions from Python through tabi, tvm-ffi and nanobind."""

import argparse
import importlib.util
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tvm_ffi

Finder = Callable[[str], Any]
FRAMEWORKS = {"torch": torch, "numpy": np}


@dataclass
class Workload:
    name: str
    framework: str
    statement: str  # what is timed, with the function as f
    good: dict[str, Any]
    bad: list[dict[str, Any]]


def workloads(framework: str) -> Iterator[Workload]:
    def zeros(dtype: str, *shape: int) -> Any:
        module = FRAMEWORKS[framework]
        return module.zeros(shape, dtype=getattr(module, dtype))

    rows = {name: zeros("float32", 16, 4) for name in "abc"}
    wrong = [zeros("float32", 16, 5), zeros("float32", 15, 4), zeros("float32", 64)]
    yield Workload("tensors", framework, "f(a, b, c)", rows, [rows | {"c": x} for x in wrong])

    request = {"ids": zeros("int64", 2, 16), "mask": zeros("int64", 2, 16), "opts": (2.5, 3)}
    changes: list[dict[str, Any]] = [{"mask": zeros("int64", 32)}, {"opts": (2.5,)}, {"more": 1}]
    bad: list[dict[str, Any]] = [{"x": request | change} for change in changes]
    # tvm-ffi converts an item when it is read, so all three read both.
    yield Workload("nested", framework, "r = f(x); r['a']; b = r['b']", {"x": request}, bad)

    cache = [(zeros("float16", 1, 8, 4, 128), zeros("float16", 1, 8, 4, 128)) for _ in range(32)]
    layers = [(cache[0][0], zeros("float16", 1, 8, 4, 64)), cache[0][:1]]
    bad = [{"x": [*cache[1:], layer]} for layer in layers]
    yield Workload("kv_cache", framework, "f(x)", {"x": cache}, bad)

    bad = [{"x": x} for x in wrong[::2]]
    for name in "returned", "out":
        yield Workload(name, framework, "y = f(x)", {"x": rows["a"] + 3}, bad)


def load_extension(path: Path) -> Finder:
    spec = importlib.util.spec_from_file_location(path.name.partition(".")[0], path)
    if spec is None or spec.loader is None:
        raise SystemExit(f"{path}: expected a Python extension")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return lambda name: getattr(module, name, None)


def load_tvm_ffi(path: Path) -> Finder:
    module = tvm_ffi.load_module(str(path))

    def find(name: str) -> Any:
        function = getattr(module, name, None)
        if function is not None:
            function.release_gil = False  # as the other two
        return function

    return find


def outcome(work: Workload, function: Any, take_checksum: Callable[[], int]) -> int:
    """What the function makes of the good arguments. It must refuse the bad ones."""
    for arguments in work.bad:
        try:
            exec(work.statement, {"f": function, **arguments})
        except (TypeError, ValueError, RuntimeError):
            continue
        raise SystemExit(f"{work.name}: {function} took arguments that it must refuse")
    take_checksum()
    names = {"f": function, **work.good}
    exec(work.statement, names)
    if "y" in names:
        return int(np.from_dlpack(names["y"])[0])
    return int(names["b"]) if work.name == "nested" else take_checksum()


def measure(work: Workload, libraries: dict[str, Finder], rounds: int) -> dict[str, float]:
    """The best nanoseconds for a call, of interleaved runs of about 2 ms."""
    # To a Python caller an Out is a returned tensor, from the framework's allocator if it has one.
    spellings = [work.name, f"{work.name}_{work.framework}"]
    spellings += [each.replace("out", "returned") for each in spellings]
    functions = {name: next(filter(None, map(find, spellings))) for name, find in libraries.items()}
    outcomes = {
        name: outcome(work, function, libraries[name]("take_checksum"))
        for name, function in functions.items()
    }
    if len(set(outcomes.values())) != 1:
        raise SystemExit(f"{work.name}: the callees disagree: {outcomes}")

    setup = "; ".join(f"{name} = names['{name}']" for name in ["f", *work.good])
    timers = {
        name: timeit.Timer(work.statement, setup, globals={"names": {"f": function, **work.good}})
        for name, function in functions.items()
    }
    counts = {name: 1 + int(0.04 / min(timer.repeat(3, 20))) for name, timer in timers.items()}
    best = dict.fromkeys(timers, float("inf"))
    for _ in range(rounds):
        for name, timer in timers.items():
            best[name] = min(best[name], timer.timeit(counts[name]) / counts[name] * 1e9)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("tabi", "tvm_ffi", "nanobind"):
        parser.add_argument(name, type=Path, help=f"the library built from with_{name}.cpp")
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    libraries = {
        "tabi": load_extension(options.tabi),
        "tvm-ffi": load_tvm_ffi(options.tvm_ffi),
        "nanobind": load_extension(options.nanobind),
    }

    print("Nanoseconds for a call, and in brackets as a multiple of tabi's:\n")
    print(f"| Workload | {' | '.join(libraries)} |\n|{'---|' * (len(libraries) + 1)}")
    for framework in FRAMEWORKS:
        for work in workloads(framework):
            times = measure(work, libraries, options.rounds)
            own = times.pop("tabi")
            peers = " | ".join(f"{time:,.0f} ({time / own:.1f})" for time in times.values())
            print(f"| {work.name}, {framework} | {own:,.0f} | {peers} |", flush=True)


if __name__ == "__main__":
    main()
