"""Writes the models of onnxruntime_test.cpp."""

import onnx

GRAPHS = [
    "add (float[n] a, float[n] b) => (float[n] sum, float[n] difference)"
    "{ sum = Add(a, b) difference = Sub(a, b) }",
    "through (float[n] x) => (float[n] x) {}",
    "mixed (int64[n] ids, float[n, 2] x, double[] any) => (double[] y) { y = Neg(any) }",
    "defaults (float[n] x, optional(float[n]) extra, float[1] bias = {10})"
    "=> (float[n] y, optional(float[n]) echo) { y = Add(x, bias) echo = Identity(extra) }",
    "sequence (seq(float[?]) xs, float[?] x) => (seq(float[?]) ys) { ys = SequenceInsert(xs, x) }",
    "strings (string[n] words) => (string[n] same) { same = Identity(words) }",
    "lookup (float[n] table, int64[m] at) => (float[m] y) { y = Gather(table, at) }",
    "stale (float[n, 2] x) => (float[4, 2] y) { y = Relu(x) }",
    "stale_rank (float[] x) => (float[4] y) { y = Relu(x) }",
    "conflict (float[n, 2] x) => (float[4] y) { y = Relu(x) }",
    "scalar (float x) => (float y) { y = Relu(x) }",
    "twice (float[n] x) => (float[n] y, float[n] y, float[n] z, seq(float[n]) s, seq(float[n]) s)"
    "{ y = Neg(x) z = Abs(x) s = SequenceConstruct(x) }",
    "weights () => (float[2, 3] w) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {}",
    "erase (seq(float[2]) xs) => (seq(float[2]) ys) { ys = SequenceErase(xs) }",
    "nothing () => (seq(int64[2]) ys) { ys = SequenceEmpty<dtype = 7>() }",
    "lists (seq(int64[2]) xs) => (seq(int64[2]) xs, seq(int64[2]) ys) { ys = Identity(xs) }",
    "partly (float[n] x) => (float[n] y, seq(float[]) s) { y = Neg(x) s = SequenceEmpty() }",
    "split (float[n] x) => (seq(float[1]) ys) { ys = SplitToSequence(x) }",
]
NEWER_GRAPHS = [
    f"{name} ({name}[4] x) => (float[4] y, {name}[4] x) {{ y = Cast<to = 1>(x) }}"
    for name in ("int2", "uint2", "float8e8m0")
]

for graphs, version, opset in (GRAPHS, 9, 19), (NEWER_GRAPHS, 13, 25):
    for graph in graphs:
        header = f'<ir_version: {version}, opset_import: ["" : {opset}]>'
        model = onnx.parser.parse_model(header + graph)
        onnx.save(model, model.graph.name + ".onnx")
