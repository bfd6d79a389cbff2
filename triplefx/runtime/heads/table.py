"""The table head: spans from the span plane, then a score for each pair of them."""

from typing import Any

import numpy as np

from triplefx.decoder.candidates import (
    MAX_CANDIDATE_SPANS,
    MAX_CANDIDATE_TRIPLES,
    get_paired_span_count,
    unpack_candidates,
)
from triplefx.decoder.table import (
    MAX_SPANS,
    MIN_SPAN_LOGIT,
    compute_pair_prior,
    list_pairs,
    select_spans,
    select_triples,
    suppress_overlapping_triples,
)
from triplefx.decoder.top_k import select_top_k_per_row
from triplefx.runtime.heads.base import (
    ENCODER_INPUTS,
    STATE_SIZES,
    TABLE,
    Head,
    count_tokens,
    get_span_state_indices,
)
from triplefx.runtime.predictions import NO_PREDICTIONS, Predictions
from triplefx.spec import ModelSpec
from triplefx.stage import MAX_BATCH_TOKENS, Session, ShapeProfile, Stage, TensorSpec
from triplefx.text.windows import Batch

MAX_BATCH_PAIRS = 8192
SPANS_PER_TOKEN = 2  # at most
MAX_FUSED_RELATIONS = 1024  # beyond it, the logits of all candidate pairs take too much memory
PROBE_ENDS = np.array([[1, 2], [3, 3]], np.int32)
PROBE_PAIRS = np.array([[0, 1, 3], [1, 0, 15]], np.int32)


class TableHead(Head):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        relation_count = len(spec.relations)
        self.encoder = self.create_encoder_stage(span_plane=TABLE, links=TABLE)
        optimal, maximum = (
            {"spans": span_count, "pairs": MAX_BATCH_PAIRS, **STATE_SIZES}
            for span_count in (2048, SPANS_PER_TOKEN * MAX_BATCH_TOKENS)
        )
        self.pairs = Stage(
            "pairs",
            {
                **self.states,
                "ends": TensorSpec(("spans", 2), "int32"),
                "pairs": TensorSpec(("pairs", 3), "int32"),
            },
            {
                "relation_logits": TensorSpec(("pairs", relation_count)),
                "type_logits": TensorSpec(("spans", max(1, len(spec.entity_types)))),
            },
            [ShapeProfile(optimal, maximum)],
        )
        self.candidates = Stage(
            "candidates",
            {
                **ENCODER_INPUTS,
                "usable": TensorSpec(("batch", 2), "int32"),
                "logit_thresholds": TensorSpec((relation_count,)),
            },
            {"candidates": TensorSpec(("batch", MAX_CANDIDATE_SPANS + MAX_CANDIDATE_TRIPLES, 3))},
            self.encoder.profiles,
            is_capturable=True,
            is_fused=True,
        )
        self.stages = [self.encoder, self.pairs]
        if relation_count <= MAX_FUSED_RELATIONS:
            self.stages.append(self.candidates)

    def decode(self, session: Session, batch: Batch, logit_thresholds: np.ndarray) -> Predictions:
        row_count, length = batch.ids.shape
        encoded = session.run(self.encoder, **batch.encoder_inputs)
        plane, limits = encoded["span_plane"], _get_span_limits(batch)
        spans = select_spans(plane, batch.features, batch.usable, MIN_SPAN_LOGIT, limits)
        if not len(spans):
            return NO_PREDICTIONS
        rows, firsts, lasts = spans.T
        span_logits, pairs = plane[rows, firsts, lasts], list_pairs(spans, row_count)
        subjects, objects, _ = pairs.T
        log_probabilities = -np.logaddexp(0, -span_logits)
        priors = compute_pair_prior(
            encoded["links"][rows[subjects], lasts[subjects], lasts[objects]],
            log_probabilities[subjects],
            log_probabilities[objects],
        )
        ends, parts = get_span_state_indices(spans, length), []
        for start in range(0, len(pairs), MAX_BATCH_PAIRS):
            part = slice(start, start + MAX_BATCH_PAIRS)
            scored = session.run(self.pairs, states=encoded["states"], ends=ends, pairs=pairs[part])
            parts.append(
                select_triples(
                    pairs[part], priors[part], scored["relation_logits"], logit_thresholds
                )
            )
        triples, logits = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        best = select_top_k_per_row(rows[triples[:, 0]], logits)
        types = scored["type_logits"].argmax(1)
        return self._build_predictions(
            batch, scored, spans, span_logits, types, triples[best], logits[best]
        )

    def decode_fused(
        self, session: Session, batch: Batch, logit_thresholds: np.ndarray
    ) -> Predictions:
        length = batch.ids.shape[1]
        outputs = session.run(
            self.candidates,
            **batch.encoder_inputs,
            usable=batch.usable,
            logit_thresholds=logit_thresholds,
        )
        limits = self.get_fused_span_limits(batch)
        *arrays, overflows = unpack_candidates(
            outputs["candidates"], length, get_paired_span_count(length), limits
        )
        parts = [self._build_predictions(batch, outputs, *arrays)]
        if len(overflows):
            parts.append(self.decode(session, batch.select_rows(overflows), logit_thresholds))
        return Predictions.concatenate(parts)

    def probe(self, session: Session, batch: Batch) -> list[np.ndarray]:
        count = count_tokens(batch.features)[-1]
        encoded = session.run(self.encoder, **batch.encoder_inputs)
        ends = PROBE_ENDS + np.int32(batch.ids[:-1].size)
        scored = session.run(self.pairs, states=encoded["states"], ends=ends, pairs=PROBE_PAIRS)
        tables = [encoded[name][-1, :count, :count] for name in ("span_plane", "links")]
        return [*tables, scored["relation_logits"], scored["type_logits"]]

    def fill_table(self, session: Session, batch: Batch) -> np.ndarray:
        table, length = super().fill_table(session, batch), count_tokens(batch.features)[0]
        links = session.run(self.encoder, **batch.encoder_inputs)["links"]
        table[:length, :length] = links[0, :length, :length]
        return table

    def get_fused_span_limits(self, batch: Batch) -> np.ndarray:
        """A row with more spans than this is decoded again, through the other stages."""
        return _get_span_limits(batch)

    def get_span_features(
        self, batch: Batch, spans: np.ndarray, outputs: dict[str, Any]
    ) -> tuple[np.ndarray, ...]:
        """`Predictions.features`, from the outputs of the stage that scored the pairs."""
        return ()

    def _build_predictions(
        self,
        batch: Batch,
        outputs: dict[str, Any],
        spans: np.ndarray,
        span_logits: np.ndarray,
        types: np.ndarray,
        triples: np.ndarray,
        logits: np.ndarray,
    ) -> Predictions:
        is_kept = suppress_overlapping_triples(spans, triples, logits)
        predictions = Predictions.from_spans(
            batch, spans, span_logits, types, triples[is_kept], logits[is_kept]
        )
        features = self.get_span_features(batch, spans, outputs)
        return Predictions(predictions.mentions, predictions.pairs, features)


def _get_span_limits(batch: Batch) -> np.ndarray:
    limits: np.ndarray = np.minimum(MAX_SPANS, SPANS_PER_TOKEN * batch.usable[:, 1])
    return limits
