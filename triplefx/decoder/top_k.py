"""Top-k selection, which bounds the work on a table in which every cell is positive."""

import numpy as np

from triplefx.jit import kernel

MAX_TRIPLES = 1024  # for each window


@kernel
def insert_top_k(scores: np.ndarray, items: np.ndarray, count: int, score: float, item: int) -> int:
    """Insert an item into a descending list of at most `len(scores)`. Returns the new count."""
    if count == len(scores):
        if score <= scores[count - 1]:
            return count
        count -= 1
    index = count
    while index > 0 and scores[index - 1] < score:
        scores[index], items[index] = scores[index - 1], items[index - 1]
        index -= 1
    scores[index], items[index] = score, item
    return count + 1


def select_top_k_per_row(rows: np.ndarray, logits: np.ndarray, k: int = MAX_TRIPLES) -> np.ndarray:
    """Indices of each row's best items, row by row, best first."""
    order = np.lexsort((-logits, rows))
    if len(order) > k:
        rank = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        order = order[rank < k]
    return order
