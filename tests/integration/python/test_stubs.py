import ast
import json
import re
import types

import pytest
from support import PLUGIN, k, python
from tabi._stubs import stubs_for
from test_extension import wrap

CALLS = """\
import numpy as np
import plugin as k
import strict

x = np.ones(4, np.float32)
k.scale(x, factor=2).sum()
k.scale([[1.0, 2.0]], np.float32(2))
k.shift(x, after=x, more=None)
k.append([{"key": x, "value": x}], 1.0)[0]["key"]
k.options(x, 4, stride=(1, 2), mask="causal")
k.with_either(1.0)
k.skips(x=x)
k.skips(None, x)
count: int = k.count_true(x > 0)[0]
strict.scale(x)
k.scale()  # wrong
k.scale(x, fator=2)  # wrong
k.scale(x, "2")  # wrong
k.scale("text")  # wrong
k.scale(None)  # wrong
k.head(x, 1.5)  # wrong
k.options(x, 5)  # wrong
k.options(x, 4, mask="casual")  # wrong
k.options(x, 4, stride=(1, 2, 3))  # wrong
k.append([{"key": x}], 1.0)  # wrong
k.accumulate([1.0], x)  # wrong
strict.scale([1.0])  # wrong
text: str = k.count_true(x > 0)[0]  # wrong
k.skips(x)  # wrong
k.no_such_kernel(x)  # wrong
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("stubs")
    python("-m", "tabi", "stubs", PLUGIN, "-o", made / "plugin.pyi", check=True)
    strict = python("-m", "tabi", "stubs", PLUGIN, "--no-convert", check=True)
    (made / "strict.pyi").write_text(strict.stdout)
    return made


def test_mypy_accepts_the_stubs_and_catches_each_wrong_call(folder):
    (folder / "calls.py").write_text(CALLS)
    # The frameworks' own sources would take mypy a minute.
    (folder / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n[mypy-torch.*,jax.*,sympy.*]\nfollow_imports = skip\n"
    )
    report = python("-m", "mypy", "calls.py", "plugin.pyi", "strict.pyi", cwd=folder).stdout
    wrong = {f"calls.py:{i}" for i, line in enumerate(CALLS.split("\n"), 1) if "# wrong" in line}
    assert set(re.findall(r"^(\S+?:\d+): error", report, re.M)) == wrong, report


def test_text_stays_text(folder):
    source = (folder / "plugin.pyi").read_text()
    functions = {x.name: x for x in ast.parse(source).body if isinstance(x, ast.FunctionDef)}
    assert ast.get_docstring(functions["scale"]).strip() == k.scale.__doc__
    assert set(k.__all__) - set(functions) == {'odd name"', "lambda", "_t"}


def test_stubs_grow_with_the_signature():
    optional = ["optional", "i32"]
    deep = "i32"
    for _ in range(20):
        deep = ["stuple", deep, optional]
    for arg in deep, ["stuple", *[optional] * 500]:
        text = stubs_for(types.SimpleNamespace(f=wrap(json.dumps({"a": [arg], "r": ["i64"]}))))
        assert len(text) < 10_000
        assert ast.parse(text).body[-1].name == "f"


def test_a_module_needs_tabis_functions():
    found = python("-m", "tabi", "stubs", "-m", "os")
    assert found.returncode == 1
    assert found.stderr == "python -m tabi: os: expected tabi's functions, found none\n"


def test_a_missing_file_gets_one_line():
    found = python("-m", "tabi", "stubs", "none.so")
    assert found.returncode == 1
    assert re.fullmatch(r"python -m tabi: none.so: .*\n", found.stderr)
