"""All of the GPU paths that can be checked on any machine."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.gpu import fakes
from tests.support import generate_examples
from triplefx import Extractor, TfxError
from triplefx.artifacts.bundle import Bundle
from triplefx.artifacts.stored_model import BUNDLED
from triplefx.runtime.backends import driver
from triplefx.runtime.backends.gpu import GpuBackend
from triplefx.runtime.backends.onnx import cuda as onnx_cuda
from triplefx.runtime.backends.onnx.cpu import CPU_PROVIDERS, open_graphs
from triplefx.runtime.backends.tensorrt.engines import build_engine, load_cached_engine
from triplefx.runtime.heads import create_head
from triplefx.runtime.probe import check_backend
from triplefx.text.tokens import TextTokenizer

TEXTS = [record["text"] for record in generate_examples(600, seed=7)] + [
    "It rained all week " * 100 + "."
]
PRESETS = ("small", "paper", "cascade")
no_gpu = pytest.mark.skipif(not driver.find_driver().problem, reason="this machine has a GPU")


def extract_keys(extractor, texts=TEXTS):
    return [[(t.subject, t.relation, t.object) for t in ts] for ts in extractor.extract(texts)]


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx_bindings")


def list_graphs(path, precision):
    """Each stage with its graph and weights."""
    bundle = Bundle.open(path)
    graphs = bundle.verify_graphs(create_head(bundle.spec).stages, precision)
    return [(stage, graph, bundle.verify_weights(precision)) for stage, graph in graphs.items()]


@pytest.mark.parametrize(
    ("preset", "precision"), [("small", "fp32"), *((p, "fp16") for p in PRESETS)]
)
def test_tensorrt_builds_every_graph(rtx, trained, preset, precision):
    for graph in list_graphs(trained(preset)[1], precision):
        assert len(build_engine(rtx, rtx.Logger(rtx.Logger.ERROR), *graph)) > 10_000


def test_tensorrt_builds_the_bundled_model_with_fused_attention(rtx):
    layer_count = Bundle.open(BUNDLED).spec.architecture.layers
    for stage, *files in list_graphs(BUNDLED, "fp16"):
        stage = replace(stage, profiles=stage.profiles[:2][-1:])
        plan = build_engine(rtx, rtx.Logger(rtx.Logger.ERROR), stage, *files)
        if "input_ids" in stage.inputs:
            assert len(re.findall(rb"\b_gemm_mha_v2\b", plan)) == layer_count


def test_tensorrt_reads_a_bundle_of_symlinks(rtx, symlinked_bundle):
    stage, *files = list_graphs(symlinked_bundle, "fp16")[1]
    assert build_engine(rtx, rtx.Logger(rtx.Logger.ERROR), stage, *files)


def test_a_gpu_is_refused_after_a_fork(fake_tensorrt, bundle, monkeypatch):
    extractor = Extractor.load(bundle, "tensorrt")
    assert any(extractor.extract(TEXTS[:20]))
    child = os.getpid() + 1
    with monkeypatch.context() as patch, pytest.raises(TfxError, match="'spawn' method"):
        patch.setattr(os, "getpid", lambda: child)
        extractor.extract(TEXTS[:20])


def test_a_failed_build_is_an_error(rtx, bundle):
    logger = rtx.Logger(rtx.Logger.INTERNAL_ERROR)
    stage, graph, weights = list_graphs(bundle, "fp16")[0]
    with pytest.raises(TfxError, match="could not read"):
        build_engine(rtx, logger, stage, bundle / "encoder-int8.onnx", weights)
    with pytest.raises(TfxError, match="could not build"):
        build_engine(rtx, logger, replace(stage, profiles=[]), graph, weights)


def test_the_fakes_have_only_members_of_the_real_classes(fake_tensorrt):
    import cuda.core
    import cuda.core.graph
    import tensorrt_lean_bindings as lean

    modules = {
        lean: ["IExecutionContext", "ICudaEngine"],
        cuda.core: ["Device", "Stream", "Buffer", "LegacyPinnedMemoryResource"],
        cuda.core.graph: ["Graph", "GraphBuilder"],
    }
    for module, names in modules.items():
        for name in names:
            members = {m for m in vars(getattr(fakes, name)) if m[0] != "_"} - {"allocations"}
            assert members and members <= set(dir(getattr(module, name)))
    assert set(vars(fake_tensorrt.cuda)) <= set(dir(cuda.core))
    with pytest.raises(AttributeError):
        fake_tensorrt.cuda.Device(0).sync()


def test_auto_skips_tensorrt_if_cuda_cannot_start(fake_tensorrt, bundle):
    def fail(_):
        raise TypeError("pybind11::init(): factory function returned nullptr")

    fake_tensorrt.trt.Runtime = fail
    line = Extractor.load(bundle).describe()
    assert "back end tensorrt" not in line and "not tensorrt" in line and "driver 580" in line


@pytest.mark.parametrize(
    ("preset", "precision"), [("small", "fp32"), *((k, "fp16") for k in PRESETS)]
)
def test_the_tensorrt_backend_matches_the_cpu(fake_tensorrt, trained, preset, precision):
    bundle = trained(preset)[1]
    extractor = Extractor.load(bundle, precision=precision)
    assert "tensorrt on cuda:0" in extractor.describe()
    expected = extract_keys(Extractor.load(bundle, "cpu", precision="fp32"))
    assert extract_keys(extractor) == expected
    launches = fake_tensorrt.graph_launch_count
    assert [extract_keys(extractor, [text])[0] for text in TEXTS[:40]] == expected[:40]
    assert fake_tensorrt.graph_launch_count > launches + 30
    assert fakes.Buffer.allocations
    extractor.close()
    assert not fakes.Buffer.allocations


def test_too_large_a_batch_is_halved_and_nothing_is_lost(fake_tensorrt, bundle):
    extractor = Extractor.load(bundle, "tensorrt", batch_tokens=10**6)
    expected = extract_keys(Extractor.load(bundle, "cpu", precision="fp32"), TEXTS * 3)
    assert extract_keys(extractor, TEXTS * 3) == expected
    extractor = Extractor.load(bundle, "tensorrt")
    fake_tensorrt.max_allocation = 600_000
    assert extract_keys(extractor, TEXTS * 3) == expected
    assert extractor.backend.policy.batch_tokens < 8000
    fake_tensorrt.max_rows = 20
    assert extract_keys(extractor, TEXTS * 3) == expected
    assert extractor.backend.policy.batch_tokens < 1000


@pytest.mark.parametrize(
    ("names", "corrupt"),
    [
        (["span_plane", "links"], np.zeros_like),
        (["span_plane", "links"], np.negative),
        (["relation_logits"], lambda value: value * np.nan),
        (["candidates"], lambda value: value - np.float32([2, 0, 0])),  # only the logits
        (["candidates"], lambda value: value * np.float32([np.nan, 1, 1])),
    ],
)
def test_wrong_output_is_an_error_even_on_auto(tfx, fake_tensorrt, bundle, corrupt, names):
    fake_tensorrt.corrupt = lambda name, value: corrupt(value) if name in names else value
    result = tfx("extract", "x", "--model", bundle)
    assert result.code == 1 and "--precision fp32" in result.err


def test_engines_are_built_once_and_rebuilt_when_damaged(tfx, fake_tensorrt, bundle):
    first = tfx("build-engines", "--model", bundle)
    assert "building" in first.err and fake_tensorrt.build_count == 3
    Extractor.load(bundle, "tensorrt")
    assert fake_tensorrt.build_count == 3
    engine = Path(first.out.split()[0])
    engine.write_bytes(engine.read_bytes()[:-1])
    Extractor.load(bundle, "tensorrt")
    assert fake_tensorrt.build_count == 4
    fake_tensorrt.trt.__version__ = "10.9"
    Extractor.load(bundle, "tensorrt")
    assert fake_tensorrt.build_count == 7


def test_of_two_jobs_one_builds(tmp_path):
    builds = []

    def build():
        builds.append(time.sleep(0.2))
        return b"plan"

    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(load_cached_engine, tmp_path / "a.engine", build, bytes) for _ in range(2)
        ]
    assert [job.result() for job in jobs] == [b"plan"] * 2 and len(builds) == 1


@pytest.mark.parametrize("preset", PRESETS)
def test_io_binding_passes_the_states_between_graphs(trained, preset):
    opened = Bundle.open(bundle := trained(preset)[1])
    head = create_head(opened.spec)
    graphs = open_graphs(opened, head.stages, "fp16", CPU_PROVIDERS)
    backend = GpuBackend(
        head.stages, "fp16", 0, lambda: onnx_cuda.IoBindingSession(graphs, ("cpu", 0))
    )
    check_backend(head, backend, opened.probe)
    extractor = Extractor(opened.spec, TextTokenizer(opened.read_tokenizer()), backend)
    assert extract_keys(extractor) == extract_keys(Extractor.load(bundle, "cpu", precision="fp32"))


@no_gpu
@pytest.mark.parametrize(
    "options",
    ["--backend tensorrt", "--backend cuda", "--device cuda", "--backend torch --device cuda"],
)
def test_a_gpu_that_was_asked_for_is_never_a_cpu_run(tfx, bundle, options):
    result = tfx("extract", "x", "--model", bundle, *options.split())
    assert (result.code, result.out) == (1, "")
    assert "nvidia-smi" in result.err and " cpu" in result.err


@no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtime_falling_back_to_the_cpu_is_caught(visible_gpu, bundle, monkeypatch):
    monkeypatch.setattr(onnx_cuda, "check_cuda_build", lambda: None)
    with pytest.raises(TfxError, match="cannot load CUDA"):
        Extractor.load(bundle, "cuda")


@no_gpu
def test_auto_says_why_it_skipped_each_back_end(visible_gpu, bundle):
    line = Extractor.load(bundle).describe()
    assert all(part in line for part in ("back end cpu", '".[gpu]"', "CPU build", "not torch"))


def test_info_diagnoses_a_mixed_install(tfx, tmp_path, monkeypatch):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        os.mkdir(directory := tmp_path / f"{name}-1.0.dist-info")
        (directory / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "are both installed" in tfx("info").out
