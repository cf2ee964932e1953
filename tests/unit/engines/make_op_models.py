"""Graphs with custom ops, for onnxruntime_ops_test.cpp."""

import onnx

BRANCH = "then_branch = a () => (float[n] t) { t = @shift<offset = 1.0>(x) }"
GRAPHS = {
    "gap": ("float[n] x", 'y = @shift<more = 0.5>(x, "", x)'),
    "last_gap": ("float[n] x", 'y = @shift(x, x, "")'),
    "shaped": ("float[past] x, float[2] z", "y = @join(x, z)"),
    "halved": ("float[n] x", "y = @cast<to = 10>(x)"),
    "doubled": ("float[n] x", "y = @cast<to = 11>(x)"),
    "slip": ("float[n] x", "y = @shift<mroe = 1.0>(x)"),
    "far": ("float[n] x", "[second] y = @shift<offset = 1.0>(x)"),
    "nested": (
        "float[n] x, bool c",
        f"y = If<{BRANCH}, else_branch = b () => (float[n] e) {{ e = Neg(x) }}>(c)",
    ),
}

for name, (inputs, nodes) in GRAPHS.items():
    text = f"""<ir_version: 9, opset_import: ["" : 20, "com.mine" : 1]>
        {name} ({inputs}) => (y) {{ {nodes.replace("@", "com.mine.")} }}"""
    onnx.save(onnx.parser.parse_model(text), f"op_{name}.onnx")
