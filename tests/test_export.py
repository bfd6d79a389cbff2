import json
import platform
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from tests.support import generate_examples
from triplefx import Extractor
from triplefx.artifacts.bundle import Bundle
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.artifacts.loader import open_model
from triplefx.export import weights
from triplefx.export.bundle import export
from triplefx.export.calibration import calibrate
from triplefx.export.calibration_texts import CALIBRATION_TEXTS
from triplefx.export.verify import compare_scores
from triplefx.runtime.backends.onnx.cpu import CPU_PROVIDERS, open_graph
from triplefx.samples import SENTENCES

VERSION_3 = Path(__file__).parent / "version3"


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_each_graph_scores_as_the_checkpoint_does(
    tfx, precision, bundle, checkpoint, data_directory
):
    def compute_f1(*options):
        return json.loads(tfx("eval", data_directory / "dev.jsonl", "--json", *options).out)["f1"]

    actual = compute_f1("--model", bundle, "--backend", "cpu", "--precision", precision)
    assert actual == pytest.approx(compute_f1("--model", checkpoint), abs=0.01)
    onnx.checker.check_model(bundle / f"encoder-{precision}.onnx")


@pytest.mark.parametrize(("rows", "length"), [(1, 3), (5, 40)])
def test_the_fp32_graph_gives_the_last_layers_attention_scores(bundle, checkpoint, rows, length):
    ids = np.random.default_rng(0).integers(5, 100, (rows, length), np.int32)
    token_features = np.full_like(ids, 15)
    token_features[-1, -1] = 0
    session = open_graph(
        bundle / "encoder-fp32.onnx", bundle / "weights.safetensors", CPU_PROVIDERS
    )
    (scores,) = session.run(
        ["attention_scores"], {"input_ids": ids, "token_shapes": token_features}
    )
    _, *sides = (
        Checkpoint.load(checkpoint)
        .build_model()
        .encoder(torch.tensor(ids), torch.tensor(token_features))
    )
    queries, keys = (side.detach().unflatten(-1, (4, 16)) for side in sides)
    expected = torch.einsum("bqhd,bkhd->bhqk", queries, keys) / 4
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_a_graph_that_disagrees_preserves_the_old_bundle(tfx, checkpoint, monkeypatch):
    bundle = VERSION_3 / "bundle"
    shutil.copytree(bundle, "tfx-model")
    monkeypatch.setattr(weights, "HEADROOM", 0.02)  # clips nearly every activation
    result = tfx("export", checkpoint, "--overwrite")
    assert result.code == 1 and "int8 graph disagrees" in result.err
    assert [path.name for path in Path().iterdir()] == ["tfx-model"]
    assert Bundle.open(Path("tfx-model")).fingerprint == Bundle.open(bundle).fingerprint


def test_a_fine_tune_on_ten_records_exports_with_accurate_int8(tfx):
    data = Path(__file__).parent.parent / "examples" / "labelled.jsonl"
    assert tfx("train", data, "--init", "bundled", "--epochs", 1, "--threads", 1).code == 0
    agreements = []
    export(Checkpoint.load(Path("checkpoint.pt")), Path("tfx-model"), [], agreements.append)
    assert agreements[-1].precision == "int8" and agreements[-1].output_error < 0.06


@pytest.mark.parametrize("name", ["checkpoint.pt", "paper.pt", "cascade.pt"])
def test_calibration_only_widens_ranges(name):
    stored = Checkpoint.load(VERSION_3 / name)
    widened = calibrate(stored).ranges
    assert widened.keys() == stored.ranges.keys()
    margins = torch.cat([widened[layer] - stored.ranges[layer] for layer in widened], 1)
    assert margins[0].max() <= 0 <= margins[1].min() and margins.any()


def test_verification_texts_are_not_calibrated_on():
    assert not any(text in " ".join(CALIBRATION_TEXTS) for text in SENTENCES)


def test_export_overwrites_only_a_bundle_and_only_with_overwrite(tfx, checkpoint):
    assert "100 texts of dev.jsonl" in tfx("export", checkpoint).err
    assert "--overwrite" in tfx("export", checkpoint).err
    Path("texts.csv").write_text("text\nEmber is based in Oslo.\n")
    assert (
        "1 texts of texts.csv"
        in tfx("export", checkpoint, "--overwrite", "--verify", "texts.csv").err
    )
    Path("tfx-model/notes.txt").write_text("mine")
    assert tfx("export", checkpoint, "--overwrite").code == 1
    assert Path("tfx-model/notes.txt").read_text() == "mine"


def test_a_bundle_loads_as_the_original_checkpoint(bundle, checkpoint):
    original, restored = Checkpoint.load(checkpoint), open_model(bundle).load_checkpoint()
    assert all(torch.equal(restored.weights[name], w) for name, w in original.weights.items())


def test_centering_changes_no_output(checkpoint):
    saved = Checkpoint.load(checkpoint)
    arrays = weights.center_norm_outputs(
        weights.get_full_weights(saved), saved.spec.architecture.layers
    )
    biases = {name: torch.tensor(arrays[name]) for name in saved.weights if name.endswith(".bias")}
    assert not torch.equal(biases["encoder.norm.bias"], saved.weights["encoder.norm.bias"])
    inputs = torch.arange(5, 25)[None], torch.full((1, 20), 15)
    centered = replace(saved, weights=saved.weights | biases).build_model()
    torch.testing.assert_close(
        centered.encoder(*inputs), saved.build_model().encoder(*inputs), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_relu_models_results_are_independent_of_the_batch(tuned, precision):
    extractor = Extractor.load(tuned, "cpu", precision=precision)
    assert extractor.spec.architecture.activation == "relu"
    texts = [record["text"] for record in generate_examples(100, seed=3)]
    together = extractor.extract(texts)
    assert any(together) and together == list(map(extractor.extract, texts))


def test_a_compact_bundle_runs_in_every_precision(tfx, checkpoint):
    assert tfx("export", checkpoint, "--compact").code == 0
    assert not Path("tfx-model/weights.safetensors").exists()
    for options in (["--precision", "fp16"], ["--precision", "fp32"], ["--backend", "torch"], []):
        assert "based_in" in tfx("extract", "Ember is based in Oslo.", *options).out


@pytest.mark.parametrize(
    "name",
    ["manifest.json", "tokenizer.json", "encoder-int8.onnx", "weights-quantized.safetensors"],
)
def test_a_damaged_file_is_named(tfx, bundle, name):
    path = Path(shutil.copytree(bundle, "tfx-model"), name)
    path.write_bytes(path.read_bytes()[:-9] + b"\1" * 9)
    result = tfx("extract", "x", "--backend", "cpu")
    assert result.code == 1 and f"{name} is missing or damaged" in result.err


def test_a_newer_bundle_asks_for_an_upgrade(tfx, bundle):
    Path(shutil.copytree(bundle, "tfx-model"), "manifest.json").write_text('{"version": 99}')
    assert "newer triplefx" in tfx("info").err


RUN_INT8 = """
import sys, pathlib, numpy as np
from triplefx.artifacts.bundle import Bundle
from triplefx.runtime.backends.onnx.cpu import OnnxCpuBackend, int8_saturates
from triplefx.runtime.heads import create_head
bundle = Bundle.open(pathlib.Path(sys.argv[1]))
case = bundle.probe["cases"][0]
ids, features = (np.array([case[name]], np.int32) for name in ("ids", "shapes"))
encoder = create_head(bundle.spec).encoder
backend = OnnxCpuBackend(bundle, [encoder], "int8", 1)
np.save(sys.argv[2], backend.run(encoder, input_ids=ids, token_shapes=features)["states"])
print(int8_saturates(bundle))
"""


@pytest.mark.skipif(
    not shutil.which("valgrind") or platform.machine() != "x86_64",
    reason="needs valgrind on x86, which presents a CPU without VNNI",
)
@pytest.mark.parametrize("model", ["bundle", "tuned"])
def test_int8_is_right_without_vnni(request, model):
    python = [sys.executable, "-c", RUN_INT8, request.getfixturevalue(model)]
    subprocess.check_output([*python, "native.npy"])
    assert (
        subprocess.check_output(["valgrind", "-q", "--tool=none", *python, "old.npy"]) == b"True\n"
    )
    native, old = np.load("native.npy"), np.load("old.npy")
    assert np.linalg.norm(native - old) < 0.005 * np.linalg.norm(native)


@pytest.mark.parametrize(
    ("subject", "score", "passes"),
    [("Rail", 0.99, True), ("Rail", 0.6, False), ("Ember", 1, False)],
)
def test_only_a_tie_between_boundaries_may_change_a_triple(bundle, subject, score, passes):
    reference = [{("Norvale Rail", "based_in", "Porto"): 1.0}]
    actual, spec = [{(subject, "based_in", "Porto"): score}], open_model(bundle).spec
    assert compare_scores("fp16", "fp16", spec, reference, actual, 0).passed == passes
