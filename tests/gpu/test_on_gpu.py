"""Each GPU back end on real hardware. They need no network."""

from concurrent.futures import ThreadPoolExecutor
from importlib import metadata, util
from pathlib import Path

import pytest

from tests.support import generate_examples, get_keys, read_lines, write_lines
from triplefx import Extractor
from triplefx.evaluation.scoring import compute_score, get_triple_keys
from triplefx.runtime.backends.driver import find_driver
from triplefx.samples import SENTENCES

PROBLEM = find_driver().problem
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(bool(PROBLEM), reason=f"needs a GPU: {PROBLEM}")]
TEXTS = [*SENTENCES, " and ".join(sentence[:-1] for sentence in SENTENCES)]


def skip_unless_installed(backend):
    if backend == "torch" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    if backend == "cuda" and not any(metadata.distributions(name="onnxruntime-gpu")):
        pytest.skip("needs onnxruntime-gpu")
    if backend == "tensorrt" and not util.find_spec("tensorrt"):
        pytest.skip("needs tensorrt")


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("backend", ["torch", "cuda", "tensorrt"])
def test_matches_the_cpu(backend, precision):
    skip_unless_installed(backend)
    reference = Extractor.load(
        "bundled", "torch" if backend == "torch" else "cpu", precision="fp32", device="cpu"
    )
    expected = list(map(get_triple_keys, reference.extract(TEXTS)))
    extractor = Extractor.load("bundled", backend, precision=precision, device="cuda")
    with ThreadPoolExecutor(4) as pool:
        singly = list(pool.map(extractor.extract, TEXTS * 5))
    for results in (singly, extractor.extract(TEXTS * 500)):
        assert (
            compute_score(expected * (len(results) // len(TEXTS)), map(get_triple_keys, results)).f1
            > 0.98
        )


@pytest.mark.parametrize("preset", ["small", "paper", "cascade"])
@pytest.mark.parametrize("backend", ["torch", "cuda", "tensorrt"])
def test_a_model_trained_on_the_gpu_runs_there(trained, backend, preset):
    skip_unless_installed(backend)
    pytest.importorskip("transformers")
    bundle, texts = (
        trained(preset)[1],
        [record["text"] for record in generate_examples(3000, seed=7)],
    )
    expected = list(
        map(get_triple_keys, Extractor.load(bundle, "cpu", precision="fp32").extract(texts))
    )
    extractor = Extractor.load(bundle, backend, device="cuda")
    assert compute_score(expected, map(get_triple_keys, extractor.extract(texts))).f1 > 0.99
    assert (
        compute_score(expected[:50], (get_triple_keys(extractor.extract(t)) for t in texts[:50])).f1
        > 0.97
    )


@pytest.mark.parametrize("backend", ["torch", "cuda", "tensorrt"])
def test_worker_processes_feed_the_gpu_in_order(tfx, backend):
    skip_unless_installed(backend)
    texts = TEXTS * 3000
    source = write_lines(Path("in.jsonl"), ({"id": i, "text": t} for i, t in enumerate(texts)))
    assert (
        tfx("serve-batch", source, "-o", "out.jsonl", "--backend", backend, "--device", "cuda").code
        == 0
    )
    records = read_lines(Path("out.jsonl").read_text())
    assert [record["id"] for record in records] == list(range(len(texts)))
    expected = Extractor.load("bundled", "cpu", precision="fp32").extract(TEXTS)
    actual = (get_keys(record["triples"]) for record in records)
    assert compute_score(list(map(get_triple_keys, expected)) * 3000, actual).f1 > 0.98
