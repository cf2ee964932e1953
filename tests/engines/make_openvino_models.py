"""Writes the models of openvino_test.cpp that no ONNX file can be."""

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
