"""Writes the models of onnxruntime_test.cpp."""

from pathlib import Path

import numpy as np
import onnx

ONES = ",".join("1" * 65)
GRAPHS = [
    "add (float[n] a, float[n] b) => (float[n] sum, float[n] difference)"
    "{ sum = Add(a, b) difference = Sub(a, b) }",
    "score (float[n, 4] x, float[4] w) => (float[n] y) { y = MatMul(x, w) }",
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
    "tiled (float[b, 4] x, int64[2] times) => (float[b, 4] y, float[b, 4] wide, float[b, 4] same)"
    "<int64[2] twice = {1, 2}, float[b, 4] t>"
    "{ y = Tile(x, times) t = Tile(x, twice) wide = Neg(t) same = Neg(x) }",
    "branch (bool c, float[b, 4] x, int64[2] times) => (float[b, 4] y) { y = If(c) <"
    "then_branch = t () => (float[b, 4] p) { p = Tile(x, times) },"
    "else_branch = e () => (float[b, 4] q) { q = Neg(x) }> }",
    "scalar (float x) => (float y) { y = Relu(x) }",
    "twice (float[n] x) => (float[n] y, float[n] y, float[n] z, seq(float[n]) s, seq(float[n]) s)"
    "{ y = Neg(x) z = Abs(x) s = SequenceConstruct(x) }",
    "weights () => (float[2, 3] w) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {}",
    "erase (seq(float[2]) xs) => (seq(float[2]) ys) { ys = SequenceErase(xs) }",
    "nothing () => (seq(int64[2]) ys) { ys = SequenceEmpty<dtype = 7>() }",
    "lists (seq(int64[2]) xs) => (seq(int64[2]) xs, seq(int64[2]) ys) { ys = Identity(xs) }",
    "partly (float[n] x) => (float[n] y, seq(float[]) s) { y = Neg(x) s = SequenceEmpty() }",
    "split (float[n] x) => (seq(float[1]) ys) { ys = SplitToSequence(x) }",
    "column (string[n, 2] words) => (string[2, n] turned) { turned = Transpose(words) }",
    "step (float[1] x, int64[1, 1] at, float[n] past) => (float[1] y, float[n] present)"
    "{ present = ScatterND(past, at, x) y = ReduceSum(present) }",
    "grow (float[3, 1] x, float[3, p] past) => (float[3, q] present)"
    "{ present = Concat<axis = 1>(past, x) }",
    "turn (float[n, n] past) => (float[n, n] present) { present = Transpose(past) }",
    "reread (float[n] past) => (float[n] present, float[n] y)"
    "{ present = Neg(past) y = Sub(past, present) }",
    "noise (float[n] x, float[m] like) => (float[n] y)"
    "{ drawn = RandomUniformLike<seed = 1.0>(like) y = Neg(drawn) }",
    "heavy (float[n, 1] x) => (float[n, 1] y, optional(float[n, 1]) again)"
    "<int64[2] size = {1, 256}, int64[1] last = {1}>"
    "{ w = ConstantOfShape<value = float[1] {1}>(size) wide = Mul(x, w) y = ReduceMax(wide, last)"
    "again = Optional(y) }",
    "word (string x) => (string y) { y = Identity(x) }",
    "slow (float[n, n] x) => (float[n, n] y) {"
    + "".join(f"t{i + 1} = MatMul({f't{i}' if i else 'x'}, x) " for i in range(2000))
    + "y = Neg(t2000) }",
    "endless (int64 count, float[1] x) => (float[1] y) { y = Loop<body = once"
    "(int64 i, bool go, float[1] a) => (bool on, float[1] b) { on = Identity(go) b = Neg(a) }>"
    '(count, "", x) }',
    "classes (float[n, 2] x) => (seq(map(int64, float)) numbered, seq(map(string, float)) named) {"
    "numbered = ai.onnx.ml.ZipMap<classlabels_int64s = [10, -2]>(x)"
    'named = ai.onnx.ml.ZipMap<classlabels_strings = ["dog", "cat"]>(x) }',
    "features (map(int64, double) x) => (double[1, 2] y)"
    "{ y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [7, -1]>(x) }",
    f"deep (float[n] x) => (float[n] y, float[{ONES}] odd)"
    f"<int64[65] ones = {{{ONES}}}, float one = {{1}}>"
    "{ y = Neg(x) odd = Expand(one, ones) }",
    "subtract (float[2] a, float[2] b, float[1] unused = {0}) => (float[2] y) { y = Sub(a, b) }",
]
NEWER_GRAPHS = [
    f"{name} ({name}[4] x) => (float[4] y, {name}[4] x) {{ y = Cast<to = 1>(x) }}"
    for name in ("int2", "uint2", "float8e8m0")
]

for graphs, version, opset in (GRAPHS, 9, 19), (NEWER_GRAPHS, 13, 25):
    for graph in graphs:
        more = ', "ai.onnx.ml" : 3' if "ai.onnx.ml" in graph else ""
        model = onnx.parser.parse_model(
            f'<ir_version: {version}, opset_import: ["" : {opset}{more}]>{graph}'
        )
        onnx.save(model, model.graph.name + ".onnx")

# One with weights to seek past, and then the same with those in a file of their own.
model = onnx.parser.parse_model(
    '<ir_version: 9, opset_import: ["" : 19]>'
    "table (int64[n] at) => (float[n] y) { y = Gather(w, at) }"
)
model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(2000, dtype="f4"), "w"))
onnx.save(model, "table.onnx")
Path("external.bin").unlink(missing_ok=True)
onnx.save(model, "external.onnx", save_as_external_data=True, location="external.bin")
