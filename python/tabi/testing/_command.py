"""`python -m tabi check`."""

import argparse
import collections
import difflib
import inspect
import runpy
import sys
import tempfile
import time
from pathlib import Path
from types import FunctionType
from typing import Any

import hypothesis.configuration

from . import CannotCheck, Failure, check


def check_all(functions: dict[str, Any], options: argparse.Namespace) -> int:
    """Gives the exit code."""
    try:
        plans = _plans(functions, options)
    except ValueError as error:
        print(f"python -m tabi check: {error}", file=sys.stderr)
        return 2
    rows = []
    with tempfile.TemporaryDirectory() as caches:
        hypothesis.configuration.set_hypothesis_home_dir(caches)
        for i, (name, plan) in enumerate(plans.items(), 1):
            start = time.monotonic()
            row = _check(f"[{i}/{len(plans)}] {name}: ", functions[name], plan, options)
            rows.append((name, *row, time.monotonic() - start))
    width = max(map(len, ["function", *plans]))
    print(f"\n{'function':{width}}  examples  seconds  outcome")
    for name, outcome, kind, count, seconds in rows:
        print(f"{name:{width}}  {count:8}  {seconds:7.1f}  {outcome}{kind}")
    counts = collections.Counter(row[1] for row in rows)
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    codes = {"FAILED": 1, "bad options": 2, "not checked": 3}
    return next((code for outcome, code in codes.items() if outcome in counts), 0)


def _read(path: Path, functions: dict[str, Any]) -> dict[str, Any]:
    """What the file sets. It may import its neighbours, as a script may."""
    sys.path.insert(0, str(path.parent))
    try:
        given = runpy.run_path(str(path))
    except Exception as error:
        raise ValueError(f"{path}: expected a Python file that runs, got {error!r}") from error
    unset = functions.keys() - given.keys()
    for name, value in given.items():
        if name not in functions and name[0] != "_" and isinstance(value, dict | FunctionType):
            for near in difflib.get_close_matches(name, unset, 1, 0.85):
                raise ValueError(
                    f"{path}: expected a function's name, such as {near!r}, or one that starts "
                    f"with _, got {name!r}"
                )
    return given


def _plans(functions: dict[str, Any], options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """The keywords of `check` for each function."""
    for name in options.functions:
        if name not in functions:
            raise ValueError(f"{options.source}: expected one of {sorted(functions)}, got {name!r}")
    given = _read(options.options, functions) if options.options else {}
    flags = {
        x: vars(options)[x] for x in ("examples", "seed", "timeout") if vars(options)[x] is not None
    }
    keywords = set(inspect.signature(check).parameters) - {"f", "progress"}
    plans = {}
    for name in options.functions or functions:
        own = given.get(name, {})
        own = {"reference": own} if callable(own) else own
        if not isinstance(own, dict) or not own.keys() <= keywords:
            raise ValueError(
                f"{options.options}: {name}: expected a reference, or a dict of "
                f"{sorted(keywords)}, got {own!r}"
            )
        plans[name] = own | flags
    return plans


def _check(
    label: str, function: Any, plan: dict[str, Any], options: argparse.Namespace
) -> tuple[str, str, int]:
    count = 0
    line = f"\r\x1b[K{label}" if sys.stdout.isatty() else ""

    def progress(done: int) -> None:
        nonlocal count
        count = done
        print(line and f"{line}{done}", end="", flush=True)

    print(label, end="", flush=True)
    try:
        check(function, **plan, progress=progress)
    except Failure as failure:
        print(f"{line}FAILED\n{failure}")
        if options.save:
            path = options.save / f"{function.__name__.replace('/', '_')}.safetensors"
            try:
                failure.save(path)
                print(f"  saved as {path}")
            except OSError as error:
                print(f"  not saved: {error}")
        return "FAILED", f": {failure.kind}", count
    except CannotCheck as error:
        print(f"{line}not checked\n{error}")
        return "not checked", "", count
    except (TypeError, ValueError) as error:
        print(f"{line}bad options\n{error}")
        return "bad options", "", count
    print(f"{line}passed")
    return "passed", ", with a reference" if plan.get("reference") else "", count
