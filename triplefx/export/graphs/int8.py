"""The encoder as ONNX Runtime runs it fastest on a CPU, in INT8.

A batch has no padding here. Its rows are token-major instead of batch-major, so that attention
reads each head's vectors in place, without a copy.
"""

import numpy as np

from triplefx.artifacts.bundle import COLUMN_SCALE, MATRIX
from triplefx.export.builder import RUNTIME_OPS, ZERO_POINT
from triplefx.export.graphs.layers import StageGraph

SWAP_BATCH_AND_TOKENS = [1, 0, 2]


class Int8Graph(StageGraph):
    def to_layer_layout(self, vectors: str, token_features: str) -> str:
        return self.op("Transpose", vectors, perm=SWAP_BATCH_AND_TOKENS)

    def from_layer_layout(self, states: str) -> str:
        batch_major = self.op(
            "Transpose",
            self._reshape_token_major(states, self.encoder_config.width),
            perm=SWAP_BATCH_AND_TOKENS,
        )
        return self.op("Reshape", batch_major, [-1, self.encoder_config.width])

    def attention(self, name: str, states: str) -> tuple[str, list[str]]:
        """Attention averages the values, so scaling those scales the next layer's inputs."""
        op, width, qkv, mix = self.op, self.encoder_config.width, f"{name}.qkv", f"{name}.mix"
        scales = self.weights.arrays[qkv + MATRIX + COLUMN_SCALE].reshape(3, width).copy()
        biases = self.get_channel_scaling(qkv)[2].reshape(3, width)
        inverse_scale, offset, _ = self.get_channel_scaling(mix)
        scales[2], biases[2] = scales[2] * inverse_scale, biases[2] * inverse_scale - offset
        matrices = self.split(self.add_initializer(qkv + MATRIX), [width] * 3, 1)
        integers, head_width = (
            self.quantize(self.scale_inputs(qkv, states)),
            width // self.encoder_config.heads,
        )
        parts = [
            self.integer_product(integers, ZERO_POINT, *weights)
            for weights in zip(matrices, scales, biases, strict=True)
        ]
        queries, keys, values = (self._reshape_token_major(part, head_width) for part in parts)
        probabilities = op("Softmax", self._scores(queries, keys, head_width**-0.5))
        context = op("FusedMatMul", probabilities, values, transBatchB=1, domain=RUNTIME_OPS)
        context = op(
            "Reshape",
            op("Transpose", self.quantize(context), perm=SWAP_BATCH_AND_TOKENS),
            [-1, width],
        )
        return self.quantized_linear(mix, context), parts[:2]

    def inner_scores(self, last_layer: list[str]) -> str:
        queries, keys = (
            self._reshape_token_major(part, self.encoder_config.width) for part in last_layer
        )
        return self._scores(queries, keys, self.encoder_config.head_mean_scale)

    def feed_forward(self, up: str, down: str, states: str) -> str:
        """ReLU costs nothing: the first layer's sums are rounded directly to unsigned integers.
        Of the operators that can do that, a convolution of width 1 is the fastest."""
        if self.encoder_config.activation != "relu":
            return super().feed_forward(up, down, states)
        op, one = self.op, np.float32(1)
        scales = self.weights.arrays[up + MATRIX + COLUMN_SCALE]
        bias = (
            np.rint(self.get_channel_scaling(up)[2] / scales).clip(-(2**30), 2**30).astype(np.int32)
        )
        # ONNX Runtime convolves with the channels last, which cancels these transposes.
        integers = op("Unsqueeze", self.quantize(self.scale_inputs(up, states)), [0])
        kernels = op("Unsqueeze", op("Transpose", self.add_initializer(up + MATRIX)), [2])
        steps = op(
            "QLinearConv", op("Transpose", integers, perm=[0, 2, 1]), one, np.uint8(ZERO_POINT),
            kernels, scales * self.get_channel_scaling(down)[0], np.int8(0), one, np.uint8(0), bias,
        )  # fmt: skip
        steps = op("Squeeze", op("Transpose", steps, perm=[0, 2, 1]), [0])
        return self.integer_product(
            steps, 0, *self.get_quantized_weights(down), self.add_initializer(down + ".bias")
        )

    def _reshape_token_major(self, values: str, width: int) -> str:
        return self.op("Reshape", values, self.op("Concat", self.length, [-1, width], axis=0))

    def _scores(self, queries: str, keys: str, scale: float) -> str:
        options = {"transBatchA": 1, "transBatchB": 1, "transB": 1, "alpha": scale}
        return self.op("FusedMatMul", queries, keys, domain=RUNTIME_OPS, **options)
