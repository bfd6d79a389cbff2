"""The pipeline: `preprocess`, `infer` and `postprocess`, with picklable values between them.

Only `infer` needs the back end, so the other two can run in worker processes.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from triplefx.runtime.backends.base import Backend, BatchPolicy
from triplefx.runtime.extraction import SCORE_SCALE, SPAN, TRIPLE, Extraction
from triplefx.runtime.heads.base import Head, MapBatches, create_memory_error
from triplefx.runtime.markup import narrow_spans
from triplefx.runtime.predictions import Predictions, compute_probabilities
from triplefx.runtime.spans import (
    fill_triples,
    find_first_triples,
    get_pronoun_hashes,
    locate_mentions,
    name_entities,
)
from triplefx.spec import ModelSpec
from triplefx.stage import BatchTooLarge
from triplefx.text.layout import normalize_layout
from triplefx.text.sentences import BLOCK_CHARACTERS, split_blocks
from triplefx.text.tokens import TextTokenizer, Tokens
from triplefx.text.windows import (
    Batch,
    get_window_lengths,
    group_by_length,
    make_batch,
    plan_windows,
)

# A text is read in blocks, so that memory does not grow with its length. A block is its text's
# index, its offset in that text, and its content with the layout normalised.
Block = tuple[int, int, str]
Infer = Callable[[list[Batch]], Predictions]


class Chunk(NamedTuple):
    """Blocks that are tokenised, and sorted by length, together."""

    text_indices: Sequence[int]
    offsets: Sequence[int]
    tokens: Tokens
    batches: list[Batch]


@dataclass(frozen=True)
class HostPipeline:
    """The steps that run on the host. It is picklable."""

    spec: ModelSpec
    tokenizer: TextTokenizer
    policy: BatchPolicy

    def extract(self, texts: Iterable[str], infer: Infer) -> Extraction:
        """Any number of texts, of any length, one chunk at a time."""
        parts: list[Extraction] = []
        blocks: list[Block] = []
        character_count = 0
        for block in self.split_texts(texts):
            blocks.append(block)
            character_count += len(block[2])
            if character_count >= 2 * self.policy.chunk_characters:  # callers aim at half of it
                parts.append(self.run(blocks, infer))
                blocks, character_count = [], 0
        if blocks:
            parts.append(self.run(blocks, infer))
        return Extraction.merge(parts)

    def run(self, blocks: Sequence[Block], infer: Infer) -> Extraction:
        chunk = self.preprocess(blocks)
        extraction = postprocess(chunk, infer(chunk.batches))
        narrow_spans(blocks, extraction)
        return extraction

    def split_texts(self, texts: Iterable[str]) -> Iterator[Block]:
        for index, text in enumerate(map(normalize_layout, texts)):
            if len(text) <= BLOCK_CHARACTERS:
                yield index, 0, text
            else:
                for start, end in split_blocks(text, self.spec.unit == "passage"):
                    yield index, start, text[start:end]

    def preprocess(self, blocks: Sequence[Block]) -> Chunk:
        spec, (text_indices, offsets, texts) = self.spec, zip(*blocks, strict=True)
        tokens = self.tokenizer(texts)
        windows = plan_windows(texts, tokens, spec.unit, spec.window)
        lengths = self.policy.pad_lengths(get_window_lengths(windows), spec.window)
        batches = [
            make_batch(self.tokenizer, tokens, windows[group], int(lengths[group[0]]))
            for group in group_by_length(lengths + spec.prompt_count, self.policy.batch_tokens)
        ]
        return Chunk(text_indices, offsets, tokens, batches)


def infer(
    head: Head,
    backend: Backend,
    logit_thresholds: np.ndarray,
    map_batches: MapBatches,
    batches: list[Batch],
) -> Predictions:
    """`logit_thresholds` and the result's logits are calibrated. The head's are not."""
    scale, bias = np.float32(head.spec.logit_scale), np.float32(head.spec.logit_bias)
    thresholds = (logit_thresholds - bias) / scale
    run_batch = partial(_run_batch, head, backend, head.get_window_thresholds(thresholds))
    parts = list((map_batches if len(batches) > 1 else map)(run_batch, batches))
    predictions = head.decode_chunk(
        backend, map_batches, Predictions.concatenate(parts), thresholds
    )
    predictions.pairs["logit"] = scale * predictions.pairs["logit"] + bias
    return predictions


def postprocess(chunk: Chunk, predictions: Predictions) -> Extraction:
    """From token indices to character offsets. A window gives a fact once, at its best mentions."""
    tokens, mentions, pairs = chunk.tokens, predictions.mentions, predictions.pairs
    spans = np.zeros(len(mentions), SPAN)
    locate_mentions(
        mentions, tokens.offsets, tokens.code_points, tokens.origins,
        np.array(chunk.text_indices), np.array(chunk.offsets), spans,
    )  # fmt: skip
    is_kept = mentions["logit"] >= 0
    if predictions.entities is None:
        is_written = find_first_triples(mentions, pairs, spans)
    else:
        is_named = name_entities(spans, predictions.entities, get_pronoun_hashes())
        is_written = is_named[pairs["subject"]] & is_named[pairs["object"]]
        is_kept &= is_named
    pairs = pairs.compress(is_written)
    is_kept[pairs["subject"]] = is_kept[pairs["object"]] = True
    triples = np.empty(len(pairs), TRIPLE)
    fill_triples(
        pairs, np.rint(compute_probabilities(pairs["logit"]) * SCORE_SCALE), spans, triples
    )
    return Extraction(spans.compress(is_kept), triples)


def compute_logit_thresholds(
    spec: ModelSpec, threshold: float, relations: Collection[str] | None = None
) -> np.ndarray:
    """The logit that each relation must reach: infinite for one that is not in `relations`."""
    clamped = min(max(threshold, 1e-30), 1 - 1e-12)
    thresholds = np.full(len(spec.relations), math.log(clamped / (1 - clamped)), np.float32)
    if relations is not None:
        thresholds[[name not in relations for name in spec.relations]] = np.inf
    return thresholds


def _run_batch(
    head: Head, backend: Backend, logit_thresholds: np.ndarray, batch: Batch
) -> Predictions:
    """A batch that does not fit in the device's memory is halved, as are all later ones."""
    row_count, length = batch.ids.shape
    token_count, policy = row_count * (length + head.spec.prompt_count), backend.policy
    if row_count == 1 or token_count <= policy.batch_tokens:
        decode = head.decode_fused if backend.has_fused_stages else head.decode
        try:
            with backend.acquire_session() as session:
                return decode(session, batch, logit_thresholds)
        except BatchTooLarge:
            if row_count == 1:
                raise create_memory_error(backend) from None
        policy.batch_tokens = min(policy.batch_tokens, token_count // 2)
    halves = slice(row_count // 2), slice(row_count // 2, None)
    return Predictions.concatenate(
        [_run_batch(head, backend, logit_thresholds, batch.select_rows(half)) for half in halves]
    )
