"""The fused GPU stage, run on the CPU by ONNX Runtime and PyTorch, against the Numba decoder."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support import generate_examples
from triplefx.artifacts.loader import open_model
from triplefx.runtime.backends.base import BatchPolicy
from triplefx.runtime.backends.onnx.cpu import OnnxCpuBackend
from triplefx.runtime.backends.torch.cuda import round_up_rows
from triplefx.runtime.backends.torch.eager import TorchBackend
from triplefx.runtime.heads import create_head
from triplefx.runtime.pipeline import HostPipeline, compute_logit_thresholds
from triplefx.samples import SENTENCES
from triplefx.text.tokens import TextTokenizer

TEXTS = [
    *SENTENCES,
    *(record["text"] for record in generate_examples(40, seed=11)),
    "Ada Venn was born in " + ", ".join(["Porto", "Oslo", "Lyon", "Faro"] * 8) + ".",
    " and ".join(record["text"][:-1] for record in generate_examples(40, seed=12)),
]


def index_predictions(predictions):
    spans = predictions.mentions[["window", "first_token", "last_token", "type"]].tolist()
    triples = {(spans[s], r, spans[o]): logit for s, o, r, logit in predictions.pairs.tolist()}
    return dict(zip(spans, predictions.mentions["logit"].tolist(), strict=True)) | triples


@pytest.mark.parametrize("threshold", [0.5, 1e-3, 1e-9])
@pytest.mark.parametrize("library", ["onnx", "torch"])
def test_the_fused_stage_equals_the_numba_decoder(bundle, library, threshold):
    model = open_model(bundle)
    head = create_head(model.spec)
    backend = (
        OnnxCpuBackend(model, head.stages, "fp32", 1)
        if library == "onnx"
        else TorchBackend(model.load_checkpoint().build_model())
    )
    tokenizer, policy = TextTokenizer(model.read_tokenizer()), BatchPolicy(length_step=16)
    pipeline = HostPipeline(model.spec, tokenizer, policy)
    thresholds = compute_logit_thresholds(model.spec, threshold, model.spec.relations[1:])
    row_counts, triple_count = {"candidates": 0, "encoder": 0}, 0

    def run(stage, /, **inputs):
        if stage.name in row_counts:
            row_counts[stage.name] += len(inputs["input_ids"])
        return backend.run(stage, **inputs)

    for batch in pipeline.preprocess(list(pipeline.split_texts(TEXTS))).batches:
        expected = head.decode(backend, batch, thresholds)
        actual = head.decode_fused(SimpleNamespace(run=run), batch, thresholds)
        assert index_predictions(actual) == pytest.approx(index_predictions(expected), abs=1e-3)
        triple_count += len(expected.pairs)
    assert triple_count > 10
    assert row_counts["encoder"] < row_counts["candidates"] / 2  # the rest fit in the top-k
    assert row_counts["encoder"] or threshold > 1e-9


def test_captured_batches_have_few_sizes_and_little_padding():
    rows = np.arange(1, 1025)
    padded = np.array([round_up_rows(int(count)) for count in rows])
    assert (rows <= padded).all() and (padded < 1.5 * rows).all() and len(set(padded)) <= 20
