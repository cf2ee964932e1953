"""Writes decode.onnx, which puts a token's key and value into a cache, and reads one back.

caches.onnx does the same with 60 small caches.
"""

import onnx

MODEL = """
<ir_version: 9, opset_import: ["" : 19]>
decode (float[1, 8, 64] x, int64[1, 1] at, float[n, 8, 64] past_key, float[n, 8, 64] past_value)
    => (float[1, 8, 64] y, float[n, 8, 64] key, float[n, 8, 64] value) {
  key = ScatterND(past_key, at, x)
  value = ScatterND(past_value, at, x)
  y = GatherND(value, at)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), "decode.onnx")

EACH = range(60)
CACHES = f"""
<ir_version: 9, opset_import: ["" : 19]>
caches (float[1, 4] x, int64[1, 1] at, {", ".join(f"float[n, 4] past{i}" for i in EACH)})
    => (float[1, 4] y, {", ".join(f"float[n, 4] present{i}" for i in EACH)}) {{
  {" ".join(f"present{i} = ScatterND(past{i}, at, x)" for i in EACH)}
  y = GatherND(present0, at)
}}
"""

onnx.save(onnx.parser.parse_model(CACHES), "caches.onnx")
