"""The functions of plugin.cpp."""

import os
import re
import subprocess
import sys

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


def raises(kind, words):
    return pytest.raises(kind, match=re.escape(words))


def python(*args, **options):
    return subprocess.run([sys.executable, *args], capture_output=True, text=True, **options)
