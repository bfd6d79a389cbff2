import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

from tests.support import build_command, generate_examples, save_encoder, write_lines
from triplefx import Extractor, TfxError
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.datasets.labelled import read_examples
from triplefx.model.encoder import Encoder
from triplefx.model.pretrained import load_encoder
from triplefx.presets import PRESETS, Recipe
from triplefx.spec import EncoderConfig
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import make_batch
from triplefx.train.adversarial import perturb_second_pass
from triplefx.train.prepare import prepare
from triplefx.train.pruning import prune_encoder
from triplefx.train.session import compute_default_epochs
from triplefx.train.teacher import generate_pseudo_labels


@pytest.fixture
def train_arguments(data_directory, tmp_path):
    data = write_lines(tmp_path / "few.jsonl", generate_examples(300, seed=2))
    return [
        "train",
        data,
        "--encoder",
        data_directory / "encoder",
        "--threads",
        1,
        "--device",
        "cpu",
    ]


def test_a_tiny_model_learns_the_task(tfx, checkpoint, tmp_path):
    unseen = write_lines(tmp_path / "test.jsonl", generate_examples(100, seed=9))
    assert json.loads(tfx("eval", unseen, "--model", checkpoint, "--json").out)["f1"] > 0.97


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_our_layers_compute_what_the_pretrained_encoder_does(family, tmp_path):
    directory = save_encoder(tmp_path / family, family)
    encoder_config, weights = load_encoder(str(directory))
    actual = Encoder(encoder_config).eval()
    actual.load_state_dict(weights)
    ids, present = torch.randint(5, 100, (2, 9)), torch.ones(2, 9, dtype=torch.long)
    present[1, 6:] = 0
    expected = transformers.AutoModel.from_pretrained(directory)(ids, present).last_hidden_state
    assert torch.allclose(
        actual(ids, 4 * present)[0][present > 0], expected[present > 0], atol=1e-5
    )


def test_roberta_trains_and_exports(tfx, train_arguments, tmp_path):
    train_arguments[3] = save_encoder(tmp_path / "roberta", "roberta")
    trained = tfx(*train_arguments, "--epochs", 1)
    assert trained.code == 0 and "are held out" in trained.err
    assert tfx("export", "checkpoint.pt").code == 0


def test_a_killed_run_resumes_to_the_same_model(tfx, train_arguments):
    train_arguments += ["--epochs", 6]
    assert tfx(*train_arguments, "-o", "whole.pt").code == 0
    with subprocess.Popen(
        build_command(*train_arguments), stderr=subprocess.PIPE, text=True
    ) as process:
        assert any(line.startswith("epoch 1/") for line in process.stderr)
        process.kill()
    assert "--resume" in tfx(*train_arguments).err
    assert "seed changed" in tfx(*train_arguments, "--resume", "--seed", 1).err
    assert "from step" in tfx(*train_arguments, "--resume").err
    uninterrupted, resumed = (Checkpoint.load(Path(name)) for name in ("whole.pt", "checkpoint.pt"))
    assert all(
        torch.equal(uninterrupted.weights[name], resumed.weights[name])
        for name in uninterrupted.weights
    )
    assert "already finished" in tfx(*train_arguments, "--resume").err
    assert {path.name for path in Path().iterdir()} == {"few.jsonl", "whole.pt", "checkpoint.pt"}


def compute_f1(tfx, records, model):
    data = write_lines(Path("test.jsonl"), records)
    return json.loads(tfx("eval", data, "--model", model, "--json").out)["f1"]


@pytest.mark.parametrize("source", ["checkpoint", "bundle"])
def test_fine_tuning_keeps_relations_by_name(tfx, train_arguments, source, request):
    def is_kept(record):  # without based_in, the other relations' indices change
        return "based" not in record["text"]

    write_lines(train_arguments[1], filter(is_kept, generate_examples(60, seed=3)))
    test_records = list(filter(is_kept, generate_examples(100, seed=9)))
    assert tfx(*train_arguments, "--epochs", 1, "-o", "control.pt").code == 0
    train_arguments[2:4] = "--init", request.getfixturevalue(source)
    assert tfx(*train_arguments, "--epochs", 1).code == 0
    assert compute_f1(tfx, test_records, "control.pt") < 0.5
    assert compute_f1(tfx, test_records, "checkpoint.pt") > 0.9


def test_fine_tuning_learns_new_relations(tfx, checkpoint):
    renamed = json.dumps(list(generate_examples(400, seed=3))).replace("born_in", "a native of")
    Path("new.json").write_text(renamed)
    assert tfx("train", "new.json", "--init", checkpoint, "--epochs", 6, "--threads", 1).code == 0
    extractor = Extractor.load("checkpoint.pt")
    triples = extractor.extract("Ada Venn, born in Faro, now works for Ember.")
    assert [triple.relation for triple in triples] == ["a native of", "works_for"]


def test_the_dev_score_and_interval_equal_those_of_eval(tfx, train_arguments, checkpoint):
    # Each record labels one pair, and leaves the other unjudged.
    record = {
        "text": "Ada Venn works for Ember, which is based in Oslo.",
        "h": {"name": "Ada Venn", "pos": [0, 8]},
        "t": {"name": "Ember", "pos": [19, 24]},
        "relation": "works_for",
    }
    dev = write_lines(Path("dev.jsonl"), [record, *generate_examples(4, seed=7)])
    train_arguments[2:4] = "--init", checkpoint
    messages = tfx(*train_arguments, "--dev", dev, "--epochs", 1).err
    result = json.loads(tfx("eval", dev, "--model", "checkpoint.pt", "--json").out)
    lower, upper = (f"{100 * bound:.1f}" for bound in result["f1_interval"])
    assert result["unjudged"] == 1 and f"dev F1 {100 * result['f1']:.1f} at" in messages
    assert f"(5 records, 95% interval {lower} to {upper})" in messages


def test_unlocated_entities_are_shown_and_unlearnable_data_is_refused(
    tfx, train_arguments, tmp_path
):
    unlocated = {
        "text": "Ember is based in Ghent.",
        "triple_list": [["Embers", "based_in", "Ghent"]],
    }
    train_arguments[1] = write_lines(
        tmp_path / "some.jsonl", [*generate_examples(30, seed=0), unlocated]
    )
    messages = tfx(*train_arguments, "--dev", train_arguments[1], "--epochs", 1).err
    assert "some.jsonl:31: 'Embers'" in messages
    train_arguments[1] = write_lines(tmp_path / "none.jsonl", [unlocated])
    refused = tfx(*train_arguments, "--dev", train_arguments[1], "-o", "other.pt")
    assert refused.code == 1 and "tfx check" in refused.err


def test_no_training_text_is_stored(checkpoint, bundle):
    for path in [checkpoint, *bundle.iterdir()]:
        assert b"once visited" not in path.read_bytes()


class MaliciousPickle:
    def __reduce__(self):
        return Path.touch, (Path("executed"),)


def test_loading_runs_no_pickled_code(tfx):
    torch.save(
        {"format": "triplefx checkpoint", "version": 1, "spec": MaliciousPickle()}, "trap.pt"
    )
    assert "not a triplefx checkpoint" in tfx("extract", "x", "--model", "trap.pt").err
    assert not Path("executed").exists()


def test_truncated_and_newer_checkpoints_are_named(tfx, checkpoint):
    Path("cut.pt").write_bytes(checkpoint.read_bytes()[:5000])
    assert "damaged" in tfx("export", "cut.pt").err
    torch.save({"format": "triplefx checkpoint", "version": 99}, "new.pt")
    assert "newer triplefx" in tfx("export", "new.pt").err


def test_an_encoder_of_another_kind_is_refused(tfx, train_arguments, tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path / "gpt")
    train_arguments[3] = tmp_path / "gpt"
    assert "does not have BERT's layers" in tfx(*train_arguments).err


def test_an_encoder_without_tokenizer_files_is_refused(tfx, train_arguments):
    train_arguments[3] = shutil.copytree(
        train_arguments[3], "encoder", ignore=shutil.ignore_patterns("*token*")
    )
    result = tfx(*train_arguments)
    assert result.code == 1 and "no tokenizer vocabulary" in result.err


@pytest.mark.parametrize(
    ("change", "message"),
    [({"is_decoder": True}, "attention is causal"), ({"num_hidden_layers": 3}, "lacks 16 of")],
)
def test_an_encoder_that_would_compute_wrongly_is_refused(tfx, train_arguments, change, message):
    train_arguments[3] = shutil.copytree(train_arguments[3], "encoder")
    config = Path("encoder/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    result = tfx(*train_arguments)
    assert result.code == 1 and message in result.err


def test_default_epochs_suit_the_size_of_the_data():
    minilm = EncoderConfig(30522, 512, 384, 6, 12, 1536, 1e-12)
    sizes = 1_000, 30_000, 1_500_000, 50_000_000
    assert [compute_default_epochs(PRESETS["small"].recipe, minilm, n) for n in sizes] == [
        100,
        30,
        4,
        3,
    ]


def test_a_pruned_student_learns_a_template_only_from_its_teacher(tfx, train_arguments, checkpoint):
    records = list(generate_examples(1200, seed=5))
    write_lines(train_arguments[1], [r for r in records if ", born" not in r["text"]][:40])
    withheld = [r for r in generate_examples(300, seed=9) if ", born" in r["text"]]
    texts = (f"{r['text']} {n}" for n, r in enumerate(records))
    unlabelled = "--unlabelled", write_lines(Path("more.jsonl"), ({"text": t} for t in texts))
    dev = write_lines(Path("dev.jsonl"), generate_examples(30, seed=6))
    arguments = *train_arguments, "--dev", dev, "--layers", 1, "--inner-width", 48, "--epochs", 8
    assert tfx(*arguments, *unlabelled).code == 2
    assert tfx(*arguments, "-o", "control.pt").code == 0
    assert tfx(*arguments, *unlabelled, "--teacher", checkpoint).code == 0
    assert tfx("export", "checkpoint.pt").code == 0
    encoder_config = Extractor.load("tfx-model").spec.architecture
    assert (encoder_config.layers, encoder_config.inner_width) == (1, 48)
    assert compute_f1(tfx, withheld, "control.pt") < 0.5
    assert compute_f1(tfx, withheld, "tfx-model") > 0.85
    assert "at most --layers 2" in tfx(*train_arguments, "--layers", 3, "--overwrite").err


def test_a_teacher_labels_variants_but_no_dev_text(extractor, data_directory):
    examples = read_examples(write_lines(Path("few.jsonl"), generate_examples(40, seed=2)))
    dev = read_examples(data_directory / "dev.jsonl")
    pseudo_labels = generate_pseudo_labels(extractor, examples, dev, [dev[0].text], seed=0)
    assert len(pseudo_labels) > 20 and not {e.text for e in pseudo_labels} & {
        e.text for e in examples + dev
    }
    assert all(f.subject.mentions and f.object.mentions for e in pseudo_labels for f in e.facts)
    with pytest.raises(TfxError, match="Train it on this data"):
        generate_pseudo_labels(Extractor.load("bundled"), examples, dev, [], seed=0)


def test_pruning_merges_duplicate_units(checkpoint, data_directory):
    saved = Checkpoint.load(checkpoint)
    model, tokenizer = saved.build_model().requires_grad_(False), TextTokenizer(saved.tokenizer)
    for layer in model.encoder.layers:
        for weight in layer.up.parameters():
            weight[64:] = weight[:64]
    corpus = prepare(read_examples(data_directory / "dev.jsonl"), tokenizer).corpus
    batch = make_batch(tokenizer, corpus.tokens, corpus.windows[:1], 20)
    inputs = torch.tensor(batch.ids), torch.tensor(batch.features)
    before = model.encoder(*inputs)[0]
    after = prune_encoder(model, Recipe(inner_width=96), tokenizer, corpus).encoder(*inputs)[0]
    assert model.encoder.layers[0].up.weight.shape == (96, 64)
    assert (after - before).norm() < 0.02 * before.norm()


def test_the_perturbation_follows_the_gradient():
    norm, vectors = torch.nn.LayerNorm(8), torch.randn(3, 5, 8)
    gradient = torch.randn(3, 5, 8)
    with perturb_second_pass(norm):
        clean = norm(vectors)
        (clean * gradient).sum().backward()
        perturbation = norm(vectors) - clean
    size = 0.04 * clean.norm(dim=(1, 2)) / gradient.norm(dim=(1, 2))
    torch.testing.assert_close(perturbation, size[:, None, None] * gradient)
    assert torch.equal(norm(vectors), clean)


def test_a_preset_prunes_only_its_own_encoder(tfx, train_arguments, monkeypatch):
    preset = replace(
        PRESETS["small"], encoder=str(train_arguments[3]), tuned=Recipe(layers=1, inner_width=64)
    )
    monkeypatch.setitem(PRESETS, "small", preset)
    preset_arguments = [*train_arguments[:2], *train_arguments[4:]]
    for command_line, size in (
        (train_arguments, (2, 128)),
        (preset_arguments, (1, 64)),
        ([*preset_arguments, "--layers", 2], (2, 64)),
    ):
        assert tfx(*command_line, "--epochs", 1, "--overwrite").code == 0
        encoder_config = Checkpoint.load(Path("checkpoint.pt")).spec.architecture
        assert (encoder_config.layers, encoder_config.inner_width) == size
    assert "recipe changed" in tfx(*preset_arguments, "--resume", "--layers", 1).err
