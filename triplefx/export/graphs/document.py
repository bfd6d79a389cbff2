"""The stages of `model/document.py`. The mention layers are FP32 in every precision."""

import numpy as np

from triplefx.artifacts.bundle import MATRIX
from triplefx.decoder.document import MAX_DOCUMENT_CANDIDATES
from triplefx.decoder.mentions import MAX_WINDOW_MENTIONS, VECTOR_SLOTS, get_slot_width
from triplefx.export.builder import FP32
from triplefx.export.graphs import candidates, table
from triplefx.export.graphs.layers import StageGraph
from triplefx.model.document import MENTION_HEADS, MENTION_LAYERS
from triplefx.model.encoder import MASKED


def embed_spans(graph: StageGraph, states: str, ends: str) -> str:
    spans = graph.op(
        "Reshape", graph.op("Gather", states, ends), [-1, 2 * graph.encoder_config.width]
    )
    parts = (graph.linear(name, spans) for name in ("references", "mention_projection"))
    return graph.op("Concat", *parts, axis=1)


def score_pairs(graph: StageGraph, states: str, ends: str, pairs: str) -> list[str]:
    return [*table.score_pairs(graph, states, ends, pairs), embed_spans(graph, states, ends)]


def select_candidates(graph: StageGraph, *inputs: str) -> list[str]:
    op, width = graph.op, graph.encoder_config.pair_width
    packed, states, ends = table.build_candidates(graph, *inputs)
    slot_width = get_slot_width(width)
    columns = np.arange(VECTOR_SLOTS * slot_width).clip(max=width)
    vectors = op("Gather", embed_spans(graph, states, ends), columns, axis=1)
    row_count = op("Slice", graph.batch_and_tokens, [0], [1])
    slots = op("Reshape", vectors, op("Concat", row_count, [-1, slot_width], axis=0))
    last = op("Sub", op("Shape", slots, start=1, end=2), 1)
    indices = op("Min", op("Range", 0, op("Squeeze", graph.length), 1), last)
    return [packed, op("Gather", slots, indices, axis=1)]


def score_mentions(graph: StageGraph, vectors: str, positions: str, layouts: str) -> list[str]:
    op, config = graph.op, graph.encoder_config
    width = config.pair_width
    graph.set_batch_shape(positions)

    def normalize(name: str, *terms: str) -> str:
        scale, bias = (graph.weight(f"{name}.{part}") for part in ("weight", "bias"))
        return op("LayerNormalization", op("Add", *terms), scale, bias, epsilon=config.norm_epsilon)

    biases = op(
        "Transpose", graph.weight("attention_biases.weight", rows=layouts), perm=[0, 3, 1, 2]
    )
    is_masked = op("Unsqueeze", op("Equal", layouts, np.int32(0)), [1])
    mask = op("Where", is_masked, np.float32(MASKED), biases)
    embedded = graph.weight("mention_positions.weight", rows=positions)
    states = op("Reshape", normalize("mention_norm", vectors, embedded), [-1, width])
    for index in range(MENTION_LAYERS):
        name, head_width = f"mention_layers.{index}", width // MENTION_HEADS
        qkv = graph.reshape_to_batch(
            graph.linear(f"{name}.qkv", states), 3 * MENTION_HEADS, head_width
        )
        by_head = op("Transpose", qkv, perm=[0, 2, 1, 3])
        queries, keys, values = graph.split(by_head, [MENTION_HEADS] * 3, 1)
        scores = op("Add", graph.product(queries, keys, head_width**-0.5, 4), mask)
        context = op("Transpose", op("MatMul", op("Softmax", scores), values), perm=[0, 2, 1, 3])
        attended = graph.linear(f"{name}.mix", op("Reshape", context, [-1, width]))
        states = normalize(f"{name}.mix_norm", states, attended)
        inner = op("Relu", graph.linear(f"{name}.up", states))
        states = normalize(f"{name}.down_norm", states, graph.linear(f"{name}.down", inner))

    widths = [width] * 2 + [config.product_width] * 2
    roles = graph.split(
        graph.reshape_to_batch(graph.linear("mention_roles", states), sum(widths)), widths, 2
    )
    subject_sum, object_sum, subject_factor, object_factor = (
        op("Unsqueeze", role, [2 - index % 2]) for index, role in enumerate(roles)
    )
    added = op("Add", graph.weight("mention_layouts.weight", rows=layouts), subject_sum)
    parts = op("Relu", op("Add", added, object_sum)), op("Mul", subject_factor, object_factor)

    def project(layer: str) -> str:
        """A product for each part, since joining them would copy the largest tensor."""
        matrices = graph.split(graph.weight(layer + MATRIX), widths[1:3], 0)
        terms = (op("MatMul", part, matrix) for part, matrix in zip(parts, matrices, strict=True))
        return op("Add", op("Add", *terms), graph.weight(layer + ".bias"))

    biases = graph.weight("antecedent_biases.weight", rows=layouts)
    return [project("mention_check"), op("Squeeze", op("Add", project("antecedents"), biases), [3])]


def select_mention_candidates(
    graph: StageGraph, vectors: str, positions: str, layouts: str, logit_thresholds: str
) -> list[str]:
    op, length = graph.op, MAX_WINDOW_MENTIONS
    logits, antecedents = score_mentions(graph, vectors, positions, layouts)
    is_pair = op("Unsqueeze", op("Greater", layouts, np.int32(0)), [3])
    is_kept = op("And", is_pair, op("GreaterOrEqual", logits, logit_thresholds))
    logits = op("Where", is_kept, logits, candidates.ABSENT)
    logits = op("Reshape", logits, [-1, length**2, len(graph.spec.relations)])
    triples = candidates.select_best_triples(graph, logits, MAX_DOCUMENT_CANDIDATES)
    return [candidates.stack(graph, [op("Cast", x, to=FP32) for x in triples]), antecedents]


STAGE_BUILDERS = {
    "encoder": table.encode,
    "pairs": score_pairs,
    "candidates": select_candidates,
    "mentions": score_mentions,
    "mention_candidates": select_mention_candidates,
}
