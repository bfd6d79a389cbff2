"""Each model's stages as ONNX graphs. The files of `model/` explain the computation.

They are written node by node because a traced graph gives neither INT8 scales that are independent
of the batch nor the attention pattern that TensorRT fuses. Export verifies them.
"""

import numpy as np
import onnx

from triplefx.export.graphs.int8 import Int8Graph
from triplefx.export.graphs.layers import StageGraph
from triplefx.export.weights import WeightFile
from triplefx.registry import load_component
from triplefx.spec import ModelSpec
from triplefx.stage import Stage


def build_graph(
    spec: ModelSpec, stage: Stage, weights: WeightFile, precision: str
) -> onnx.ModelProto:
    graph = (Int8Graph if precision == "int8" else StageGraph)(spec, weights, precision)
    inputs = [
        graph.input(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), tensor.axes)
        for name, tensor in stage.inputs.items()
    ]
    outputs = load_component(spec.kind, "graphs")[stage.name](graph, *inputs)
    for (name, tensor), value in zip(stage.outputs.items(), outputs, strict=True):
        graph.output(name, value, tensor.axes)
    if graph.attention_scores and precision == "fp32" and not stage.is_fused:
        axes = "batch", spec.architecture.heads, "tokens", "tokens"
        graph.output("attention_scores", graph.attention_scores, axes)
    return graph.finish()
