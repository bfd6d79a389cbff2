"""Finishing the candidates of the table model's fused GPU stage.

The stage does on the device what `select_spans`, `list_pairs` and `select_triples` do, in fixed
shapes. For each window it returns, in descending order of logit, MAX_CANDIDATE_SPANS entries of
(logit, cell of the span plane, type) and then MAX_CANDIDATE_TRIPLES of (logit, pair, relation).
"""

import numpy as np

from triplefx.decoder.table import MAX_RELATIONS_PER_PAIR, MIN_SPAN_LOGIT
from triplefx.jit import kernel

MAX_CANDIDATE_SPANS, MAX_CANDIDATE_TRIPLES = 48, 64
BASE_PAIRED_SPANS, TOKENS_PER_PAIRED_SPAN = 8, 4
NO_CANDIDATE = -1e4  # the logit of an unused entry


def get_paired_span_count(length: int) -> int:
    """How many spans the stage pairs in a window that is padded to `length` tokens."""
    return min(MAX_CANDIDATE_SPANS - 1, length // TOKENS_PER_PAIRED_SPAN + BASE_PAIRED_SPANS)


@kernel
def unpack_candidates(
    candidates: np.ndarray, length: int, paired_count: int, span_limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Spans, their logits and types, and triples and their logits, as `decoder.table` has them.

    The last result is the rows that filled a top-k. They are left out, to be decoded again.
    """
    row_count = len(candidates)
    spans = np.empty((row_count * paired_count, 3), np.int32)
    span_logits, types = np.empty(len(spans), np.float32), np.empty(len(spans), np.int32)
    triples = np.empty((row_count * MAX_CANDIDATE_TRIPLES, 3), np.int32)
    logits, overflows = np.empty(len(triples), np.float32), np.empty(row_count, np.int64)
    span_count = triple_count = overflow_count = 0
    for row in range(row_count):
        entries = candidates[row]
        if (
            entries[min(paired_count, span_limits[row]), 0] >= MIN_SPAN_LOGIT
            or entries[-1, 0] > NO_CANDIDATE
        ):
            overflows[overflow_count] = row
            overflow_count += 1
            continue
        first_span = span_count
        for entry in range(paired_count):
            if entries[entry, 0] < MIN_SPAN_LOGIT:
                break
            cell = int(entries[entry, 1])
            spans[span_count, 0] = row
            spans[span_count, 1], spans[span_count, 2] = cell // length, cell % length
            span_logits[span_count], types[span_count] = entries[entry, 0], int(entries[entry, 2])
            span_count += 1
        for entry in range(MAX_CANDIDATE_SPANS, len(entries)):
            if not entries[entry, 0] > NO_CANDIDATE:
                break
            rank = 0  # among the relations of this pair
            for better in range(MAX_CANDIDATE_SPANS, entry):
                rank += entries[better, 1] == entries[entry, 1]
            if rank < MAX_RELATIONS_PER_PAIR:
                pair = int(entries[entry, 1])
                triples[triple_count, 0] = first_span + pair // paired_count
                triples[triple_count, 1] = first_span + pair % paired_count
                triples[triple_count, 2] = int(entries[entry, 2])
                logits[triple_count] = entries[entry, 0]
                triple_count += 1
    return (
        spans[:span_count],
        span_logits[:span_count],
        types[:span_count],
        triples[:triple_count],
        logits[:triple_count],
        overflows[:overflow_count],
    )
