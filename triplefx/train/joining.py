"""Joining short training texts into passages.

A passage model gets full-length windows from documents. Trained on short texts alone, it predicts
whole sentences as entities there, and relates entities of unrelated sentences.
"""

import numpy as np

from triplefx.text.tokens import Tokens
from triplefx.text.windows import FIRST, STOP
from triplefx.train.targets import Cell, Corpus, Target

Passages = tuple[Tokens, np.ndarray, list[Target]]  # with a target for each window


def join_windows(corpus: Corpus, rows: np.ndarray, window: int) -> Passages:
    """Concatenate the windows `rows`, of similar length, into windows of up to `window` tokens."""
    source, windows, targets = (
        corpus.tokens,
        corpus.windows[rows],
        [corpus.targets[r] for r in rows],
    )
    sizes = windows[:, STOP] - windows[:, FIRST]
    windows_per_passage = (window - 2) // sizes.max()
    if windows_per_passage < 2:  # as for every window that cuts a sentence
        return source, windows, targets
    groups = np.array_split(np.arange(len(rows)), -(-len(rows) // windows_per_passage))
    starts = np.concatenate([[0], sizes.cumsum()])
    bounds = starts[[*(group[0] for group in groups), -1]]
    token_indices = np.concatenate(
        [np.arange(first, stop) for first, stop in windows[:, [FIRST, STOP]]]
    )
    passages = np.zeros_like(windows[: len(groups)])
    passages[:, FIRST], passages[:, STOP] = bounds[:-1], bounds[1:]
    merged = [
        _merge_targets(
            [targets[index] for index in group], (starts[group] - starts[group[0]]).tolist()
        )
        for group in groups
    ]
    return (
        Tokens(
            source.ids[token_indices],
            source.features[token_indices],
            source.offsets[token_indices],
            bounds,
        ),
        passages,
        merged,
    )


def _merge_targets(targets: list[Target], shifts: list[int]) -> Target:
    def shift_cell(cell: Cell, shift: int) -> Cell:
        return cell[0] + shift, cell[1] + shift

    result = Target(
        all_triples_known=all(target.all_triples_known for target in targets),
        all_spans_known=all(target.all_spans_known for target in targets),
    )
    for part, shift in zip(targets, shifts, strict=True):
        result.spans.update(
            {shift_cell(cell, shift): entity_type for cell, entity_type in part.spans.items()}
        )
        for merged, triples in (
            (result.triples, part.triples),
            (result.ignored_triples, part.ignored_triples),
        ):
            merged.update((shift_cell(s, shift), r, shift_cell(o, shift)) for s, r, o in triples)
    return result
