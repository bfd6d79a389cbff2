"""The document head: the table head on each sentence, then one step over each text's mentions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from triplefx.decoder.document import (
    MAX_DOCUMENT_CANDIDATES,
    MAX_WINDOW_TRIPLES,
    THRESHOLD_MARGIN,
    cluster_mentions,
    copy_antecedent_logits,
    merge_triples,
    pack_windows,
    scale_probabilities,
    select_dense_triples,
    select_mentions,
    unpack_document_candidates,
)
from triplefx.decoder.mentions import (
    MAX_WINDOW_MENTIONS,
    VECTOR_SLOTS,
    MentionWindows,
    describe_mentions,
    get_slot_width,
)
from triplefx.decoder.top_k import select_top_k_per_row
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.heads.base import MapBatches, create_memory_error
from triplefx.runtime.heads.table import PROBE_ENDS, PROBE_PAIRS, TableHead
from triplefx.runtime.predictions import (
    PAIR,
    Predictions,
    compute_probabilities,
    concatenate_records,
)
from triplefx.spec import ModelSpec
from triplefx.stage import BatchTooLarge, Session, ShapeProfile, Stage, TensorSpec
from triplefx.text.windows import FIRST, TEXT, Batch

MAX_BATCH_CELLS = MAX_WINDOW_MENTIONS**2  # pairs of mentions in a batch of the dense stage
MAX_DENSE_ROWS, MAX_FUSED_ROWS, SMALL_FUSED_ROWS = 32, 32, 2
MIXER = np.uint64(0x9E3779B97F4A7C15)  # spreads a small integer over a hash


@dataclass(frozen=True)
class MentionJob:
    """What the batches of one chunk's mentions share."""

    windows: MentionWindows
    vectors: np.ndarray  # (spans, width)
    span_indices: np.ndarray  # of each mention, in `vectors`
    logit_thresholds: np.ndarray
    antecedent_logits: np.ndarray  # (members, MAX_WINDOW_MENTIONS), filled by the batches

    def build_inputs(self, slots: np.ndarray, length: int) -> tuple[np.ndarray, dict[str, Any]]:
        """The mention in each cell of a batch, and the batch."""
        indices, positions, layouts = self.windows.build_inputs(slots, length)
        vectors = self.vectors.take(self.span_indices[indices], 0)
        return indices, {"vectors": vectors, "positions": positions, "layouts": layouts}


class DocumentHead(TableHead):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.width, relation_count = spec.architecture.pair_width, len(spec.relations)
        has_fused_stages = self.candidates in self.stages
        by_span = {"span_vectors": TensorSpec(("spans", 1 + self.width))}
        self.pairs = replace(self.pairs, outputs=self.pairs.outputs | by_span)
        by_slot = {"slot_vectors": TensorSpec(("batch", "tokens", get_slot_width(self.width)))}
        self.candidates = replace(self.candidates, outputs=self.candidates.outputs | by_slot)

        def declare_inputs(length: str | int) -> dict[str, TensorSpec]:
            return {
                "vectors": TensorSpec(("batch", length, self.width)),
                "positions": TensorSpec(("batch", length), "int32"),
                "layouts": TensorSpec(("batch", length, length), "int32"),
            }

        def create_dense_profile(row_count: int, length: int) -> ShapeProfile:
            maximum = {"batch": row_count, "mentions": length}
            return ShapeProfile({**maximum, "batch": 1}, maximum)

        length = MAX_WINDOW_MENTIONS
        self.mentions = Stage(
            "mentions",
            declare_inputs("mentions"),
            {
                "mention_logits": TensorSpec(("batch", "mentions", "mentions", relation_count)),
                "antecedent_logits": TensorSpec(("batch", "mentions", "mentions")),
            },
            [create_dense_profile(MAX_DENSE_ROWS, length)],
        )
        self.mention_candidates = Stage(
            "mention_candidates",
            declare_inputs(length) | {"logit_thresholds": TensorSpec((relation_count,))},
            {
                "mention_candidates": TensorSpec(("batch", MAX_DOCUMENT_CANDIDATES, 3)),
                "antecedent_logits": TensorSpec(("batch", length, length)),
            },
            [ShapeProfile(*[{"batch": n}] * 2) for n in (SMALL_FUSED_ROWS, MAX_FUSED_ROWS)],
            is_capturable=True,
            is_fused=True,
        )
        self.stages = [self.encoder, self.pairs, self.mentions]
        if has_fused_stages:
            self.stages += [self.candidates, self.mention_candidates]

    def get_window_thresholds(self, logit_thresholds: np.ndarray) -> np.ndarray:
        lowered: np.ndarray = logit_thresholds - np.float32(THRESHOLD_MARGIN)
        return lowered

    def get_fused_span_limits(self, batch: Batch) -> np.ndarray:
        capacity = batch.ids.shape[1] // VECTOR_SLOTS
        limits: np.ndarray = np.minimum(super().get_fused_span_limits(batch), capacity)
        return limits

    def get_span_features(
        self, batch: Batch, spans: np.ndarray, outputs: dict[str, Any]
    ) -> tuple[np.ndarray, ...]:
        """Each span's MENTION_KEY and vector."""
        if (vectors := outputs.get("span_vectors")) is None:
            rows, slots = spans[:, 0], outputs["slot_vectors"]
            ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
            firsts = rows * slots.shape[1] + VECTOR_SLOTS * ranks
            slots = slots.reshape(-1, slots.shape[2])
            vectors = slots.take(firsts[:, None] + np.arange(VECTOR_SLOTS), 0)
            vectors = vectors.reshape(len(rows), VECTOR_SLOTS * slots.shape[1])
        texts, first_tokens = np.ascontiguousarray(batch.windows[:, [TEXT, FIRST]].T)
        keys = describe_mentions(spans, batch.ids, texts, first_tokens)
        keys["is_reference"] = vectors[:, 0] > 0
        return keys, vectors[:, 1 : 1 + self.width]

    def decode_chunk(
        self,
        backend: Backend,
        map_batches: MapBatches,
        predictions: Predictions,
        logit_thresholds: np.ndarray,
    ) -> Predictions:
        spans = predictions.mentions
        if not len(spans):
            return predictions
        span_keys, vectors = predictions.features
        selected = np.flatnonzero(select_mentions(spans))
        selected = selected[np.lexsort([spans[f][selected] for f in ("first_token", "window")])]
        windows = MentionWindows.plan(span_keys.take(selected))
        job = MentionJob(
            windows,
            vectors,
            selected,
            self.get_window_thresholds(logit_thresholds),
            np.zeros((len(windows.members), MAX_WINDOW_MENTIONS), np.float32),
        )
        is_fused = backend.has_fused_stages
        batches = (_plan_fused_batches if is_fused else _plan_dense_batches)(windows.counts)
        run_batch = partial(self._run_batch, backend, job, is_fused)
        parts = [predictions.pairs, *(map_batches if len(batches) > 1 else map)(run_batch, batches)]
        for part in parts[1:]:
            part["subject"], part["object"] = selected[part["subject"]], selected[part["object"]]
        return _merge_entities(predictions, job, concatenate_records(parts), logit_thresholds)

    def probe(self, session: Session, batch: Batch) -> list[np.ndarray]:
        encoded = session.run(self.encoder, **batch.encoder_inputs)
        ends = PROBE_ENDS + np.int32(batch.ids[:-1].size)
        scored = session.run(self.pairs, states=encoded["states"], ends=ends, pairs=PROBE_PAIRS)
        vectors = scored["span_vectors"]
        mixed = session.run(
            self.mentions,
            vectors=np.ascontiguousarray(vectors[None, :, 1:]),
            positions=np.array([[0, 2]], np.int32),
            layouts=np.array([[[19, 5], [3, 19]]], np.int32),
        )
        return [*super().probe(session, batch), vectors, *mixed.values()]

    def _run_batch(
        self, backend: Backend, job: MentionJob, is_fused: bool, slots: np.ndarray
    ) -> np.ndarray:
        """A batch that does not fit in the device's memory is run one window at a time."""
        try:
            with backend.acquire_session() as session:
                return (self._run_fused if is_fused else self._run_dense)(session, job, slots)
        except BatchTooLarge:
            if len(slots) == 1 and not is_fused:
                raise create_memory_error(backend) from None
        singles = (np.array([[window, 0, 0]]) for window in slots[:, 0])
        return concatenate_records([self._run_batch(backend, job, False, s) for s in singles])

    def _run_dense(self, session: Session, job: MentionJob, slots: np.ndarray) -> np.ndarray:
        """Windows of equal length, one in each row."""
        length = int(job.windows.counts[slots[0, 0]])
        indices, inputs = job.build_inputs(slots, length)
        logits, antecedents = session.run(self.mentions, **inputs).values()
        copy_antecedent_logits(
            np.ascontiguousarray(antecedents), slots, job.windows.bounds, job.antecedent_logits
        )
        by_pair = np.ascontiguousarray(logits).reshape(-1, logits.shape[-1])
        cells, logits = select_dense_triples(by_pair, job.logit_thresholds)
        if len(logits) > MAX_WINDOW_TRIPLES:
            best = select_top_k_per_row(cells[:, 0] // length**2, logits, MAX_WINDOW_TRIPLES)
            cells, logits = cells[best], logits[best]
        return _build_pairs(indices, cells, logits)

    def _run_fused(self, session: Session, job: MentionJob, slots: np.ndarray) -> np.ndarray:
        indices, inputs = job.build_inputs(slots, MAX_WINDOW_MENTIONS)
        candidates, antecedents = session.run(
            self.mention_candidates, **inputs, logit_thresholds=job.logit_thresholds
        ).values()
        copy_antecedent_logits(
            np.ascontiguousarray(antecedents), slots, job.windows.bounds, job.antecedent_logits
        )
        cells, logits, overflows = unpack_document_candidates(candidates)
        parts = [_build_pairs(indices, cells, logits)]
        for window in slots[np.isin(slots[:, 1], overflows), 0] if len(overflows) else ():
            parts.append(self._run_dense(session, job, np.array([[window, 0, 0]])))
        return concatenate_records(parts)


def _plan_dense_batches(counts: np.ndarray) -> list[np.ndarray]:
    """There is no padding, so a text's neighbours cannot change its result."""
    batches = []
    for length in np.unique(counts[counts > 1]).tolist():
        windows = np.flatnonzero(counts == length)
        row_count = min(MAX_DENSE_ROWS, MAX_BATCH_CELLS // length**2)
        for start in range(0, len(windows), row_count):
            part = windows[start : start + row_count]
            batches.append(np.column_stack([part, np.arange(len(part)), np.zeros_like(part)]))
    return batches


def _plan_fused_batches(counts: np.ndarray) -> list[np.ndarray]:
    """Short texts share a row, where their layouts mask them from each other."""
    windows = np.flatnonzero(counts > 1)
    slots = np.column_stack([windows, pack_windows(counts[windows])])
    cuts = np.flatnonzero(np.diff(slots[:, 1] // MAX_FUSED_ROWS)) + 1
    slots[:, 1] %= MAX_FUSED_ROWS
    return np.split(slots, cuts) if len(slots) else []


def _build_pairs(indices: np.ndarray, cells: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """`cells` is (triples, 2): a flat index in (rows, length, length), and the relation."""
    pairs, length, flat = np.empty(len(cells), PAIR), indices.shape[1], indices.ravel()
    subjects, columns = np.divmod(cells[:, 0], length)
    pairs["subject"], pairs["object"] = flat[subjects], flat[subjects - subjects % length + columns]
    pairs["relation"], pairs["logit"] = cells[:, 1], logits
    return pairs


def _merge_entities(
    predictions: Predictions, job: MentionJob, pairs: np.ndarray, logit_thresholds: np.ndarray
) -> Predictions:
    """`pairs` has the sentence model's triples, and then those of the mention layers."""
    spans, keys, windows = predictions.mentions, predictions.features[0], job.windows
    # Spans that the mention layers did not read go last, so they only join equal words.
    is_unread = np.ones(len(spans), np.bool_)
    is_unread[job.span_indices] = False
    order = np.concatenate([job.span_indices, np.flatnonzero(is_unread)])
    word_keys = keys["hash"] + (2 * keys["text"] + keys["is_reference"]).astype(np.uint64) * MIXER
    _, firsts, inverse = np.unique(word_keys[order], return_index=True, return_inverse=True)
    first_equals, read_count = firsts[inverse], len(job.span_indices)
    clusters, named, confidences = cluster_mentions(
        windows.keys, first_equals, windows.members, windows.bounds, windows.context_counts,
        job.antecedent_logits,
    )  # fmt: skip
    clusters = np.concatenate([clusters, np.arange(read_count, len(spans))])
    clusters[read_count:] = clusters[first_equals[read_count:]]
    entities, stand_ins = np.empty(len(spans), np.int64), np.arange(len(spans))
    entities[order] = order[clusters]
    stand_ins[keys["is_reference"] > 0] = -1
    stand_ins[job.span_indices] = np.where(named >= 0, order[named], -1)
    factors = np.ones(len(spans), np.float32)
    factors[job.span_indices] = confidences

    subjects, objects = pairs["subject"].copy(), pairs["object"].copy()
    weights = factors[subjects] * factors[objects]
    # The sentence model's logits already include the probabilities of their spans.
    count, span_probabilities = len(predictions.pairs), compute_probabilities(spans["logit"])
    weights[count:] *= span_probabilities[subjects[count:]] * span_probabilities[objects[count:]]
    pairs["logit"] = scale_probabilities(pairs["logit"], weights)
    pairs["subject"], pairs["object"] = stand_ins[subjects], stand_ins[objects]
    subjects, objects = entities[subjects], entities[objects]
    valid = np.flatnonzero(
        (np.minimum(pairs["subject"], pairs["object"]) >= 0) & (subjects != objects)
    )
    fact_keys = (subjects * len(spans) + objects) * len(logit_thresholds) + pairs["relation"]
    by_fact = valid[np.argsort(fact_keys[valid], kind="stable")]
    facts = merge_triples(pairs, by_fact, fact_keys, count, logit_thresholds)
    return Predictions(spans, facts, entities=np.where(keys["is_reference"] > 0, -1, entities))
