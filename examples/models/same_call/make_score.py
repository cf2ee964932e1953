"""Writes score.onnx."""

import onnx

MODEL = """
<ir_version: 9, opset_import: ["" : 19]>
score (float[n, 4] x, float[4] w) => (float[n] y) { y = MatMul(x, w) }
"""

onnx.save(onnx.parser.parse_model(MODEL), "score.onnx")
