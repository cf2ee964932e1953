"""Writes the models of openvino_test.cpp that no ONNX file can be."""

from pathlib import Path

import numpy as np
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
