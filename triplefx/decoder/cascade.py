"""From a cascade tagger's start and end logits to spans."""

import numpy as np

from triplefx.jit import kernel
from triplefx.text.tokens import ENDS_WORD, STARTS_WORD


@kernel
def decode_tagged_spans(
    tags: np.ndarray, token_features: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each tagged start with the nearest tagged end. `tags` is (rows, tokens, 2).

    Returns (spans, 3): row, start, last token; and each span's weaker logit.
    """
    spans = np.empty((token_features.size, 3), np.int32)
    logits = np.empty(token_features.size, np.float32)
    total = 0
    for row in range(len(tags)):
        last = -1
        for token in range(usable[row, 1] - 1, usable[row, 0] - 1, -1):
            if tags[row, token, 1] >= 0 and token_features[row, token] & ENDS_WORD:
                last = token
            if last >= 0 and tags[row, token, 0] >= 0 and token_features[row, token] & STARTS_WORD:
                spans[total, 0], spans[total, 1], spans[total, 2] = row, token, last
                logits[total] = min(tags[row, token, 0], tags[row, last, 1])
                total += 1
    return spans[:total], logits[:total]
