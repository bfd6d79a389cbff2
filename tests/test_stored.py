"""What earlier releases stored, in each format, for a tiny model of `support.generate_examples`."""

import shutil
from pathlib import Path

import pytest

from tests.support import generate_examples, get_keys, read_lines, write_lines
from triplefx import Extractor
from triplefx.artifacts.checkpoint import Checkpoint, load_tensors, save_tensors
from triplefx.datasets.examples import Entity, Example, Fact
from triplefx.train.session import compute_data_digest

TEXT = "Ada Venn works for Ember, which is based in Oslo."
VERSION_3 = Path(__file__).parent / "version3"
SCORES = {"version1": [0.9971, 0.9953], "version2": [0.9971, 0.9953], "version3": [0.9843, 0.9923]}


@pytest.fixture(params=[1, 2, 3])
def stored(request):
    return Path(__file__).parent / f"version{request.param}"


@pytest.mark.parametrize(
    ("model", "backend", "precision"),
    [
        ("checkpoint.pt", "torch", "fp32"),
        ("bundle", "torch", "fp32"),
        *(("bundle", "cpu", precision) for precision in ("int8", "fp32", "fp16")),
    ],
)
def test_a_stored_model_gives_the_triples_that_it_gave(stored, model, backend, precision):
    extractor = Extractor.load(stored / model, backend, precision=precision)
    triples = extractor.extract(TEXT)
    assert [(t.subject.text, t.relation, t.object.type) for t in triples] == [
        ("Ada Venn", "works_for", "ORG"),
        ("Ember", "based_in", "LOC"),
    ]
    assert [t.score for t in triples] == pytest.approx(SCORES[stored.name], abs=0.002)


def test_a_stored_model_exports_and_resumes_training(tfx, stored):
    assert tfx("export", stored / "checkpoint.pt").code == 0
    shutil.copy(stored / "stopped.pt.state", "checkpoint.pt.state")
    data = write_lines(Path("data.jsonl"), generate_examples(100, seed=0))
    resumed = tfx("train", data, "--init", stored / "checkpoint.pt", "--resume", "--threads", 1)
    assert resumed.code == 0 and "from step" in resumed.err


def test_a_state_from_a_longer_batch_plan_finishes_with_a_checkpoint(tfx):
    state = load_tensors(VERSION_3 / "stopped.pt.state", "training state")
    state["progress"] = [10_000, 1.0, 0.0]
    save_tensors(Path("checkpoint.pt.state"), "training state", state)
    data = write_lines(Path("data.jsonl"), generate_examples(100, seed=0))
    resumed = tfx("train", data, "--init", VERSION_3 / "checkpoint.pt", "--resume", "--threads", 1)
    assert resumed.code == 0 and not Path("checkpoint.pt.state").exists()
    assert Checkpoint.load(Path("checkpoint.pt")).training["epoch"] == state["provenance"]["epochs"]


def test_the_data_digest_equals_that_of_format_3():
    person = Entity("Zoë", ((0, 3),), "PER", True, "zoë")
    city = Entity("L'Aquila", ((9, 17), (20, 28)))
    facts = [Fact(person, "left", city), Fact(city, "lost", person)]
    examples = [Example("Zoë left L'Aquila", facts, [person, city]), Example("", [])]
    expected = "cb1ad1044879215d72dac15fbd4d6ae8006bb00bc4a56d074018285cf7ce31c1"
    assert compute_data_digest(examples) == expected


@pytest.mark.parametrize("suffix", ["", ".pt"])
@pytest.mark.parametrize(("head", "scores"), [("paper", [0.869, 0.795]), ("cascade", [0.552])])
def test_stored_models_of_the_other_heads_open(head, scores, suffix):
    triples = Extractor.load(VERSION_3 / f"{head}{suffix}", device="cpu").extract(TEXT)
    assert (triples[0].subject.text, triples[0].object.text) == ("Ada Venn", "Ember")
    assert [triple.score for triple in triples] == pytest.approx(scores, abs=0.004)


def test_a_stored_job_resumes(tfx):
    expected = (VERSION_3 / "results.jsonl").read_bytes()
    shutil.copy(VERSION_3 / ".results.jsonl.job", ".")
    Path("results.jsonl").write_bytes(expected[: len(expected) // 2])
    options = "--model", VERSION_3 / "bundle", "--backend", "cpu", "--resume"
    assert tfx("serve-batch", VERSION_3 / "texts.jsonl", "-o", "results.jsonl", *options).code == 0
    actual = Path("results.jsonl").read_bytes()
    assert actual.startswith(expected[: expected.index(b"\n")])
    assert [get_keys(record["triples"]) for record in read_lines(actual)] == [
        get_keys(record["triples"]) for record in read_lines(expected)
    ]
