"""Widening a checkpoint's input ranges on general text.

The stored ranges come from training batches. After a small or narrow data set, other text falls
outside them, and INT8 would clip it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.export.calibration_texts import CALIBRATION_TEXTS
from triplefx.model.ranges import compute_range, record_input_ranges
from triplefx.runtime.backends.torch.eager import TorchBackend
from triplefx.runtime.heads import create_head
from triplefx.spec import ModelSpec
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import (
    Batch,
    get_window_lengths,
    group_by_length,
    make_batch,
    plan_windows,
)

BATCH_TOKENS = 1024
FRAGMENT_WINDOW = 16
TEXTS_PER_PASSAGE = 16


def calibrate(checkpoint: Checkpoint) -> Checkpoint:
    """Return `checkpoint` with ranges that also cover `CALIBRATION_TEXTS`."""
    spec, model = checkpoint.spec, checkpoint.build_model()
    head, backend = create_head(spec), TorchBackend(model)
    logit_thresholds = np.zeros(len(spec.relations), np.float32)
    with record_input_ranges(model) as observed:
        for batch in _generate_batches(spec, TextTokenizer(checkpoint.tokenizer)):
            head.decode(backend, batch, logit_thresholds)
            head.probe(backend, batch)  # runs the later stages even if there is no prediction
    ranges = {
        name: compute_range(stored, observed.get(name, stored))
        for name, stored in checkpoint.ranges.items()
    }
    return replace(checkpoint, ranges=ranges)


def _generate_batches(spec: ModelSpec, tokenizer: TextTokenizer) -> Iterator[Batch]:
    """Whole texts, fragments and full-length passages: activations depend on position too."""
    passages = [
        " ".join(CALIBRATION_TEXTS[start : start + TEXTS_PER_PASSAGE])
        for start in range(0, len(CALIBRATION_TEXTS), TEXTS_PER_PASSAGE)
    ]
    for texts, window in (
        (list(CALIBRATION_TEXTS), spec.window),
        (list(CALIBRATION_TEXTS[::3]), FRAGMENT_WINDOW),
        (passages, spec.window),
    ):
        tokens = tokenizer(texts)
        windows = plan_windows(texts, tokens, "passage", window)
        lengths = get_window_lengths(windows)
        for rows in group_by_length(lengths + spec.prompt_count, BATCH_TOKENS):
            yield make_batch(tokenizer, tokens, windows[rows], int(lengths[rows].max()))
