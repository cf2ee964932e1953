"""`tabi diff`."""

import json
import os
import re
import subprocess
from pathlib import Path

from test_command import FILES, LAYERS, tabi

ROOT = Path(__file__).parents[3]


def array(*dims, element="f32", **options):
    return ["ndarray", element, len(dims), *dims, *([options] if options else [])]


def function(*results, where=(), **args):
    named = [["named", name, each] for name, each in args.items()]
    return {"a": named + ([["where", *where]] if where else []), "r": [["out", x] for x in results]}


def overloads(common, *each):
    return common | {"overloads": each}


N, M = array("n"), array("m")
HALF, REAL = array("n", element="f16"), array("n", element=["typevar", "T", "f32", "f16"])
BOTH = overloads(function(REAL, x=REAL), function(N, x=N), function(HALF, x=HALF))


def multiple(k):
    return function(x=N, where=[["==", ["mod", "n", k], 0]])


def bounded(k):
    return function(x=N, where=[["<=", "n", k]])


def aliasing(*places):
    return function(x=N, y=N) | {"r": [["out", N, ["may_alias", *places]]]}


def scaled(scale):
    return function(x=N, scale=scale)


# The first of each pair is the stricter. Going back to it gives this line.
LOOSENED = [
    (function(array(4), x=array(4)), function(N, x=N), "are refused: args.x: axis 0 must be 4"),
    (function(N, x=N), function(REAL, x=REAL), "are refused: args.x: element type must be f32"),
    (function(N, x=N), BOTH, "no longer bind: args.x: the element type is declared as f16"),
    (function(x=N, y=N), function(x=N, y=M), "are refused: args.y: axis 0 (n) must be"),
    (function(x=array(["product", 2, "n"])), function(x=N), "are refused: args.x: axis 0 (2*n)"),
    (multiple(8), multiple(4), "are refused: n % 8 == 0 fails: n = 4"),
    (bounded(9000), bounded(9001), "are refused: n <= 9000 fails: n = 9001"),
    (function(x=N), function(x=array("n", layout="strided")), "axis 0 must have stride 1"),
    (function(x=array("n", align=16)), function(x=N), "aligned to 16 bytes"),
    (function(x=N), function(x=array("n", device="any")), "are refused: args.x: "),
    (function(x=array("n", disjoint=True)), function(x=N), "args.x overlaps another argument"),
    (function(x=["owned", N]), function(x=N), "callers that lend args.x are refused"),
    (function(x=array("n", writable=True)), function(x=N), "declared as read-only"),
    (function(x=N), function(x=["optional", N]), "no longer bind: args.x"),
    (function(x=["choice", "a"]), function(x=["choice", "a", "b"]), 'found "b"'),
    (function(x=["extent", "n"]), function(x="i64"), "are refused: args.x: "),
    (function(x=N), scaled(["default", "f32", 1.0]), 'the callee has no "scale"'),
    (scaled("f32"), scaled(["default", "f32", 1.0]), "leave out args.scale are refused"),
    (
        function(h=["handle", "h"], d=["dtype", ["typevar", "T", "f16"]], x=array(2, element="i1")),
        function(
            h=["handle", "h"], d=["dtype", ["typevar", "T", "f16", "f32"]], x=array(2, element="i1")
        ),
        "are refused: args.d: ",
    ),
]
BROKEN = [
    (function(x=N, y=N), function(y=N, x=N), "args.x has moved from place 0 to 1"),
    (function(x=N), scaled("f32"), "no longer bind: args.scale: the callee's f32 is not"),
    (scaled(["default", "f32", 1.0]), scaled(["default", "f32", 2.0]), "get 2.0 in place of 1.0"),
    (function(N, x=N, y=M), function(M, x=N, y=M), "results[0]: is declared as f32[n], here"),
    (function(N, x=N), function(x=N) | {"r": [array(None)]}, "may refuse results[0]: it was"),
    (aliasing(0), function(N, x=N, y=N), "over argument 0 are refused: no MayAlias"),
    (aliasing(0, 1), aliasing(0), "over argument 1 are refused: no MayAlias"),
    (aliasing(0), aliasing(1), "over argument 0 are refused: no MayAlias"),
]


FUNCTION = '&(TabiFunction){{sizeof(TabiFunction), "f{:02}", {}, call, 0, {}}}'
PLUGIN = """#include <tabi/abi.h>
static TabiError* call(void* s, const TabiContext* c, const TabiValue* a, size_t n, TabiValue* r,
                       size_t m) {{ return 0; }}
static const TabiFunction* const all[] = {{{}}};
static const TabiModule module = {{sizeof module, 1, 0, all, sizeof all / sizeof *all}};
TABI_PLUGIN_API const TabiModule* tabi_module(void) {{ return &module; }}
"""


def diff(folder, pairs, status):
    """What it prints of each pair. The command is slow to start, so two plugins hold them all."""
    for side, name in enumerate(["old.so", "new.so"]):
        functions = [
            FUNCTION.format(i, json.dumps(json.dumps(x)), len(x["r"]))
            for i, x in enumerate(pair[side] for pair in pairs)
        ]
        command = [
            "cc",
            "-shared",
            "-fPIC",
            "-xc",
            "-",
            "-o",
            folder / name,
            f"-I{ROOT}/include",
            f"-I{os.environ['DLPACK']}",
        ]
        subprocess.run(command, input=PLUGIN.format(",".join(functions)), text=True, check=True)
    printed = tabi("diff", folder / "old.so", folder / "new.so", status=status)
    return re.split(r"^f\d+: ", printed, flags=re.M)[1:]


def test_a_contract_may_be_loosened(tmp_path):
    verdicts = [each.split()[0] for each in diff(tmp_path, LOOSENED, 0)]
    assert verdicts == ["compatible"] * len(LOOSENED)


def test_it_says_which_callers_break(tmp_path):
    cases = [(loose, strict, line) for strict, loose, line in LOOSENED] + BROKEN
    for (*_, line), printed in zip(cases, diff(tmp_path, cases, 1), strict=True):
        assert printed.startswith("BREAKS\n")
        assert line in printed


def test_plugins_and_models_are_compared_by_function():
    plugin = os.environ["PLUGIN"]
    assert tabi("diff", plugin, plugin).endswith("triple_any: same\n4 of 4 keep their callers\n")
    printed = tabi("diff", plugin, LAYERS, status=1)
    assert "halve: BREAKS\n  callers no longer find it\n" in printed
    assert printed.endswith("layers: new\n0 of 4 keep their callers\n")
    assert "no longer bind: args.ids" in tabi("diff", LAYERS, FILES / "decoder.onnx", status=1)
    assert "missing.so: " in tabi("diff", plugin, "missing.so", status=1)
    assert "newer is required" in tabi("diff", plugin, status=2)
