"""The network's table for each window of a text, for plotting."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from triplefx.runtime.backends.base import Backend
from triplefx.runtime.heads.base import Head
from triplefx.text.layout import normalize_layout
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import FIRST, STOP, make_batch, plan_windows


class FilledTable(NamedTuple):
    tokens: list[str]
    logits: np.ndarray  # square: a special token, `tokens`, a special token, then the relations


def fill_tables(
    tokenizer: TextTokenizer, head: Head, backend: Backend, text: str
) -> Iterator[FilledTable]:
    spec, texts = head.spec, [normalize_layout(text)]
    tokens = tokenizer(texts)
    for window in plan_windows(texts, tokens, spec.unit, spec.window):
        words = [text[start:end] for start, end in tokens.offsets[window[FIRST] : window[STOP]]]
        count = len(words) + 2
        length = int(backend.policy.pad_lengths(np.array(count), spec.window))
        with backend.acquire_session() as session:
            logits = head.fill_table(session, make_batch(tokenizer, tokens, window[None], length))
        yield FilledTable(words, logits)
