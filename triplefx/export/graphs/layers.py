"""The encoder and the RNN, as parts of a graph."""

import numpy as np

from triplefx.export.builder import FP16, FP32, GraphBuilder
from triplefx.export.weights import WORDS, WeightFile
from triplefx.model.encoder import MASKED
from triplefx.spec import ModelSpec

GATES = {"GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}  # PyTorch's gates, in ONNX's order


class StageGraph(GraphBuilder):
    """States are (batch * tokens, width) throughout, and FP32 from the last layer on."""

    def __init__(self, spec: ModelSpec, weights: WeightFile, precision: str) -> None:
        super().__init__(weights, precision)
        self.spec, self.encoder_config = spec, spec.architecture
        self.dtype = FP16 if precision == "fp16" else FP32
        self.attention_scores = ""

    def set_batch_shape(self, tokens: str) -> None:
        """Take the batch's size from a (batch, tokens) input."""
        self.batch_and_tokens = self.op("Shape", tokens)
        self.length = self.op("Shape", tokens, start=1)

    def embed(self, ids: str, token_features: str) -> str:
        return self.op(
            "Add",
            self.weight(WORDS, rows=ids),
            self.weight("encoder.shapes.weight", rows=token_features),
        )

    def encode_vectors(self, vectors: str, token_features: str) -> tuple[str, list[str]]:
        """The last layer's states, and what `inner_scores` needs of it."""
        self.set_batch_shape(token_features)
        vectors = self.op("Add", vectors, self.slice_positions("encoder.positions.weight"))
        states = self.op(
            "Reshape",
            self.to_layer_layout(vectors, token_features),
            [-1, self.encoder_config.width],
        )
        states = self.norm("encoder.norm", states)
        for index in range(self.encoder_config.layers):
            name = f"encoder.layers.{index}"
            attended, last_layer = self.attention(name, states)
            states = self.norm(f"{name}.mix_norm", self.op("Add", states, attended))
            projected = self.feed_forward(f"{name}.up", f"{name}.down", states)
            states = self.norm(f"{name}.down_norm", self.op("Add", states, projected))
        return self.from_layer_layout(states), last_layer

    def to_layer_layout(self, vectors: str, token_features: str) -> str:
        """The vectors as the layers take them. `from_layer_layout` is the inverse."""
        self.mask = self.op(
            "Unsqueeze", self.cast(self.padding_mask(token_features), FP32, self.dtype), [1, 2]
        )
        return self.cast(vectors, FP32, self.dtype)

    def from_layer_layout(self, states: str) -> str:
        return self.cast(states, self.dtype, FP32)

    def feed_forward(self, up: str, down: str, states: str) -> str:
        inner = self.op(self.encoder_config.activation.title(), self.linear(up, states, self.dtype))
        return self.linear(down, inner, self.dtype)

    def inner_scores(self, last_layer: list[str]) -> str:
        """A side branch: reading the layer's own scores would undo its fused attention."""
        width = self.encoder_config.width
        qkv = self.reshape_to_batch(self.cast(last_layer[0], self.dtype, FP32), 3 * width)
        queries, keys, _ = self.split(qkv, [width] * 3, 2)
        return self.product(queries, keys, self.encoder_config.head_mean_scale, 3)

    def padding_mask(self, token_features: str) -> str:
        """(batch, tokens): MASKED at padding, else 0."""
        padding = self.op("Cast", self.op("Equal", token_features, np.int32(0)), to=FP32)
        return self.op("Mul", padding, np.float32(MASKED))

    def reshape_to_batch(self, values: str, *last_axes: int) -> str:
        return self.op(
            "Reshape", values, self.op("Concat", self.batch_and_tokens, [*last_axes], axis=0)
        )

    def slice_positions(self, name: str) -> str:
        return self.op("Slice", self.add_initializer(name), [0], self.length, [0])

    def norm(self, name: str, values: str) -> str:
        scale, bias = (self.weight(f"{name}.{part}", self.dtype) for part in ("weight", "bias"))
        return self.op(
            "LayerNormalization", values, scale, bias, epsilon=self.encoder_config.norm_epsilon
        )

    def attention(self, name: str, states: str) -> tuple[str, list[str]]:
        heads, width, dtype = self.encoder_config.heads, self.encoder_config.width, self.dtype
        qkv = self.linear(f"{name}.qkv", states, dtype)
        by_head = self.op(
            "Transpose", self.reshape_to_batch(qkv, 3 * heads, width // heads), perm=[0, 2, 1, 3]
        )
        queries, keys, values = self.split(by_head, [heads] * 3, 1)
        scores = self.product(queries, keys, (width // heads) ** -0.5, 4, dtype)
        probabilities = self.op("Softmax", self.op("Add", scores, self.mask))
        context = self.op("Transpose", self.op("MatMul", probabilities, values), perm=[0, 2, 1, 3])
        self.attention_scores = scores
        return self.linear(f"{name}.mix", self.op("Reshape", context, [-1, width]), dtype), [qkv]

    def rnn(self, name: str, cell: str, layers: int, states: str, lengths: str) -> str:
        """(batch, tokens, inputs) to (batch * tokens, width).

        TensorRT reads an RNN with lengths only if it is FP32 and time-major.
        """
        op, hidden, gates = self.op, self.encoder_config.width // 2, GATES[cell]

        def stack_directions(layer: int, part: str) -> str:
            """Both directions' weights."""
            blocks = []
            for side in range(2):
                weight = self.add_initializer(f"{name}.layers.{layer}.{side}.{part}_l0")
                by_gate = self.split(weight, [hidden] * len(gates), 0)
                blocks.append(
                    op("Unsqueeze", op("Concat", *(by_gate[g] for g in gates), axis=0), [0])
                )
            return op("Concat", *blocks, axis=0)

        options = {"linear_before_reset": 1} if cell == "GRU" else {}
        states = op("Transpose", states, perm=[1, 0, 2])
        for layer in range(layers):
            matrices = stack_directions(layer, "weight_ih"), stack_directions(layer, "weight_hh")
            biases = op(
                "Concat",
                stack_directions(layer, "bias_ih"),
                stack_directions(layer, "bias_hh"),
                axis=1,
            )
            both = op(
                cell, states, *matrices, biases, lengths,
                direction="bidirectional", hidden_size=hidden, **options,
            )  # fmt: skip
            states = op("Reshape", op("Transpose", both, perm=[0, 2, 1, 3]), [0, 0, 2 * hidden])
        return op("Reshape", op("Transpose", states, perm=[1, 0, 2]), [-1, 2 * hidden])
