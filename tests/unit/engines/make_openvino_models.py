"""Writes the models of openvino_test.cpp that no other test needs."""

from pathlib import Path

import numpy as np
import onnx
import openvino as ov
import openvino.opset13 as ops

x = ops.parameter(ov.PartialShape([ov.Dimension(2, 8), 2]), np.float32, name="x")
x.output(0).get_tensor().set_names({"x", "input"})
y = ops.relu(x)
y.output(0).get_tensor().set_names({"y"})
ov.save_model(ov.Model([y], [x], "ranged"), "ranged.xml")

x = ops.parameter([-1], np.float32, name="x")
y = ops.relu(x)
ov.save_model(ov.Model([ops.result(y), ops.result(y)], [x], "repeated"), "repeated.xml")

x = ops.parameter([1], np.float32, name="x")
total = ops.add(ops.read_value(x, "total", np.float32, [1]), x)
ov.save_model(
    ov.Model([ops.result(total)], [ops.assign(total, "total")], [x], "stateful"), "stateful.xml"
)

words = ops.parameter([1], ov.Type.string, name="words")
ov.save_model(ov.Model([ops.result(words)], [words], "words"), "words.xml")

x = ops.parameter([1], np.int64, name="x")
ov.save_model(ov.Model([ops.reduce_l2(x, [0])], [x], "norm"), "norm.xml")

# By the type of the arguments a and b: the results, and the nodes that make them.
NUMBERS = {
    "int64": (
        "int64 sum rest most shifted masked dot added scaled placed large padded whole least "
        "chosen power, float looked_up",
        """sum = Add(a, b) rest = Mod(a, b) most = Max(a, far)
        shifted = Add(a, far) masked = BitwiseAnd(a, far)
        dot = Einsum<equation = "i,i->i">(a, b)
        added = ScatterElements<reduction = "add">(a, zero, b)
        scaled = ScatterElements<reduction = "mul">(a, zero, b)
        placed = ScatterElements(a, zero, b)
        both = Concat<axis = 0>(a, b) length = Shape(both) large = Mul(length, huge)
        scalar = Squeeze(b, zero) padded = Pad(a, sides, odd)
        whole = Slice(a, zero, end)
        some = Greater(a, zero) kept = Where(some, a, end) least = ReduceMin(kept)
        less = Less(a, b)
        chosen = If(less) <then_branch = t () => (int64[n] p) { p = Mul(a, b) },
                           else_branch = e () => (int64[n] q) { q = Add(a, b) }>
        power = Loop<body = once (int64 i, bool go, int64[n] x) => (bool on, int64[n] y)
                     { on = Identity(go) y = Mul(x, a) }>(scalar, "", a)
        row = Gather(table, a) looked_up = Cast<to = 1>(row)""",
    ),
    "int32": ("int32 dot", "product = MatMul(a, b) dot = Unsqueeze(product, zero)"),
    "uint32": ("float gap", "difference = Sub(a, b) gap = Cast<to = 1>(difference)"),
    "int8": ("int8 padded", "scalar = Squeeze(b, zero) padded = Pad(a, sides, scalar)"),
    "uint8": ("uint8 sum", "sum = Add(a, b)"),
    "double": (
        "double ratio scaled",
        "square = Mul(a, a) ratio = Div(b, square) small = Mul(a, tiny) scaled = Mul(small, b)",
    ),
}
CONSTANTS = (
    "int64 far = {3000000000}, int64[2] table = {5000000000, 7}, int64[1] zero = {0},"
    "int64[1] huge = {1500000000}, int64[2] sides = {1, 0}, double tiny = {1e-50},"
    "int64 odd = {16777217}, int64[1] end = {9223372036854775807}"
)
for dtype, (results, nodes) in NUMBERS.items():
    groups = [group.split() for group in results.split(",")]
    outputs = ", ".join(f"{kind}[?] {name}" for kind, *names in groups for name in names)
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 19]> numbers ({dtype}[n] a, {dtype}[n] b)'
        f"=> ({outputs}) <{CONSTANTS}> {{ {nodes} }}"
    )
    onnx.save(model, f"numbers_{dtype}.onnx")


def message(*fields):
    """A protocol buffer of (number, value) pairs. Its integers are below 128."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += bytes([number << 3, value])
            continue
        high, low = divmod(len(value), 128)
        encoded += bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + value
    return encoded


def entry(key, *fields):
    return message((1, key), (2, message(*fields)))


# A SavedModel of y = x + x for ten floats, by the field numbers in TensorFlow's .proto files.
FLOAT = 1
ten = entry(b"shape", (7, message((2, message((1, 10))))))
x = message((1, b"x"), (2, b"Placeholder"), (5, entry(b"dtype", (6, FLOAT))), (5, ten))
y = message((1, b"y"), (2, b"AddV2"), (3, b"x"), (3, b"x"), (5, entry(b"T", (6, FLOAT))))
ports = (1, entry(b"x", (1, b"x:0"), (2, FLOAT))), (2, entry(b"y", (1, b"y:0"), (2, FLOAT)))
graph = message(
    (1, message((4, b"serve"))),
    (2, message((1, x), (1, y))),
    (5, entry(b"serving_default", *ports)),
)
Path("doubles").mkdir(exist_ok=True)
Path("doubles/saved_model.pb").write_bytes(message((1, 1), (2, graph)))
