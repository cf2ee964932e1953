"""Writes small.onnx, which has the inputs and outputs of distilgpt2.onnx and no weights."""

import onnx

PATHS = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
past = "".join(f', float[1, 12, cached, 64] "past.{path}"' for path in PATHS)
present = "".join(f', float[1, 12, total, 64] "present.{path}"' for path in PATHS)
appends = "".join(f'"present.{path}" = Concat<axis = 2>("past.{path}", new)\n' for path in PATHS)
model = onnx.parser.parse_model(f"""
<ir_version: 9, opset_import: ["" : 19]>
small (int64[1, tokens] input_ids {past}) => (float[64] logits {present})
<int64[2] outer = {{0, 3}}, int64[3] inner = {{0, 1, 2}}, int64[4] shape = {{1, 12, 1, 64}},
 float zero = {{0}}, float one = {{1}}, float end = {{64}}> {{
  numbers = Cast<to = 1>(input_ids)
  column = Unsqueeze(numbers, outer)
  spread = Expand(column, shape)
  steps = Range(zero, end, one)
  angles = Mul(spread, steps)
  new = Sin(angles)
  {appends}
  sums = ReduceSum<keepdims = 0>("present.5.value", inner)
  logits = Cos(sums)
}}""")
onnx.save(model, "small.onnx")
