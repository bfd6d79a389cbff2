"""Comparing a back end's raw output with a reference. It works even if a model finds no triple."""

from typing import Any

import numpy as np

from triplefx.errors import TfxError
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.heads.base import Head
from triplefx.runtime.predictions import Predictions
from triplefx.samples import SENTENCES
from triplefx.spec import MAX_WINDOW
from triplefx.stage import BatchTooLarge
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import FIRST, Batch, get_window_lengths, make_batch, plan_windows

PROBE_TEXT_COUNT = 2
PROBE_WINDOW = 16
TOLERANCES = {"fp32": 0.002, "fp16": 0.03, "bf16": 0.15, "int8": 0.25}
FUSED_PROBE_THRESHOLD = -3.0

Probe = dict[str, Any]


def record_probe(head: Head, backend: Backend, tokenizer: TextTokenizer) -> Probe:
    cases = []
    for text in SENTENCES[:PROBE_TEXT_COUNT]:
        tokens = tokenizer([text])
        windows = plan_windows([text], tokens, "passage", PROBE_WINDOW)[:1]
        batch = make_batch(tokenizer, tokens, windows, int(get_window_lengths(windows)[0]))
        case = {"ids": batch.ids[0].tolist(), "shapes": batch.features[0].tolist()}
        with backend.acquire_session() as session:
            outputs = head.probe(session, _build_batch(head, backend, case, 1, 0))
        cases.append({**case, "outputs": [a.astype(float).round(4).tolist() for a in outputs]})
    return {"cases": cases}


def compute_probe_error(
    head: Head, backend: Backend, probe: Probe, row_count: int = 1, length: int = 0
) -> float:
    """The largest relative error of any output, for the last of `row_count` copies of each case,
    padded to at least `length`. NaN counts as infinite."""
    errors = []
    for case in probe["cases"]:
        batch = _build_batch(head, backend, case, row_count, length)
        with backend.acquire_session() as session:
            pairs = list(zip(head.probe(session, batch), case["outputs"], strict=True))
            if backend.has_fused_stages:  # these have no stored output, and must match the others
                thresholds = np.full(len(head.spec.relations), FUSED_PROBE_THRESHOLD, np.float32)
                fused = head.decode_fused(session, batch, thresholds)
                unfused = head.decode(session, batch, thresholds)
                pairs.append(
                    (_summarize_last_row(fused, batch), _summarize_last_row(unfused, batch))
                )
        errors += [
            np.linalg.norm(actual - expected) / max(1.0, float(np.linalg.norm(expected)))
            for actual, expected in pairs
        ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def check_backend(head: Head, backend: Backend, probe: Probe) -> None:
    """Try a small, a wide and a long batch, since a GPU runs them with different kernels."""
    row_count = 32 if head.spec.prompt_count else 64  # with prompts, 64 rows may exceed a batch
    try:
        error = max(
            compute_probe_error(head, backend, probe, *size)
            for size in ((1, 0), (row_count, 0), (5, MAX_WINDOW))
        )
    except BatchTooLarge:
        raise TfxError(
            f"{backend.name} cannot run the probe texts on {backend.device}, which is most likely "
            'out of memory. Free some, or use `backend="cpu"`.'
        ) from None
    if error > TOLERANCES[backend.precision]:
        remedy = 'backend="cpu"' if backend.precision == "fp32" else 'precision="fp32"'
        raise TfxError(
            f"{backend.name} in {backend.precision} on {backend.device} gives wrong output on the "
            f"probe texts (off by {error:.0%}), so its triples cannot be trusted. Use `{remedy}`."
        )


def _build_batch(
    head: Head, backend: Backend, case: dict[str, Any], row_count: int, length: int
) -> Batch:
    count = len(case["ids"])
    length = int(backend.policy.pad_lengths(np.array(max(count, length)), head.spec.window))
    ids, features = np.zeros((2, row_count, length), np.int32)
    ids[:, :count], features[:, :count] = case["ids"], case["shapes"]
    windows = np.zeros((row_count, 5), np.int64)
    windows[:, FIRST] = np.arange(row_count)
    return Batch(windows, ids, features, np.full((row_count, 2), [1, count - 1], np.int32))


def _summarize_last_row(predictions: Predictions, batch: Batch) -> np.ndarray:
    """The best mention logit and the best triple logit, which unlike the lists themselves are
    continuous in the rounding error. The offset keeps a relative error meaningful near zero."""
    mentions, pairs = predictions.mentions, predictions.pairs
    is_last = mentions["window"] == batch.windows[-1, FIRST]
    logits = mentions["logit"][is_last], pairs["logit"][is_last[pairs["subject"]]]
    return np.array([values.max(initial=FUSED_PROBE_THRESHOLD) + 20 for values in logits])
