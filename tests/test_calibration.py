from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from triplefx import Extractor
from triplefx.artifacts.loader import open_model
from triplefx.train.calibration import calibrate_scores, compute_logits

STORED = Path(__file__).parent / "version3"
SPEC = replace(open_model(STORED / "bundle").spec, threshold=0.6)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def simulate_dev_set(count, scale, bias):
    generator = np.random.default_rng(0)
    logits = generator.uniform(-3, 8, count)
    is_correct = generator.random(count) < sigmoid(scale * logits + bias)
    key = "a", "r", "b"
    return [{key} if correct else set() for correct in is_correct], [
        {key: s} for s in sigmoid(logits)
    ]


def test_it_recovers_the_true_probabilities_and_keeps_the_decisions():
    spec = calibrate_scores(SPEC, *simulate_dev_set(20_000, 0.5, -1))
    assert (spec.logit_scale, spec.logit_bias) == pytest.approx((0.5, -1), abs=0.07)
    boundary = sigmoid(spec.logit_scale * compute_logits(np.array(0.6)) + spec.logit_bias)
    assert boundary == pytest.approx(spec.threshold)


def test_a_fixed_threshold_stays():
    spec = calibrate_scores(SPEC, *simulate_dev_set(2000, 0.5, -1), keeps_threshold=True)
    assert spec.threshold == 0.6 and spec.logit_scale < 0.6


@pytest.mark.parametrize("count", [0, 3])
def test_a_tiny_dev_set_changes_little(count):
    spec = calibrate_scores(SPEC, *simulate_dev_set(count, 100, 1000))
    assert (spec.logit_scale, spec.logit_bias) == pytest.approx((1, 0), abs=0.6)


def test_scores_and_thresholds_are_calibrated_and_stored_models_are_not():
    text, checkpoint = (
        "Ada Venn was born in Porto.",
        open_model(STORED / "checkpoint.pt").load_checkpoint(),
    )
    assert (checkpoint.spec.logit_scale, checkpoint.spec.logit_bias) == (1, 0)
    replace(checkpoint, spec=replace(checkpoint.spec, logit_scale=0.5, logit_bias=-1)).save(
        Path("a.pt")
    )
    raw = max(t.score for t in Extractor.load(STORED / "checkpoint.pt").extract(text))
    expected, extractor = sigmoid(0.5 * compute_logits(np.array(raw)) - 1), Extractor.load("a.pt")
    (triple,) = extractor.extract(text, threshold=expected - 0.02)
    assert triple.score == pytest.approx(expected, abs=0.02)
    assert not extractor.extract(text, threshold=expected + 0.02)
