"""Writes decoder.onnx: a small transformer with random weights, and the names of real exports."""

import numpy as np
import onnx

LAYERS, HEADS, HEAD_SIZE, VOCABULARY, POSITIONS = 2, 2, 8, 64, 256
WIDTH = HEADS * HEAD_SIZE

START = """
  zero = Constant<value_int = 0>()
  one = Constant<value_int = 1>()
  barred = Constant<value_float = -1e9>()
  split = Constant<value_ints = [0, 0, {heads}, {size}]>()
  joined = Constant<value_ints = [0, 0, -1]>()
  column = Constant<value_ints = [1]>()
  past_shape = Shape<start = 2, end = 3>("past_key_values.0.key")
  seq_shape = Shape<start = 1>(input_ids)
  past = Squeeze(past_shape)
  seq = Squeeze(seq_shape)
  total = Add(past, seq)
  positions = Range(past, total, one)
  seen = Range(zero, total, one)
  rows = Unsqueeze(positions, column)
  visible = LessOrEqual(seen, rows)
  words = Gather(embedding, input_ids)
  places = Gather(position, positions)
  x0 = Add(words, places)
"""
PROJECTION = """
  {p}_flat{i} = MatMul(x{i}, {p}_weight{i})
  {p}_split{i} = Reshape({p}_flat{i}, split)
  {p}{i} = Transpose<perm = [0, 2, 1, 3]>({p}_split{i})
"""
ATTENTION = """
  "present.{i}.key" = Concat<axis = 2>("past_key_values.{i}.key", k{i})
  "present.{i}.value" = Concat<axis = 2>("past_key_values.{i}.value", v{i})
  keys{i} = Transpose<perm = [0, 1, 3, 2]>("present.{i}.key")
  scores{i} = MatMul(q{i}, keys{i})
  masked{i} = Where(visible, scores{i}, barred)
  weights{i} = Softmax(masked{i})
  mixed{i} = MatMul(weights{i}, "present.{i}.value")
  turned{i} = Transpose<perm = [0, 2, 1, 3]>(mixed{i})
  out{i} = Reshape(turned{i}, joined)
  x{next} = Add(x{i}, out{i})
"""


def cache(prefix: str, length: str) -> str:
    return ", ".join(
        f'float[batch_size, {HEADS}, "{length}", {HEAD_SIZE}] "{prefix}.{i}.{part}"'
        for i in range(LAYERS)
        for part in ("key", "value")
    )


def main() -> None:
    body = START.format(heads=HEADS, size=HEAD_SIZE)
    shapes = {
        "embedding": (VOCABULARY, WIDTH),
        "position": (POSITIONS, WIDTH),
        "head": (WIDTH, VOCABULARY),
    }
    for i in range(LAYERS):
        body += "".join(PROJECTION.format(p=p, i=i) for p in "qkv")
        body += ATTENTION.format(i=i, next=i + 1)
        shapes |= {f"{p}_weight{i}": (WIDTH, WIDTH) for p in "qkv"}
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 19]>
        main_graph (int64[batch_size, sequence_length] input_ids,
                    {cache("past_key_values", "past_sequence_length")})
            => (float[batch_size, sequence_length, {VOCABULARY}] logits,
                {cache("present", "past_sequence_length + 1")})
        {{ {body} logits = MatMul(x{LAYERS}, head) }}""")
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weight = random.normal(0, 0.4, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, "decoder.onnx")


if __name__ == "__main__":
    main()
