"""The stages of `model/cascade.py`."""

import numpy as np

from triplefx.export.graphs.layers import StageGraph
from triplefx.model.cascade import MAX_DISTANCE, SPAN_TOKENS
from triplefx.model.encoder import MASKED


def encode(graph: StageGraph, ids: str, token_features: str) -> list[str]:
    op, masked = graph.op, np.float32(MASKED)
    states, _ = graph.encode_vectors(graph.embed(ids, token_features), token_features)
    margin = op("Sub", [SPAN_TOKENS - 1], op("Mod", op("Sub", graph.length, [1]), [SPAN_TOKENS]))

    def pool(values: str, width: int) -> str:
        padded = op("Pad", values, op("Concat", [0, 0, 0, 0], margin, [0], axis=0), masked)
        return op("ReduceMax", op("Reshape", padded, [0, -1, SPAN_TOKENS, width]), [2], keepdims=0)

    absent = op("Unsqueeze", graph.padding_mask(token_features), [2])
    is_empty = op("Less", pool(absent, 1), np.float32(0))
    spans = pool(
        op("Add", graph.reshape_to_batch(states, graph.encoder_config.width), absent),
        graph.encoder_config.width,
    )
    logits = op("Where", is_empty, masked, graph.linear("detect", spans))
    return [op("ReduceMax", logits, [1], keepdims=0), states]


def score_heads(
    graph: StageGraph, states: str, state_indices: str, lengths: str, relations: str
) -> list[str]:
    query_vectors = graph.weight("relations.weight", rows=relations)
    return _tag(graph, "head", _fuse(graph, states, state_indices, query_vectors), lengths)


def score_tails(
    graph: StageGraph, states: str, state_indices: str, lengths: str, relations: str, heads: str
) -> list[str]:
    op = graph.op
    head = op("Reshape", op("Gather", states, heads), [-1, 2 * graph.encoder_config.width])
    query_vectors = op(
        "Add", graph.weight("relations.weight", rows=relations), graph.linear("head_reader", head)
    )
    start, last = graph.split(heads, [1, 1], 1)
    distance = op("Sub", state_indices, op("Min", op("Max", state_indices, start), last))
    distance = op("Min", op("Max", distance, np.int32(-MAX_DISTANCE)), np.int32(MAX_DISTANCE))
    distances = graph.weight("distances.weight", rows=op("Add", distance, np.int32(MAX_DISTANCE)))
    fused = op("Concat", _fuse(graph, states, state_indices, query_vectors), distances, axis=2)
    return _tag(graph, "tail", fused, lengths)


def _fuse(graph: StageGraph, states: str, state_indices: str, query_vectors: str) -> str:
    graph.set_batch_shape(state_indices)
    return graph.op(
        "Add", graph.op("Gather", states, state_indices), graph.op("Unsqueeze", query_vectors, [1])
    )


def _tag(graph: StageGraph, role: str, fused: str, lengths: str) -> list[str]:
    rnn_states = graph.rnn(f"{role}_rnn", "LSTM", 1, fused, lengths)
    return [graph.reshape_to_batch(graph.linear(f"{role}_tags", rnn_states), 2)]


STAGE_BUILDERS = {"encoder": encode, "heads": score_heads, "tails": score_tails}
