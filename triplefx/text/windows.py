"""Windows: the runs of tokens that the network reads, and batches of them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from operator import itemgetter

import numpy as np

from triplefx.jit import kernel
from triplefx.spec import Unit
from triplefx.text.sentences import find_sentence_starts
from triplefx.text.tokens import SPECIAL, TextTokenizer, Tokens

# Columns of a window. FIRST and STOP index Tokens. CUT_BEFORE and CUT_AFTER are 1 where a
# sentence continues outside the window.
TEXT, FIRST, STOP, CUT_BEFORE, CUT_AFTER = range(5)


@dataclass(frozen=True)
class Batch:
    """Column c of a row holds token `window[FIRST] + c - 1`, between the two special tokens."""

    windows: np.ndarray  # (rows, 5)
    ids: np.ndarray  # (rows, length)
    features: np.ndarray  # (rows, length)
    # (rows, 2): the columns that an entity may use. One that touches a cut may be a part of
    # a longer name, so it is left to the overlapping window.
    usable: np.ndarray

    @property
    def encoder_inputs(self) -> dict[str, np.ndarray]:
        return {"input_ids": self.ids, "token_shapes": self.features}

    def select_rows(self, rows: np.ndarray | slice) -> "Batch":
        return Batch(self.windows[rows], self.ids[rows], self.features[rows], self.usable[rows])


def plan_windows(texts: Sequence[str], tokens: Tokens, unit: Unit, window: int) -> np.ndarray:
    """Cover every token of every text with windows of at most `window` tokens."""
    capacity, counts = window - 2, np.diff(tokens.bounds)
    is_split = counts > (0 if unit == "sentence" else capacity)
    starts = [
        origin + start
        for text, origin in compress(zip(texts, tokens.origins.tolist(), strict=False), is_split)
        for start in find_sentence_starts(text)
    ]
    cuts = tokens.bounds  # the first token of each sentence
    if starts:
        token_starts = tokens.offsets[:, 0] + tokens.origins[:-1].repeat(counts)
        cuts = np.sort(np.concatenate([cuts, token_starts.searchsorted(starts)]))
    is_nonempty = cuts[:-1] < cuts[1:]
    windows = np.zeros((is_nonempty.sum(), 5), np.int64)
    windows[:, FIRST], windows[:, STOP] = cuts[:-1][is_nonempty], cuts[1:][is_nonempty]
    windows[:, TEXT] = tokens.bounds.searchsorted(windows[:, FIRST], "right") - 1
    # A run is what one window holds if it fits: a sentence, or a passage of whole sentences.
    if unit == "passage" and is_split.any():
        is_replaced = is_split[windows[:, TEXT]]
        runs = [
            (text, *run)
            for text, group in groupby(windows[is_replaced].tolist(), itemgetter(TEXT))
            for run in _pack_sentences(
                [*(w[FIRST] for w in group), tokens.bounds[text + 1]], capacity
            )
        ]
    else:
        is_replaced = windows[:, STOP] - windows[:, FIRST] > capacity
        runs = windows[is_replaced, : STOP + 1].tolist()
    if not runs:
        return windows
    parts = [
        (text, *part) for text, *run in runs for part in _slide_window(run[0], run[1], capacity)
    ]
    windows = np.concatenate([windows[~is_replaced], parts])
    return windows[np.argsort(windows[:, FIRST], kind="stable")]


def _pack_sentences(cuts: list[int], capacity: int) -> Iterator[tuple[int, int]]:
    """Join sentences into passages. Each repeats the end of the last, where that fits."""
    first = stop = 0
    while stop < len(cuts) - 1:
        repeated = min(stop - 1, bisect_left(cuts, cuts[stop] - capacity // 4))
        fitting = bisect_left(cuts, cuts[stop + 1] - capacity)
        first = min(stop, max(repeated, fitting, 0))
        stop = max(stop + 1, bisect_right(cuts, cuts[first] + capacity) - 1)
        yield cuts[first], cuts[stop]


def _slide_window(first: int, stop: int, capacity: int) -> Iterator[tuple[int, int, int, int]]:
    """Split a run that is too long into windows that overlap by half."""
    start = first
    while stop - start > capacity:
        yield start, start + capacity, start > first, True
        start += capacity // 2
    yield start, stop, start > first, False


def get_window_lengths(windows: np.ndarray) -> np.ndarray:
    lengths: np.ndarray = windows[:, STOP] - windows[:, FIRST] + 2
    return lengths


def group_by_length(lengths: np.ndarray, max_tokens: int) -> list[np.ndarray]:
    """Indices of equal lengths, in even groups of at most `max_tokens`, longest first."""
    order = np.argsort(-lengths, kind="stable")
    if len(order) < 2:  # a shortcut that lowers the latency of one sentence
        return [order] * len(order)
    groups = []
    for run in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        rows = max(1, max_tokens // int(lengths[run[0]]))
        groups += np.array_split(run, -(-len(run) // rows))
    return groups


def make_batch(tokenizer: TextTokenizer, tokens: Tokens, windows: np.ndarray, length: int) -> Batch:
    ids, features = np.zeros((2, len(windows), length), np.int32)
    usable = np.empty((len(windows), 2), np.int32)
    specials = tokenizer.start_id, tokenizer.end_id
    _fill_batch(tokens.ids, tokens.features, windows, specials, ids, features, usable)
    return Batch(windows, ids, features, usable)


@kernel
def _fill_batch(
    token_ids: np.ndarray,
    token_features: np.ndarray,
    windows: np.ndarray,
    specials: tuple[int, int],
    ids: np.ndarray,
    features: np.ndarray,
    usable: np.ndarray,
) -> None:
    for row in range(len(windows)):
        first = windows[row, FIRST]
        count = windows[row, STOP] - first
        for column in range(count):
            ids[row, column + 1] = token_ids[first + column]
            features[row, column + 1] = token_features[first + column]
        ids[row, 0], ids[row, count + 1] = specials
        features[row, 0] = features[row, count + 1] = SPECIAL
        usable[row, 0] = 1 + windows[row, CUT_BEFORE]
        usable[row, 1] = 1 + count - windows[row, CUT_AFTER]
