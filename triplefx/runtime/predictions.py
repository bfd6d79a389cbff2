"""What a head returns for its windows: mentions and scored pairs of them, in token indices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from triplefx.text.windows import FIRST, TEXT, Batch

MENTION = np.dtype(
    [
        ("text", np.int32),
        ("window", np.int32),  # identified by its first token
        ("first_token", np.int32),
        ("last_token", np.int32),
        ("type", np.int32),
        ("logit", np.float32),
    ]
)
PAIR = np.dtype(
    [("subject", np.int32), ("object", np.int32), ("relation", np.int32), ("logit", np.float32)]
)


@dataclass(frozen=True)
class Predictions:
    mentions: np.ndarray  # MENTION
    pairs: np.ndarray  # PAIR, which index `mentions`. A window's are contiguous, best first
    features: tuple[np.ndarray, ...] = ()  # for `Head.decode_chunk`, with a row for each mention
    # From a head that merges mentions: each one's entity, as a mention's index; -1 for a reference.
    # `pairs` then has each fact once, in any order.
    entities: np.ndarray | None = None

    @classmethod
    def from_spans(
        cls,
        batch: Batch,
        spans: np.ndarray,
        span_logits: np.ndarray,
        types: np.ndarray | int,
        triples: np.ndarray,
        logits: np.ndarray,
    ) -> "Predictions":
        """`spans` is (spans, 3): row, first and last column. `triples` is (triples, 3): the
        subject's and the object's index in `spans`, and the relation."""
        mentions, pairs = np.empty(len(spans), MENTION), np.empty(len(triples), PAIR)
        first_tokens = batch.windows[spans[:, 0], FIRST]
        mentions["text"], mentions["window"] = batch.windows[spans[:, 0], TEXT], first_tokens
        mentions["first_token"], mentions["last_token"] = spans.T[1:] + (first_tokens - 1)
        mentions["type"], mentions["logit"] = types, span_logits
        pairs["subject"], pairs["object"], pairs["relation"] = triples.T
        pairs["logit"] = logits
        return cls(mentions, pairs)

    @classmethod
    def from_triples(cls, batch: Batch, triples: np.ndarray, logits: np.ndarray) -> "Predictions":
        """For a head that finds mentions only as parts of triples. `triples` is (triples, 6):
        row, relation, the subject's first and last column, and the object's."""
        spans = triples[:, [0, 2, 3, 0, 4, 5]].reshape(-1, 3)
        indices = np.column_stack([np.arange(len(spans)).reshape(-1, 2), triples[:, 1]])
        return cls.from_spans(batch, spans, logits.repeat(2), 0, indices, logits)

    @classmethod
    def concatenate(cls, parts: Sequence["Predictions"]) -> "Predictions":
        if len(parts) == 1:
            return parts[0]
        parts = [NO_PREDICTIONS, *parts]
        pairs = concatenate_records([part.pairs for part in parts])
        shifts = np.cumsum([0, *(len(part.mentions) for part in parts[:-1])], dtype=np.int32)
        shifts = shifts.repeat([len(part.pairs) for part in parts])
        pairs["subject"] += shifts
        pairs["object"] += shifts
        features = tuple(
            (concatenate_records if arrays[0].dtype.names else np.concatenate)(arrays)
            for arrays in zip(*(part.features for part in parts if part.features), strict=True)
        )
        return cls(concatenate_records([part.mentions for part in parts]), pairs, features)


NO_PREDICTIONS = Predictions(np.empty(0, MENTION), np.empty(0, PAIR))


def concatenate_records(parts: Sequence[np.ndarray]) -> np.ndarray:
    """As `np.concatenate`, which spends 10 microseconds on each structured array's dtype."""
    return np.frombuffer(bytearray().join(part.data for part in parts), parts[0].dtype)


def compute_probabilities(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits.astype(np.float64) / 2)
