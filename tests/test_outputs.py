"""No command destroys its input, and a replaced output keeps what the user set on it."""

import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import build_command, generate_examples, write_lines
from triplefx.cli.main import name_flags

STORED = Path(__file__).parent / "version3"


@pytest.fixture(autouse=True)
def files(isolate_environment, monkeypatch):
    monkeypatch.setenv("TFX_MODEL", str(shutil.copytree(STORED / "bundle", "model")))
    shutil.copy(STORED / "checkpoint.pt", "model.pt")
    write_lines(Path("L.jsonl"), generate_examples(20, seed=0))
    Path("link.jsonl").symlink_to("L.jsonl")
    os.link("L.jsonl", "hard.jsonl")
    os.mkdir("in")
    shutil.copy(STORED / "results.jsonl", "in/a.jsonl")
    Path("in/linked").symlink_to(Path(shutil.copytree("in", "outside")).absolute())
    Path("in/b.jsonl").symlink_to("../L.jsonl")


def take_snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "train L.jsonl -o L.jsonl",
        "train in/a.jsonl --dev L.jsonl -o link.jsonl",
        "train L.jsonl --init model.pt -o model.pt",
        "eval L.jsonl --errors hard.jsonl",
        "eval L.jsonl --predictions in/a.jsonl --errors in/a.jsonl",
        "eval L.jsonl --errors model/manifest.json",
        "serve-batch link.jsonl -o L.jsonl",
        "serve-batch in -o L.jsonl",
        "serve-batch in -o in/new.jsonl",
        "serve-batch in -o outside/new.jsonl",
        "serve-batch in/a.jsonl --ray -o in",
        "serve-batch L.jsonl --model model.pt -o model.pt",
        "export model -o model",
        "graph in -o in/g.parquet",
        "graph in -o in/neo4j",
    ],
)
def test_an_output_that_is_an_input_is_refused(tfx, command):
    before = take_snapshot()
    result = tfx(*command.split(), "--overwrite")
    assert result.code == 1 and "Choose a" in result.err
    assert take_snapshot() == before


def test_redirections_are_seen_through():
    before = take_snapshot()
    with open("L.jsonl") as source:
        command = build_command("serve-batch", "-", "-o", "L.jsonl", "--overwrite")
        result = subprocess.run(command, stdin=source, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "is the standard input" in result.stderr
    with open("in/z.jsonl", "w") as output:
        command = build_command("serve-batch", "in")
        result = subprocess.run(
            command, stdout=output, stderr=subprocess.PIPE, text=True, timeout=60
        )
    assert result.returncode == 1 and "the standard output is the input" in result.stderr
    assert take_snapshot() == before | {Path("in/z.jsonl"): b""}


def test_an_output_that_is_never_read_may_lie_among_the_inputs(tfx):
    os.unlink("in/b.jsonl")
    for _ in range(2):
        assert tfx("graph", "in", "-o", "in/g.graphml", "--overwrite").code == 0


WRITERS = {
    "out.jsonl": "eval L.jsonl --errors",
    "out.graphml": "graph in/a.jsonl -o",
    "lines.jsonl": "serve-batch L.jsonl -o",
    "out.png": "extract Ada --plot",
}


@pytest.mark.parametrize("name", WRITERS)
def test_replacing_keeps_the_mode_the_symlink_and_other_files(tfx, name):
    target, partial = Path("target"), Path(f"{name}.partial")
    target.write_text("old")
    target.chmod(0o600)
    partial.write_text("mine")
    Path(name).symlink_to(target)
    assert tfx(*WRITERS[name].split(), name, "--overwrite").code == 0
    assert Path(name).is_symlink() and target.read_bytes() != b"old"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600 and partial.read_text() == "mine"


@pytest.mark.parametrize("name", ["out.graphml", "lines.jsonl"])
def test_a_fifo_is_written_and_not_replaced(tfx, name):
    os.mkfifo(name)
    with ThreadPoolExecutor(1) as pool:
        content = pool.submit(Path(name).read_bytes)
        assert tfx(*WRITERS[name].split(), name, "--overwrite").code == 0
        assert b"Venn" in content.result(10) or b"Sato" in content.result()
    assert Path(name).is_fifo()


def test_replacing_a_bundle_keeps_its_modes_and_other_directories(tfx):
    shutil.copytree("model", "out.partial")
    Path(shutil.copytree("model", "out")).chmod(0o700)
    Path("out/weights.safetensors").chmod(0o600)
    assert tfx("export", "model.pt", "-o", "out", "--overwrite").code == 0
    assert [stat.S_IMODE(os.stat(p).st_mode) for p in ("out", "out/weights.safetensors")] == [
        0o700,
        0o600,
    ]
    assert Path("out.partial/manifest.json").exists()


def test_messages_name_flags_in_place_of_parameters():
    message = 'Use `backend="cpu"`, `overwrite=True`, `batch_tokens`, `output` or `nvidia`.'
    assert name_flags(message) == "Use --backend cpu, --overwrite, --batch-tokens, -o or `nvidia`."
