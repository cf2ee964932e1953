"""The functions of plugin.cpp, and others that are made at run time."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest
import tabi

PLUGIN = os.environ["PLUGIN"]
k = tabi.load(PLUGIN)
strict = tabi.load(PLUGIN, convert=False)

# What no host has a place for.
INEXPRESSIBLE = {
    "with_handle": "args.state: {} has no place for a handle",
    "with_either": "args.scale: {} has no place for an Either",
    "with_rows": "args.rows: {} has no place for a list inside a list",
    "keeps": "args.x: {} has no place for an array that the kernel keeps",
    "gives_text": "results[0]: {} has no place for a result that is no array or number",
    "clashes": 'args.a_b: {} has no place for a second input named "a_b"',
}

ELEMENT_TYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *(f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
]


_folder = tempfile.TemporaryDirectory()
_strings = []


def _slots(given, wrap=lambda x: x):
    if isinstance(given, dict):
        return [["named", name, wrap(each)] for name, each in given.items()]
    return list(map(wrap, given))


def described(**signatures):
    """A plugin whose functions do nothing. Each has its arguments and its Outs, as in JSON.

    One that is no signature is left out.
    """
    path = os.path.join(tempfile.mkdtemp(dir=_folder.name), "described.so")
    library = ctypes.CDLL(shutil.copy(os.environ["DESCRIBED"], path))
    for name, (args, outs) in signatures.items():
        text = json.dumps({"a": _slots(args), "r": _slots(outs, lambda x: ["out", x])})
        _strings.extend([name.encode(), text.encode()])
        library.describe(*_strings[-2:])
    return tabi.load(path)


def vector(dim="n", element="f32", **options):
    return ["ndarray", element, 1, dim, *[options] * bool(options)]


def raises(kind, words):
    return pytest.raises(kind, match=re.escape(words))


def python(*args, **options):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, **options)
