"""The table model's fused stage as ONNX. `model/candidates.py` is the same computation."""

from typing import Any

import numpy as np
from onnx import TensorProto

from triplefx.decoder import table
from triplefx.decoder.candidates import (
    BASE_PAIRED_SPANS,
    MAX_CANDIDATE_SPANS,
    MAX_CANDIDATE_TRIPLES,
    NO_CANDIDATE,
    TOKENS_PER_PAIRED_SPAN,
)
from triplefx.export.builder import FP32
from triplefx.export.graphs.layers import StageGraph
from triplefx.text.tokens import ENDS_WORD, FEATURE_COUNT, STARTS_WORD

INT64 = TensorProto.INT64
ABSENT = np.float32(NO_CANDIDATE)


def select_spans(graph: StageGraph, plane: str, features: str, usable: str) -> list[str]:
    """The logits and cells of each row's best spans, (batch, MAX_CANDIDATE_SPANS)."""
    op = graph.op
    columns = op("Range", 0, op("Squeeze", graph.length), 1)
    low, high = graph.split(op("Cast", usable, to=INT64), [1, 1], 1)
    is_usable = op("And", op("GreaterOrEqual", columns, low), op("Less", columns, high))

    def has_flag(flag: int, axis: int) -> str:
        flags = op("Gather", np.arange(FEATURE_COUNT, dtype=np.int32) & flag, features)
        return op("Unsqueeze", op("And", is_usable, op("Greater", flags, np.int32(0))), [axis])

    is_ordered = op("LessOrEqual", op("Unsqueeze", columns, [1]), columns)
    is_span = op("And", op("And", has_flag(STARTS_WORD, 2), has_flag(ENDS_WORD, 1)), is_ordered)
    cells = op("Reshape", op("Where", is_span, plane, ABSENT), [0, -1])
    return _select_top_k(graph, cells, MAX_CANDIDATE_SPANS)


def list_pairs(graph: StageGraph, cells: str) -> tuple[str, str, str, str]:
    """The number of paired spans, (1,); their last tokens, (batch, count); and the inputs `ends`
    and `pairs` of the pair check."""
    op, length = graph.op, graph.length
    count = op("Add", op("Div", length, TOKENS_PER_PAIRED_SPAN), BASE_PAIRED_SPANS)
    count = op("Min", count, [MAX_CANDIDATE_SPANS - 1])
    firsts, lasts = _divide(graph, op("Slice", cells, [0], count, [1]), length)
    rows = op("Unsqueeze", op("Range", 0, op("Gather", graph.batch_and_tokens, 0), 1), [1])
    ends = stack(graph, [op("Add", x, op("Mul", rows, length)) for x in (firsts, lasts)])
    indices = op("Add", op("Mul", rows, count), op("Range", 0, op("Squeeze", count), 1))
    layouts = _compute_layouts(graph, firsts, lasts)
    spans = [op("Expand", x, op("Shape", layouts)) for x in _as_subject_and_object(graph, indices)]
    pairs = stack(graph, [*spans, layouts])
    return count, lasts, op("Reshape", ends, [-1, 2]), op("Reshape", pairs, [-1, 3])


def select_triples(
    graph: StageGraph,
    paired_logits: str,
    lasts: str,
    links: str,
    relation_logits: str,
    thresholds: str,
) -> list[str]:
    """The logits, pairs and relations of each row's best triples."""
    op, relation_count = graph.op, len(graph.spec.relations)
    log_probabilities = op(
        "Where",
        op("GreaterOrEqual", paired_logits, np.float32(table.MIN_SPAN_LOGIT)),
        op("Neg", op("Softplus", op("Neg", op("Max", paired_logits, np.float32(-20))))),
        2 * ABSENT,
    )

    def add_by_pair(subjects: str, objects: str) -> str:
        return op("Reshape", op("Add", subjects, objects), [0, -1])

    subject_lasts, object_lasts = _as_subject_and_object(graph, lasts)
    link_cells = add_by_pair(op("Mul", subject_lasts, graph.length), object_lasts)
    priors = op(
        "Add",
        op("GatherElements", op("Reshape", links, [0, -1]), link_cells, axis=1),
        add_by_pair(*_as_subject_and_object(graph, log_probabilities)),
    )
    shape = op("Concat", op("Shape", priors), [relation_count], axis=0)
    logits = op("Add", op("Reshape", relation_logits, shape), op("Unsqueeze", priors, [2]))
    logits = op("Where", op("GreaterOrEqual", logits, thresholds), logits, ABSENT)
    return select_best_triples(graph, logits, MAX_CANDIDATE_TRIPLES)


def select_best_triples(graph: StageGraph, logits: str, k: int) -> list[str]:
    """The `k` best logits of (batch, pairs, relations) in each row, their pairs and relations."""
    op, relation_count = graph.op, len(graph.spec.relations)
    maxima = op("ReduceMax", logits, [2], keepdims=0)
    _, best_pairs = _select_top_k(graph, maxima, k)
    logits = op("GatherND", logits, op("Unsqueeze", best_pairs, [2]), batch_dims=1)
    logits, best = _select_top_k(graph, op("Reshape", logits, [0, -1]), k)
    ranks, relations = _divide(graph, best, relation_count)
    return [logits, op("GatherElements", best_pairs, ranks, axis=1), relations]


def pack_candidates(
    graph: StageGraph,
    span_logits: str,
    cells: str,
    count: str,
    type_logits: str,
    triples: list[str],
) -> str:
    op = graph.op
    types = op("Cast", op("ArgMax", type_logits, axis=1, keepdims=0), to=FP32)
    types = op("Reshape", types, op("Concat", [-1], count, axis=0))
    # The entries past `count` are never read, so they repeat the last type.
    types = op(
        "Gather", types, op("Min", list(range(MAX_CANDIDATE_SPANS)), op("Sub", count, 1)), axis=1
    )
    parts = [span_logits, cells, types], triples
    entries = [stack(graph, [op("Cast", x, to=FP32) for x in part]) for part in parts]
    shape = [-1, MAX_CANDIDATE_SPANS + MAX_CANDIDATE_TRIPLES, 3]
    return op("Reshape", op("Concat", *entries, axis=1), shape)


def _compute_layouts(graph: StageGraph, firsts: str, lasts: str) -> str:
    op = graph.op
    (subject_first, object_first), (subject_last, object_last) = (
        _as_subject_and_object(graph, x) for x in (firsts, lasts)
    )
    first_shift = op("Sub", object_first, subject_first)
    growth = op("Sub", op("Sub", object_last, subject_last), first_shift)
    gaps = op("Max", op("Sub", object_first, subject_last), op("Sub", subject_first, object_last))
    apart = op(
        "Gather", table.GAP_BUCKETS + table.APART, op("Min", op("Max", gaps, 0), table.MAX_GAP)
    )
    apart = op("Add", apart, op("Where", op("Less", first_shift, 0), table.DISTANCE_BUCKETS, 0))
    overlapping = op("Where", op("Greater", growth, 0), table.INSIDE, table.AROUND)
    is_same = op("And", op("Equal", first_shift, 0), op("Equal", growth, 0))
    return op("Where", op("Greater", gaps, 0), apart, op("Where", is_same, table.SAME, overlapping))


def _as_subject_and_object(graph: StageGraph, values: str) -> list[str]:
    """(batch, count) as (batch, count, 1) and (batch, 1, count)."""
    return [graph.op("Unsqueeze", values, [axis]) for axis in (2, 1)]


def _divide(graph: StageGraph, values: str, divisor: Any) -> tuple[str, str]:
    quotients = graph.op("Div", values, divisor)
    return quotients, graph.op("Sub", values, graph.op("Mul", quotients, divisor))


def _select_top_k(graph: StageGraph, values: str, k: int) -> list[str]:
    return graph.ops("TopK", 2, values, [k], axis=1)


def stack(graph: StageGraph, values: list[str]) -> str:
    return graph.op("Concat", *(graph.op("Unsqueeze", x, [-1]) for x in values), axis=-1)
