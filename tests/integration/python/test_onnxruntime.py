"""Custom ops in the onnxruntime package, through examples/frameworks/onnxruntime_ops.cpp."""

import os

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support import INEXPRESSIBLE, PLUGIN, described, raises, vector

x = np.arange(4, dtype="f")


def new_options(*plugins, allows_defaults=True):
    made = ort.SessionOptions()
    made.log_severity_level = 4
    made.add_session_config_entry("tabi.domain", "com.mine")
    if allows_defaults:
        made.add_session_config_entry("tabi.allow_unchecked_attributes", "1")
    for plugin in plugins or [PLUGIN]:
        made.add_session_config_entry("tabi.plugin", plugin)
        made.register_custom_ops_library(os.environ["ONNXRUNTIME_OPS"])
    return made


OPTIONS = new_options()


def session(inputs, outputs, nodes, options=OPTIONS):
    """The outputs have no types, so those that a session shows are inferred."""
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 20, "com.mine" : 1]>'
        f"g ({inputs}) => ({outputs}) {{ {nodes.replace('@', 'com.mine.')} }}"
    )
    return ort.InferenceSession(model.SerializeToString(), options)


def run(node, **arrays):
    words = {"float32": "float", "float16": "float16", "bool": "bool", "float64": "double"}
    inputs = [f"{words[a.dtype.name]}{['?'] * a.ndim} {name}" for name, a in arrays.items()]
    made = session(", ".join(inputs).replace("'", ""), node.partition("=")[0], node)
    return [y.tolist() for y in made.run(None, arrays)]


def test_values_arrive_and_return():
    assert run("y = @scale(x)", x=x) == [[0, 2, 4, 6]]
    assert run("y = @scale<factor = 0.5>(x)", x=x) == [[0, 0.5, 1, 1.5]]
    assert run("y = @scale<factor = 3>(x)", x=x) == [[0, 3, 6, 9]]
    assert run("y = @add(a, a)", a=x.astype("e")) == run("y = @add(a, a)", a=x) == [[0, 2, 4, 6]]
    assert run("y = @shift(x)", x=x) == [x.tolist()]
    assert run('y = @shift<more = 1.0>(x, "", x)', x=x) == [[1, 12, 23, 34]]
    assert run("y = @total(x, x, x)", x=x) == [[0, 3, 6, 9]]
    assert run("a, b = @negate_all(x, z)", x=x[:1], z=x[1:2]) == [[0], [-1]]
    assert run("y = @options<bits = 4>(x)", x=x) == [[4, 1, 2, 0.75, 0, 0, float("inf"), 9]]
    given = 'bits = 8, stride = [3, 4], weights = [1.5], flip = 1, mask = "causal", limit = -1.5'
    assert run(f'y = @options<{given}, label = "">(x)', x=x) == [[8, 3, 4, 1.5, 1, 1, -1.5, 0]]
    assert run("n, half = @count_true(b)", b=x > 0) == [3, 1.5]
    assert run("y = @positive(x)", x=x - 1) == [[1, 2]]
    rows = np.arange(15, dtype="f").reshape(3, 5)
    assert run("y = @copy_columns(x)", x=rows) == run("y = @pad_rows(x)", x=rows) == [rows.tolist()]


def test_a_writable_array_is_another_output():
    given = np.ones(4, "f")
    assert run("y = @accumulate(s, x)", s=given, x=x) == [[1, 2, 3, 4]]
    assert given.tolist() == [1] * 4
    assert run("y, c, d = @swap_in(x, a, b)", x=x[:1], a=x[1:2], b=x[2:3]) == [[3], [0], [0]]


def test_outputs_are_written_in_place():
    made = session("float[4] w, float[4] x", "low, after", "low, after = @addresses(w, x)")
    written, low = np.ones(4, "f"), np.zeros(3, "uint32")
    binding = made.io_binding()
    for name, array in ("w", written), ("x", x):
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    for name, array in ("low", low), ("after", written):
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    made.run_with_iobinding(binding)
    assert low.tolist() == [each.ctypes.data % 2**32 for each in (written, x, low)]


@pytest.mark.parametrize(
    ("inputs", "node", "wanted"),
    [
        ("float[b, 3, n] x", "y = @scale(x)", [("float", ["b", 3, "n"])]),
        ("float16[n] a", "y = @add(a, a)", [("float16", ["n"])]),
        ("float[2] a, float[3] b", "y = @join(a, b)", [("float", [5])]),
        ("float[past] a, float[1] b", "y = @join(a, b)", [("float", ["(past + 1)"])]),
        ("float[n] x", "y = @head<count = 3>(x)", [("float", [3])]),
        ("float[n] x", "y = @fold(x)", [("float", [1, "n"])]),
        ("float[2, 3, n] x", "y = @fold(x)", [("float", [6, "n"])]),
        ("float[n] x", "y = @head(x)", [("float", [2])]),
        ("float[n] x", "y = @convert_to(x)", [("float16", ["n"])]),
        ("float[n] x", "y = @convert_to<dtype = 1>(x)", [("float", ["n"])]),
        ("float[n] x", 'y = @shift(x, "", x)', [("float", ["n"])]),
        ("float[n] x", "y, z = @swap_in(x, x)", [("float", ["n"])] * 2),
        ("bool[n] x", "y, z = @count_true(x)", [("int64", []), ("float", [])]),
        (
            "float[rows, 8] x, float[2] w",
            "y, first, i = @pool(x, w)",
            [("float", [2, 8]), ("float", ["rows"]), ("int32", ["(rows / 2)"])],
        ),
    ],
)
def test_types_and_shapes_are_inferred(inputs, node, wanted):
    found = session(inputs, node.partition("=")[0], node).get_outputs()
    assert [(y.type, y.shape) for y in found] == [(f"tensor({t})", shape) for t, shape in wanted]


def test_two_plugins_share_a_domain(capfd):
    other = described(
        longer=([vector()], [vector(["sum", "n", 1])]), scale=([vector()], [vector()])
    )
    options = new_options(PLUGIN, other.__file__)
    assert 'scale: ONNX Runtime has an op of that name in "com.mine"' in capfd.readouterr().err
    made = session("float[4] x", "y, z", "y = @scale(x) z = @longer(y)", options)
    y, z = made.run(None, {"x": x})
    assert (y.tolist(), z.shape) == ([0, 2, 4, 6], (5,))


@pytest.mark.parametrize("dim", [["max", "n", "m"], ["difference", ["sum", "n", "m"], "m"]])
def test_the_names_of_dims_stay_short(dim):
    options = new_options(described(f=([vector(), vector("m")], [vector(dim)])).__file__)
    nodes = " ".join(f"n{i} = Neg(x{i}) x{i + 1} = @f(x{i}, n{i})" for i in range(22))
    made = session("float[n] x0", "x22", nodes, options)
    assert len(made.get_outputs()[0].shape[0]) < 300
    assert made.run(None, {"x0": x})[0].shape == (4,)


def test_a_default_is_not_used_where_attributes_cannot_be_checked():
    options = new_options(allows_defaults=False)
    for node in "y = @scale<multiplier = 5.0>(x)", "y = @shift<extra = 5.0>(x)":
        with raises(Exception, 'config entry "tabi.allow_unchecked_attributes" to "1"'):
            session("float[4] x", "y", node, options)
    made = session("float[4] x", "y", "y = @scale<factor = 5.0>(x)", options)
    assert made.run(None, {"x": x})[0].tolist() == [0, 5, 10, 15]


def test_unknown_sizes_are_not_taken_for_equal():
    nodes = "a = @positive(x) n = Neg(x) b = @positive(n) y = Concat<axis = 0>(a, b)"
    made = session("float[] x", "y", nodes)
    assert made.run(None, {"x": x - 1})[0].tolist() == [1, 2, 1]
    made = session("float[] x", "y", "a = @scale(x) y = Shape(a)")
    assert made.run(None, {"x": x.reshape(2, 2)})[0].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("y = @scale<fator = 1.0>(x)", 'unknown attribute "fator" (did you mean "factor"?)'),
        ("y = @scale<facotr = 1>(x)", 'scale: unknown attribute "facotr"'),
        ("y = @scale<Factor = 1.0>(x)", 'scale: unknown attribute "Factor"'),
        ("y = @head<Count = 1.0>(x)", 'head: unknown attribute "Count"'),
        ("y = @shift<before = 1.0>(x)", 'shift: unknown attribute "before"'),
        ("y = @scale<alpha = 1.0>(x)", 'scale: unknown attribute "alpha"; expected "factor"'),
        ("y = @options<bits = 4, strides = [1, 1]>(x)", 'unknown attribute "strides"'),
        ("y = @options<width = 4>(x)", 'options: args.bits: missing attribute "bits"'),
        ('y = @scale<factor = "2">(x)', 'the attribute "factor" must be of the type FLOAT'),
        ("y = @options<bits = 4.0>(x)", 'the attribute "bits" must be of the type INT'),
    ],
)
def test_a_wrong_attribute_is_refused_when_the_session_is_made(node, words):
    with raises(Exception, words):
        session("float[4] x", "y", node)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("y = @fails<throws = 0>(x)", "fails: it did not converge"),
        ("y = @fails<throws = 1>(x)", "fails: threw an exception: out of luck"),
        ("y = @fails<throws = 2>(x)", "fails: args.throws: must be a bool"),
        ("y = @add(x, z)", "add: args.b: axis 0 (n) must be 4 as in args.a axis 0, found 3"),
        ("y = @options<bits = 5>(x)", "options: args.bits: must be"),
        ("y = @head<count = 5>(x)", "head: m <= n fails"),
        ("y, a, b = @pool(x, z)", "pool: args.x: rank must be 2"),
        ("y = @negate_all(x, x)", "negate_all: results[0]: the node must have an output 1"),
        (f"y = @negate_all({', '.join('x' * 40)})", "the node must have an output 1"),
        (f"y, w = @swap_in({', '.join('x' * 40)})", "the node must have an output 2"),
        ("y, w = @negate_all(x)", "negate_all: the node must have 1 output, found 2"),
    ],
)
def test_an_error_is_onnxruntimes_own(node, words):
    with raises(Exception, words) as caught:
        run(node, x=x, z=x[1:])
    assert caught.type.__module__.startswith("onnxruntime")


def test_what_onnx_cannot_express_is_refused_by_name(capfd):
    new_options()
    lines = capfd.readouterr().err.splitlines()
    reasons = {name: words.format("ONNX Runtime") for name, words in INEXPRESSIBLE.items()} | {
        "append": "args.past.key: ONNX Runtime has no place for a list of arrays that is optional,",
        "writes_aligned": "args.x: ONNX Runtime has no place for a Writable array that is aligned",
        "writes_columns": "args.x: ONNX Runtime has no place for a Writable array whose axes have",
        "sum_firsts": "args.gaps: ONNX Runtime has no place for a list of optional values",
        "does_nothing": "ONNX Runtime drops a call that has no result",
    }
    assert len(lines) == len(reasons)
    for name, reason in reasons.items():
        start = f"tabi: warning: not registered: {name}: {reason}"
        assert any(line.startswith(start) for line in lines), name
