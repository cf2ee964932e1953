"""Writes each of the onnx package's operator tests as a model, and one that gives its inputs."""

import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

NEWEST_IR = 13  # that ONNX Runtime 1.24 reads
RANDOM = ("bernoulli", "random", "training_dropout")


def constant(value, name):
    if not isinstance(value, onnx.TensorProto):
        value = numpy_helper.from_array(np.asarray(value))
    value.name = name
    return value


def inputs_model(graph, values):
    nodes, constants, outputs = [], [], []
    for info, value in zip(graph.input, values, strict=False):
        if value is None:
            continue
        kind = (
            info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type
        )
        outputs.append(helper.make_value_info(info.name, kind))
        if not isinstance(value, list):
            constants.append(constant(value, info.name))
        elif value:
            items = [constant(item, f"{info.name}/{i}") for i, item in enumerate(value)]
            constants += items
            nodes.append(
                helper.make_node("SequenceConstruct", [x.name for x in items], [info.name])
            )
        else:
            element = kind.sequence_type.elem_type.tensor_type.elem_type
            nodes.append(helper.make_node("SequenceEmpty", [], [info.name], dtype=element))
    made = helper.make_graph(nodes, "inputs", [], outputs, constants)
    return helper.make_model(
        made, ir_version=NEWEST_IR, opset_imports=[helper.make_opsetid("", 25)]
    )


warnings.simplefilter("ignore")
folder = Path("onnx_cases")
folder.mkdir(exist_ok=True)
names = []
for case in collect_testcases(None):
    if any(word in case.name for word in RANDOM):
        continue
    case.model.ir_version = min(case.model.ir_version, NEWEST_IR)
    onnx.save(case.model, folder / f"{case.name}.onnx")
    if case.model.graph.input:
        onnx.save(
            inputs_model(case.model.graph, case.data_sets[0][0]), folder / f"{case.name}.inputs"
        )
    names.append(case.name)
Path("onnx_cases.txt").write_text("\n".join(names))
