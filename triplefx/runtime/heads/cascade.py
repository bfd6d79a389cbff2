"""The cascade: relations, then the heads of all (text, relation) rows, then all their tails."""

from typing import Any

import numpy as np

from triplefx.decoder.cascade import decode_tagged_spans
from triplefx.decoder.top_k import select_top_k_per_row
from triplefx.runtime.heads.base import (
    LENGTH_STEP,
    ROW_INDICES,
    Head,
    build_sequence_inputs,
    count_tokens,
    get_span_state_indices,
)
from triplefx.runtime.predictions import NO_PREDICTIONS, Predictions
from triplefx.spec import ModelSpec
from triplefx.stage import MAX_BATCH_TOKENS, Session, Stage, TensorSpec
from triplefx.text.windows import Batch

MAX_RELATIONS, MAX_HEADS = 32, 128  # for each window


def build_tagger_inputs(features: np.ndarray, queries: np.ndarray) -> dict[str, np.ndarray]:
    """A query is a row and a relation, and for the tail tagger the head's two columns."""
    queries = queries.astype(np.int32)
    inputs = {**build_sequence_inputs(features, queries[:, 0]), "relations": queries[:, 1].copy()}
    if queries.shape[1] > 2:
        inputs["heads"] = get_span_state_indices(queries[:, [0, 2, 3]], features.shape[1])
    return inputs


class CascadeHead(Head):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        relation_logits = TensorSpec(("batch", len(spec.relations)))
        tags, heads = TensorSpec(("batch", "tokens", 2)), TensorSpec(("batch", 2), "int32")
        self.encoder = self.create_encoder_stage(relation_logits=relation_logits)
        self.heads = self.create_recurrent_stage("heads", {"relations": ROW_INDICES}, tags=tags)
        self.tails = self.create_recurrent_stage(
            "tails", {"relations": ROW_INDICES, "heads": heads}, tags=tags
        )
        self.stages = [self.encoder, self.heads, self.tails]

    def decode(self, session: Session, batch: Batch, logit_thresholds: np.ndarray) -> Predictions:
        """A triple's logit is the minimum of its relation's and its four tags'."""
        encoded = session.run(self.encoder, **batch.encoder_inputs)
        is_positive = encoded["relation_logits"] >= logit_thresholds
        queries, logits = np.argwhere(is_positive), encoded["relation_logits"][is_positive]
        for stage, limit in ((self.heads, MAX_RELATIONS), (self.tails, MAX_HEADS)):
            if not len(queries):
                return NO_PREDICTIONS
            best = select_top_k_per_row(queries[:, 0], logits, limit)
            tags = _run_tagger(session, stage, encoded["states"], batch, queries[best])
            rows = queries[best, 0]
            spans, span_logits = decode_tagged_spans(tags, batch.features[rows], batch.usable[rows])
            parents = best[spans[:, 0]]
            queries = np.column_stack([queries[parents], spans[:, 1:]])
            logits = np.minimum(logits[parents], span_logits)
            is_kept = logits >= logit_thresholds[queries[:, 1]]
            queries, logits = queries[is_kept], logits[is_kept]
        best = select_top_k_per_row(queries[:, 0], logits)
        return Predictions.from_triples(batch, queries[best], logits[best])

    def probe(self, session: Session, batch: Batch) -> list[np.ndarray]:
        encoded = session.run(self.encoder, **batch.encoder_inputs)
        query, count = np.array([[len(batch.ids) - 1, 0, 1, 2]]), count_tokens(batch.features)[-1]
        tags = (
            _run_tagger(session, stage, encoded["states"], batch, queries)[0, :count]
            for stage, queries in ((self.heads, query[:, :2]), (self.tails, query))
        )
        return [encoded["relation_logits"][-1], *tags]


def _run_tagger(
    session: Session, stage: Stage, states: Any, batch: Batch, queries: np.ndarray
) -> np.ndarray:
    size = MAX_BATCH_TOKENS // max(LENGTH_STEP, batch.ids.shape[1])
    parts = (
        build_tagger_inputs(batch.features, queries[start : start + size])
        for start in range(0, len(queries), size)
    )
    return np.concatenate([session.run(stage, states=states, **part)["tags"] for part in parts])
