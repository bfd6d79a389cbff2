import gc
import os
import shutil
from dataclasses import dataclass, replace
from unittest.mock import patch

import pytest
from filelock import FileLock
from hypothesis import settings

from tests.gpu import fakes
from tests.support import generate_examples, save_encoder, write_lines
from triplefx import Extractor
from triplefx.cli.main import main
from triplefx.presets import PRESETS
from triplefx.runtime.backends import driver, selection
from triplefx.runtime.backends.tensorrt import backend as tensorrt_backend

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
EPOCHS = {"small": 12, "paper": 5, "cascade": 8}


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TFX_MODEL", raising=False)
    monkeypatch.setenv("TFX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(gc, "freeze", lambda: None)  # a command would freeze the tests' objects too


@pytest.fixture
def tfx(capfd):
    def run(*arguments):
        capfd.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def data_directory(tmp_path_factory):
    """A directory with a tiny encoder, train.jsonl and dev.jsonl."""
    root = tmp_path_factory.getbasetemp()
    directory = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "data"
    with FileLock(f"{directory}.lock"):  # parallel test processes share it
        if not directory.exists():
            save_encoder(directory / "encoder")
            write_lines(directory / "train.jsonl", generate_examples(1500, seed=0))
            write_lines(directory / "dev.jsonl", generate_examples(100, seed=1))
    return directory


def train_and_export(data_directory, name, *options):
    checkpoint, bundle = data_directory / f"{name}.pt", data_directory / name
    data = [data_directory / "train.jsonl", "--dev", data_directory / "dev.jsonl", "--threads", 1]
    with FileLock(f"{bundle}.lock"):
        if not bundle.exists():
            assert main(["train", *map(str, [*data, *options]), "-o", str(checkpoint)]) == 0
            assert main(["export", str(checkpoint), "-o", str(bundle)]) == 0
    return checkpoint, bundle


@pytest.fixture(scope="session")
def trained(data_directory):
    """Gives a preset's checkpoint and bundle, on the tiny encoder."""

    def train(preset):
        options = "--encoder", data_directory / "encoder", "--epochs", EPOCHS[preset]
        return train_and_export(data_directory, preset, "--preset", preset, *options)

    return train


@pytest.fixture(scope="session")
def tuned(data_directory):
    """The tiny encoder as `small` treats its own: with ReLU. This bundle reads passages."""
    recipe = replace(PRESETS["small"].tuned, layers=2, inner_width=128)
    preset = replace(PRESETS["small"], encoder=str(data_directory / "encoder"), tuned=recipe)
    with patch.dict(PRESETS, small=preset):
        return train_and_export(data_directory, "tuned", "--unit", "passage", "--epochs", 16)[1]


@pytest.fixture(scope="session")
def checkpoint(trained):
    return trained("small")[0]


@pytest.fixture(scope="session")
def bundle(trained):
    return trained("small")[1]


@pytest.fixture(scope="session")
def extractor(bundle):
    return Extractor.load(bundle, "cpu")


@pytest.fixture
def symlinked_bundle(bundle, tmp_path):
    """Laid out like the Hugging Face cache, but with each file in a directory of its own."""
    (snapshot := tmp_path / "snapshot").mkdir()
    for index, file in enumerate(bundle.iterdir()):
        (directory := tmp_path / "blobs" / str(index)).mkdir(parents=True)
        (snapshot / file.name).symlink_to(shutil.copy(file, directory / "blob"))
    return snapshot


@pytest.fixture
def visible_gpu(monkeypatch):
    for module in (driver, selection):
        monkeypatch.setattr(module, "find_driver", lambda: driver.Driver("13.0", ["Fake"], None))


@pytest.fixture
def fake_tensorrt(visible_gpu, monkeypatch):
    gc.collect()  # the buffers of earlier tests
    machine = fakes.FakeGpuMachine(pytest.importorskip("tensorrt_lean_bindings"))
    monkeypatch.setattr(selection, "import_tensorrt", lambda: [machine.trt, machine.cuda])
    monkeypatch.setattr(tensorrt_backend, "build_engine", machine.build_engine)
    return machine
