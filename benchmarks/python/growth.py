"""Times the operations on tabi.List and tabi.Dict, and on wide signatures, at two sizes."""

import argparse
import copy
import gc
import importlib.util
import inspect
import json
import pickle
import random
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Operation = Callable[[], object]
# Given the extension and a size, it prepares what is timed.
Case = Callable[[Any, int], Operation]


def keys(size: int) -> list[str]:
    names = [f"k{i}" for i in range(size)]
    random.Random(0).shuffle(names)
    return names


def each(step: Callable[[Any], object], items: Iterable[Any]) -> None:
    for item in items:
        step(item)


def on_list(work: Callable[[Any, range], object]) -> Case:
    def prepare(module: Any, size: int) -> Operation:
        lazy = module.echo(range(size))
        return lambda: work(lazy, range(size))

    return prepare


def on_dict(work: Callable[[Any, list[str]], object], full: bool) -> Case:
    def prepare(module: Any, size: int) -> Operation:
        names = keys(size)
        lazy = module.echo(dict.fromkeys(names if full else [], 1))
        return lambda: work(lazy, names)

    return prepare


def passing(make: Callable[[int], object]) -> Case:
    def prepare(module: Any, size: int) -> Operation:
        value = make(size)
        return lambda: module.echo(value)

    return prepare


def on_function(work: Callable[[Any, dict[str, int]], object], named: bool = True) -> Case:
    def prepare(module: Any, size: int) -> Operation:
        keywords = dict.fromkeys(keys(size), 1)
        args = [["named", name, "i32"] if named else "i32" for name in keywords]
        function = module.declare(json.dumps({"a": args, "r": []}))
        return lambda: work(function, keywords)

    return prepare


def fill(lazy: Any, names: list[str]) -> None:
    each(lambda name: lazy.__setitem__(name, 1), names)


def update(lazy: Any, names: list[str]) -> None:
    lazy.update(dict.fromkeys(names, 1))


CASES: dict[str, Case] = {
    "passing a `list`": passing(lambda size: list(range(size))),
    "passing a `dict`": passing(lambda size: dict.fromkeys(keys(size), 1)),
    "List: n `append`": on_list(lambda x, n: each(x.append, n)),
    "List: n `pop()`": on_list(lambda x, n: each(lambda _: x.pop(), n)),
    "List: n `x[i] = x[i]`": on_list(lambda x, n: each(lambda i: x.__setitem__(i, x[i]), n)),
    "List: `extend`": on_list(lambda x, n: x.extend(n)),
    "List: `reverse`": on_list(lambda x, _: x.reverse()),
    "List: `index`, `count`, `remove`": on_list(
        lambda x, n: (x.index(n[-1]), x.count(0), x.remove(n[-1]))
    ),
    "List: slice, `==`, `repr`": on_list(lambda x, n: (x[::-1], x == list(n), repr(x))),
    "List: `deepcopy`, `pickle`": on_list(lambda x, _: (copy.deepcopy(x), pickle.dumps(x))),
    "List: `clear`": on_list(lambda x, _: x.clear()),
    "Dict: n `d[k] = v`": on_dict(fill, full=False),
    "Dict: n `d[k]`": on_dict(lambda d, names: each(d.__getitem__, names), full=True),
    "Dict: n `popitem`": on_dict(lambda d, names: each(lambda _: d.popitem(), names), full=True),
    "Dict: `update`": on_dict(update, full=False),
    "Dict: `items`, `==`, `repr`": on_dict(
        lambda d, _: (list(d.items()), d == {}, repr(d)), full=True
    ),
    "Dict: `deepcopy`, `pickle`": on_dict(
        lambda d, _: (copy.deepcopy(d), pickle.dumps(d)), full=True
    ),
    "Dict: `clear`": on_dict(lambda d, _: d.clear(), full=True),
    "a call with n keywords": on_function(lambda f, keywords: f(**keywords)),
    "`inspect.signature`, n names": on_function(lambda f, _: inspect.signature(f)),
    "`inspect.signature`, no names": on_function(lambda f, _: inspect.signature(f), named=False),
}


def best_ms(case: Case, module: Any, size: int, rounds: int) -> float:
    times = []
    for _ in range(rounds):
        operation = case(module, size)
        start = time.process_time()
        operation()
        times.append(time.process_time() - start)
    return min(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tabi", type=Path, help="the library built from growth.cpp")
    parser.add_argument("--size", type=int, default=6000, help="the smaller; at most 6553")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    spec = importlib.util.spec_from_file_location("growth", options.tabi)
    if spec is None or spec.loader is None:
        raise SystemExit(f"{options.tabi}: expected a Python extension")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    gc.disable()

    sizes = options.size, 10 * options.size
    print("Milliseconds at two sizes. A ratio of 10 is linear, and 100 is quadratic:\n")
    print(f"| Operation | n = {sizes[0]:,} | n = {sizes[1]:,} | Ratio |\n|---|---|---|---|")
    for name, case in CASES.items():
        small, large = (best_ms(case, module, size, options.rounds) for size in sizes)
        print(f"| {name} | {small:.2f} | {large:.2f} | {large / small:.0f} |", flush=True)


if __name__ == "__main__":
    main()
