"""The stages of `model/paper.py`."""

import numpy as np

from triplefx.export.builder import INT32
from triplefx.export.graphs.layers import StageGraph
from triplefx.export.weights import WORDS
from triplefx.model.paper import RNN_LAYERS, get_rnn_cell
from triplefx.text.tokens import PROMPT


def encode(graph: StageGraph, ids: str, token_features: str) -> list[str]:
    op = graph.op
    is_prompt = op("Equal", token_features, np.int32(PROMPT))
    words = graph.weight(WORDS, rows=op("Where", is_prompt, np.int32(0), ids))
    prompts = graph.weight("prompts.weight", rows=op("Where", is_prompt, ids, np.int32(0)))
    vectors = op("Where", op("Unsqueeze", is_prompt, [2]), prompts, words)
    segments = graph.weight("encoder.shapes.weight", rows=op("Cast", is_prompt, to=INT32))
    states, last_layer = graph.encode_vectors(op("Add", vectors, segments), token_features)
    return [graph.inner_scores(last_layer), states]


def score_outer(graph: StageGraph, states: str, state_indices: str, lengths: str) -> list[str]:
    op, config = graph.op, graph.encoder_config
    graph.set_batch_shape(state_indices)
    rnn_states = graph.rnn(
        "rnn", get_rnn_cell(graph.spec), RNN_LAYERS, op("Gather", states, state_indices), lengths
    )
    normal = op(
        "LayerNormalization", rnn_states, graph.weight("norm.weight"), graph.weight("norm.bias")
    )
    features = op("Tanh", normal)
    queries, keys = (
        graph.reshape_to_batch(graph.linear(n, features), config.width) for n in ("query", "key")
    )
    return [graph.product(queries, keys, config.head_mean_scale, 3)]


STAGE_BUILDERS = {"encoder": encode, "outer": score_outer}
