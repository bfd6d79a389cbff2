"""Fitting a model's scores to how often its triples are right on dev data (Platt scaling)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from triplefx.evaluation.scoring import Key
from triplefx.runtime.predictions import compute_probabilities
from triplefx.spec import ModelSpec

# The precision of a Gaussian prior at the identity, which a small dev set does not overrule.
PRIOR_PRECISION = 4.0
MIN_SCALE, MAX_SCORE = 0.25, 0.99995
ITERATION_COUNT, MAX_STEP = 100, 0.5


def compute_logits(scores: np.ndarray) -> np.ndarray:
    clipped = np.clip(scores, 1 - MAX_SCORE, MAX_SCORE)
    logits: np.ndarray = np.log(clipped / (1 - clipped))
    return logits


def calibrate_scores(
    spec: ModelSpec,
    gold: Sequence[set[Key]],
    scores: Sequence[dict[Key, float]],
    keeps_threshold: bool = False,
) -> ModelSpec:
    """Calibrate `spec`, whose own uncalibrated `scores` these are. Its threshold moves with them,
    so it selects the same triples. With `keeps_threshold`, only the scale around it is fitted."""
    labels = [key in keys for keys, found in zip(gold, scores, strict=True) for key in found]
    logits = compute_logits(np.array([score for found in scores for score in found.values()]))
    pivot = float(compute_logits(np.array(spec.threshold)))
    inputs = np.column_stack([logits - pivot, np.full(len(logits), float(not keeps_threshold))])
    identity = np.array([1.0, 0.0])
    parameters = identity.copy()
    for _ in range(ITERATION_COUNT):  # Newton's method
        predicted = compute_probabilities(pivot + inputs @ parameters)
        gradient = (predicted - labels) @ inputs + PRIOR_PRECISION * (parameters - identity)
        hessian = inputs.T * (predicted * (1 - predicted)) @ inputs + PRIOR_PRECISION * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        parameters -= step * MAX_STEP / max(MAX_STEP, np.abs(step).max())
    scale = max(MIN_SCALE, float(parameters[0]))
    # Rounding the threshold moves the bias by less than the fit's own error.
    threshold = float(compute_probabilities(pivot + parameters[1:])[0].round(2).clip(0.01, 0.99))
    threshold = spec.threshold if keeps_threshold else threshold
    bias = float(compute_logits(np.array(threshold))) - scale * pivot
    return replace(spec, threshold=threshold, logit_scale=scale, logit_bias=bias)
