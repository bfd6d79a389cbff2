"""The stages of `model/table.py`."""

import numpy as np

from triplefx.export.graphs import candidates
from triplefx.export.graphs.layers import StageGraph


def encode(graph: StageGraph, ids: str, token_features: str) -> list[str]:
    op, width = graph.op, graph.encoder_config.plane_width

    def rotate(vectors: str) -> str:
        first, second = graph.split(vectors, [width // 2] * 2, 2)
        rotated = op("Mul", op("Concat", second, first, axis=2), graph.slice_positions("sin"))
        return op("Add", op("Mul", vectors, graph.slice_positions("cos")), rotated)

    states, last_layer = graph.encode_vectors(graph.embed(ids, token_features), token_features)
    planes = graph.reshape_to_batch(graph.linear("planes", states), 4 * width)
    starts, lasts, sources, targets = graph.split(planes, [width] * 4, 2)
    plane = graph.product(rotate(starts), rotate(lasts), width**-0.5, 3)
    links = op(
        "Add", graph.inner_scores(last_layer), graph.product(sources, targets, width**-0.5, 3)
    )
    return [plane, links, states]


def score_pairs(graph: StageGraph, states: str, ends: str, pairs: str) -> list[str]:
    config, op = graph.encoder_config, graph.op
    subject, object_, layout = (op("Gather", pairs, column, axis=1) for column in range(3))

    spans = op("Reshape", op("Gather", states, ends), [-1, 2 * config.width])
    middles = op("Mul", op("Add", *graph.split(spans, [config.width] * 2, 1)), np.float32(0.5))
    widths = [config.pair_width] * 2 + [config.product_width] * 2
    roles = graph.split(graph.linear("roles", spans), widths, 1)
    roles += [graph.linear(name, middles) for name in ("subject_prompts", "object_prompts")]
    sides = [op("Gather", role, (subject, object_)[i % 2]) for i, role in enumerate(roles)]
    added = op("Add", op("Add", *sides[:2]), graph.weight("layouts.weight", rows=layout))
    hidden = op("Concat", op("Relu", added), op("Mul", *sides[2:4]), axis=1)
    logits = op("Add", graph.linear("check", hidden), op("Add", *sides[4:]))
    return [logits, graph.linear("types", spans)]


def select_candidates(graph: StageGraph, *inputs: str) -> list[str]:
    return build_candidates(graph, *inputs)[:1]


def build_candidates(
    graph: StageGraph, ids: str, features: str, usable: str, logit_thresholds: str
) -> list[str]:
    """The fused stage's output, the states, and the `ends` of the paired spans."""
    plane, links, states = encode(graph, ids, features)
    span_logits, cells = candidates.select_spans(graph, plane, features, usable)
    count, lasts, ends, pairs = candidates.list_pairs(graph, cells)
    relation_logits, type_logits = score_pairs(graph, states, ends, pairs)
    paired_logits = graph.op("Slice", span_logits, [0], count, [1])
    triples = candidates.select_triples(
        graph, paired_logits, lasts, links, relation_logits, logit_thresholds
    )
    packed = candidates.pack_candidates(graph, span_logits, cells, count, type_logits, triples)
    return [packed, states, ends]


STAGE_BUILDERS = {"encoder": encode, "pairs": score_pairs, "candidates": select_candidates}
