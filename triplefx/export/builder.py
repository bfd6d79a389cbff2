"""Writing ONNX graphs, and a linear layer in each precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from triplefx.artifacts.bundle import COLUMN_SCALE, MATRIX, RANGE, ROW_SCALE
from triplefx.export.weights import WeightFile

OPSET, IR_VERSION = 20, 9
RUNTIME_OPS = "com.microsoft"
FP32, FP16, INT32 = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32
ZERO_POINT, GELU_ZERO_POINT, GELU_MINIMUM = 128, 16, -0.17


class GraphBuilder:
    """A value is a name. Arrays, and lists of integers, become constants."""

    def __init__(self, weights: WeightFile, precision: str) -> None:
        self.weights, self.precision = weights, precision
        self.graph = helper.make_graph([], "triplefx", [], [])
        self.referenced: set[str] = set()

    def input(self, name: str, dtype: int, shape: Sequence[str | int]) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, name: str, value: str, shape: Sequence[str | int]) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(helper.make_tensor_value_info(name, FP32, shape))

    def op(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(op_type, 1, *inputs, **attributes)[0]

    def ops(self, op_type: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        name = f"{op_type}_{len(self.graph.node)}"
        outputs = [f"{name}.{index}" for index in range(count)]
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.graph.node.append(helper.make_node(op_type, names, outputs, name, **attributes))
        return outputs

    def split(self, value: str, widths: list[int], axis: int) -> list[str]:
        return self.ops("Split", len(widths), value, widths, axis=axis)

    def product(self, left: str, right: str, scale: float, rank: int, dtype: int = FP32) -> str:
        """`scale * left @ right.mT`"""
        if self.precision == "int8":
            return self.op("FusedMatMul", left, right, transB=1, alpha=scale, domain=RUNTIME_OPS)
        # Scaling first keeps FP16 from overflowing, and is the pattern that TensorRT fuses.
        left = self.op("Mul", left, np.array(scale, helper.tensor_dtype_to_np_dtype(dtype)))
        order = [*range(rank - 2), rank - 1, rank - 2]
        return self.op("MatMul", left, self.op("Transpose", right, perm=order))

    def cast(self, value: str, source: int, target: int) -> str:
        return value if source == target else self.op("Cast", value, to=target)

    def add_initializer(self, name: str) -> str:
        """An array of the weights file, as it is there."""
        if name not in self.referenced:
            self.referenced.add(name)
            array = self.weights.arrays[name]
            if array.dtype == np.int8 and self.precision != "int8":
                array = array.view(np.uint8)  # TensorRT takes INT8 constants only in INT8 networks
            tensor = self.graph.initializer.add(
                name=name,
                dims=array.shape,
                data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
                data_location=TensorProto.EXTERNAL,
            )
            location_values = self.weights.name, self.weights.offsets[name], array.nbytes
            for key, value in zip(("location", "offset", "length"), location_values, strict=True):
                tensor.external_data.add(key=key, value=str(value))
        return name

    def weight(self, name: str, dtype: int = FP32, rows: str | None = None) -> str:
        """A weight, or some `rows` of it, as floats. Runtimes fold the conversion as they load."""

        def take(part: str) -> str:
            initializer = self.add_initializer(part)
            return self.op("Gather", initializer, rows) if rows else initializer

        value = take(name)
        if self.weights.arrays[name].dtype == np.int8:
            value = self.op("Cast", value, to=FP32)
            if self.precision != "int8":
                is_negative = self.op("Greater", value, np.float32(127))
                value = self.op("Where", is_negative, self.op("Sub", value, np.float32(256)), value)
            for scale in (name + COLUMN_SCALE, name + ROW_SCALE):
                if scale in self.weights.arrays:
                    value = self.op("Mul", value, take(scale))
        return self.cast(value, FP32, dtype)

    def linear(self, layer: str, values: str, dtype: int = FP32) -> str:
        """`values` is (rows, inputs)."""
        if self.precision != "int8" or self.weights.arrays[layer + MATRIX].dtype != np.int8:
            product = self.op("MatMul", values, self.weight(layer + MATRIX, dtype))
            return self.op("Add", product, self.weight(layer + ".bias", dtype))
        # Neither scale depends on other rows, so a text's result is independent of its batch.
        if layer + MATRIX + ROW_SCALE not in self.weights.arrays:
            return self._linear_with_token_scales(layer, values)
        return self.quantized_linear(layer, self.quantize(self.scale_inputs(layer, values)))

    def get_channel_scaling(self, layer: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inputs are quantized as `values * inverse_scale - offset`. The bias compensates."""
        arrays, name = self.weights.arrays, layer + MATRIX
        inverse_scale = arrays[name + ROW_SCALE][:, 0]
        offset = np.rint(arrays[layer + RANGE].mean(0) * inverse_scale)
        bias = arrays[layer + ".bias"] + offset @ arrays[name] * arrays[name + COLUMN_SCALE]
        return inverse_scale, offset, bias.astype(np.float32)

    def scale_inputs(self, layer: str, values: str) -> str:
        inverse_scale, offset, _ = self.get_channel_scaling(layer)
        scaled = self.op("Mul", values, inverse_scale)
        return self.op("Sub", scaled, offset) if offset.any() else scaled

    def quantize(self, steps: str) -> str:
        return self.op("QuantizeLinear", steps, np.float32(1), np.uint8(ZERO_POINT))

    def quantized_linear(self, layer: str, integers: str) -> str:
        bias = self.get_channel_scaling(layer)[2]
        return self.integer_product(integers, ZERO_POINT, *self.get_quantized_weights(layer), bias)

    def _linear_with_token_scales(self, layer: str, values: str) -> str:
        highest = self.op("ReduceMax", values, [1], keepdims=0)
        step = self.op("Mul", highest, np.float32(1 / (255 - GELU_ZERO_POINT)))
        step = self.op("Max", step, np.float32(-GELU_MINIMUM / GELU_ZERO_POINT))
        zeros = self.op("Expand", np.uint8(GELU_ZERO_POINT), self.op("Shape", step))
        integers = self.op("QuantizeLinear", values, step, zeros, axis=0)
        product = self.integer_product(
            integers, GELU_ZERO_POINT, *self.get_quantized_weights(layer), ""
        )
        product = self.op("Mul", product, self.op("Unsqueeze", step, [1]))
        return self.op("Add", product, self.add_initializer(layer + ".bias"))

    def get_quantized_weights(self, layer: str) -> tuple[str, str]:
        """A layer's INT8 matrix, and the scales of its columns."""
        name = layer + MATRIX
        return self.add_initializer(name), self.add_initializer(name + COLUMN_SCALE)

    def integer_product(self, integers: str, zero: int, matrix: str, scales: Any, bias: Any) -> str:
        inputs = integers, matrix, np.float32(1), scales, np.uint8(zero), np.int8(0), bias
        return self.op("MatMulIntegerToFloat", *inputs, domain=RUNTIME_OPS)

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.graph.initializer)}"
        array = np.array(value, np.int64) if isinstance(value, list | int) else np.asarray(value)
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def finish(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        if self.precision == "int8":
            opsets.append(helper.make_opsetid(RUNTIME_OPS, 1))
        return helper.make_model(
            self.graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="triplefx"
        )


def build_saturation_test(weights: WeightFile) -> onnx.ModelProto:
    """The largest 8-bit product there is, for `int8_saturates`."""
    graph = GraphBuilder(weights, "int8")
    integers = graph.input("integers", onnx.TensorProto.UINT8, ["rows", 64])
    inputs = integers, np.full((64, 64), 127, np.int8), np.float32(1), np.float32(1)
    graph.output(
        "sums", graph.op("MatMulIntegerToFloat", *inputs, domain=RUNTIME_OPS), ["rows", 64]
    )
    return graph.finish()
