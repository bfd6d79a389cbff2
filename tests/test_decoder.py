import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import triplefx
from triplefx.decoder import table
from triplefx.decoder.top_k import MAX_TRIPLES
from triplefx.runtime.heads import create_head
from triplefx.runtime.heads.table import MAX_BATCH_PAIRS
from triplefx.spec import ModelSpec
from triplefx.text.tokens import ENDS_WORD, LOWERCASE, STARTS_WORD
from triplefx.text.windows import Batch
from triplefx.train.prepare import ANY_ENCODER


def create_batch(features, usable):
    windows = np.zeros((len(features), 5), np.int64)
    windows[:, 0], windows[:, 1] = np.arange(len(features)), 1  # so that tokens are columns
    return Batch(windows, np.zeros_like(features), features, usable)


def decode(batch, plane, links, score_pairs, logit_thresholds):
    def run(stage, ends=None, pairs=None, **_):
        outputs = score_pairs(ends, pairs) if stage.name == "pairs" else (plane, links, None)
        return dict(zip(stage.outputs, outputs, strict=True))

    head = create_head(
        ModelSpec("", ANY_ENCODER, ["r"] * len(logit_thresholds), [], "sentence", 256)
    )
    return head.decode(SimpleNamespace(run=run), batch, logit_thresholds)


def overlaps(a, b):
    return a[1] == b[1] and all(max(a[i], b[i]) <= min(a[i + 1], b[i + 1]) for i in (2, 4))


def decode_naively(batch, plane, links, cells, logit_thresholds):
    """The decoder as one would first write it."""
    triples = {}
    for row, (low, high) in enumerate(batch.usable):
        spans = [
            (start, last)
            for start in range(low, high)
            for last in range(start, high)
            if batch.features[row, start] & STARTS_WORD
            and batch.features[row, last] & ENDS_WORD
            and plane[row, start, last] >= table.MIN_SPAN_LOGIT
        ]
        spans = sorted(spans, key=lambda span: -plane[row, *span])[: 2 * high]
        log_probability = {span: math.log(1 / (1 + math.exp(-plane[row, *span]))) for span in spans}
        actual = {}
        for subject in spans:
            for object_ in spans:
                prior = (
                    links[row, subject[1], object_[1]]
                    + log_probability[subject]
                    + log_probability[object_]
                )
                logits = prior + cells[row, subject[0], object_[1]]
                positives = [r for r in np.argsort(-logits) if logits[r] >= logit_thresholds[r]]
                for relation in positives[: table.MAX_RELATIONS_PER_PAIR]:
                    actual[row, relation, *subject, *object_] = logits[relation]
        best = sorted(actual, key=lambda key: -actual[key])[:MAX_TRIPLES]
        for index, key in enumerate(best):
            if not any(overlaps(key, other) for other in best[:index]):
                triples[key] = actual[key]
    return triples


@given(
    st.integers(0, 2**32),
    st.integers(1, 4),
    st.integers(3, 14),
    st.integers(1, 40),
    st.integers(-6, 3),
)
def test_equals_a_reference_decoder(seed, rows, length, relations, level):
    random = np.random.default_rng(seed)
    features = (LOWERCASE + random.choice(4, (rows, length), p=[0.1, 0.2, 0.2, 0.5])).astype(
        np.int32
    )
    usable = np.column_stack([random.integers(1, 3, rows), random.integers(2, length, rows)])
    plane, links = random.normal(level, 3, (2, rows, length, length)).astype(np.float32)
    cells = random.normal(0, 3, (rows, length, length, relations)).astype(np.float32)
    logit_thresholds = random.choice([-2, 0, np.inf], relations).astype(np.float32)

    def score_pairs(ends, pairs):
        subjects, objects = ends[pairs[:, 0], 0], ends[pairs[:, 1], 1]
        logits = cells[subjects // length, subjects % length, objects % length]
        return logits, np.zeros((len(ends), 1))

    batch = create_batch(features, usable)
    predictions = decode(batch, plane, links, score_pairs, logit_thresholds)
    spans = predictions.mentions[["text", "first_token", "last_token"]].tolist()
    actual = {
        (spans[subject][0], relation, *spans[subject][1:], *spans[object_][1:]): logit
        for subject, object_, relation, logit in predictions.pairs.tolist()
    }
    expected = decode_naively(batch, plane, links, cells, logit_thresholds)
    assert actual.keys() == expected.keys()
    assert np.allclose([actual[key] for key in expected], list(expected.values()), atol=1e-4)


def test_a_table_of_only_positive_cells_is_bounded():
    length, relations, pair_counts = 256, 1000, []
    features = np.full((2, length), LOWERCASE + STARTS_WORD + ENDS_WORD, np.int32)
    positives = np.full((2, length, length), 9, np.float32)

    def score_pairs(ends, pairs):
        pair_counts.append(len(pairs))
        return np.full((len(pairs), relations), 9, np.float32), np.zeros((len(ends), 1))

    batch = create_batch(features, np.array([[1, length - 1]] * 2))
    predictions = decode(batch, positives, positives, score_pairs, np.zeros(relations, np.float32))
    assert (
        np.bincount(predictions.mentions["text"][predictions.pairs["subject"]]).tolist()
        == [MAX_TRIPLES] * 2
    )
    assert sum(pair_counts) == 2 * table.MAX_SPANS**2
    assert max(pair_counts) <= MAX_BATCH_PAIRS


def test_layouts_tell_direction_and_nesting_apart():
    spans = np.array([[0, 1, 3], [0, 2, 2], [0, 4, 4], [0, 250, 250]], np.int32)
    layouts = table.list_pairs(spans, 1)[:, 2].reshape(4, 4)
    assert (layouts[0, 0], layouts[1, 0], layouts[0, 1]) == (table.SAME, table.INSIDE, table.AROUND)
    assert (layouts[0, 2], layouts[2, 0]) == (table.APART, table.APART + table.DISTANCE_BUCKETS)
    assert layouts[3, 0] == table.LAYOUT_COUNT - 1


def test_runs_where_no_cache_can_be_written(tmp_path):
    # Files in the way of the cache folders stop even root from writing them.
    ignored = shutil.ignore_patterns("__pycache__", "bundled")
    package = shutil.copytree(Path(triplefx.__file__).parent, tmp_path / "triplefx", ignore=ignored)
    (package / "decoder" / "__pycache__").touch()
    (tmp_path / "home").touch()
    script = (
        "import numpy as np; from triplefx.decoder.table import list_pairs as f;"
        "print(f.stats.cache_path, len(f(np.zeros((2, 3), 'i4'), 1)))"
    )
    home = str(tmp_path / "home")
    environment = {**os.environ, "HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == ["None", "4"]
