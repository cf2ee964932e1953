"""Writes the models that the tool's tests bind. Each output is the negative of an input."""

import onnx
from onnx import TensorProto, helper

ODD = [
    *[
        "class",
        "errno",
        "NULL",
        "input:0",
        "input_0",
        "input/0",
        "9",
        "_",
        "a__b",
        "std",
        "Outputs",
    ],
    *[
        "Main",
        "tabi_keys",
        'x"); int main(){} //',
        "back\\",
        "new\nline",
        "*/ ??/",
        "ünï",
        "\x1b[2J",
    ],
    *["a", "a.b", "c.", ".d", "e..f", "g.0", "g.2", "h.1", "i.class.0", "i.class.1", "i.I"],
    *[f"wide.m{i}" for i in range(33)],
]


def save(name, pairs):
    def info(name, dims):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)

    nodes = [helper.make_node("Neg", [x], [y]) for x, y, _ in pairs]
    inputs = {x: info(x, dims) for x, _, dims in pairs}
    graph = helper.make_graph(
        nodes, name, list(inputs.values()), [info(y, dims) for _, y, dims in pairs]
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    onnx.save(model, f"{name}.onnx")


cache = [
    (f"{i}.{part}", ["batch size", f"unk__{i}" if part == "key" else "?"])
    for i in range(32)
    for part in (("value", "key") if i == 5 else ("key", "value"))
]
save(
    "layers",
    [("ids", "logits", ["batch size", 2])]
    + [(f"past.{x}", f"present.{x}", dims) for x, dims in cache],
)
dims = ["int", 'n">; //', "a + b"]
save("odd", [("for", name, dims) for name in ODD])
