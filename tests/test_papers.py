"""The `paper` and `cascade` presets."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.algorithm1 import decode_with_dictionaries, decode_with_numba
from tests.support import generate_examples, write_lines
from triplefx import Extractor
from triplefx.artifacts.bundle import Bundle
from triplefx.datasets.labelled import read_examples
from triplefx.decoder.cascade import decode_tagged_spans
from triplefx.decoder.paper import decode_tables
from triplefx.decoder.top_k import MAX_TRIPLES
from triplefx.model.paper import PaperModel
from triplefx.model.rnn import CELLS, BiRnn
from triplefx.plot import select_cells
from triplefx.presets import PRESETS
from triplefx.runtime.heads import create_head
from triplefx.runtime.probe import compute_probe_error
from triplefx.spec import ABLATIONS, EncoderConfig, ModelSpec
from triplefx.text.tokens import ENDS_WORD, LOWERCASE, STARTS_WORD
from triplefx.train.session import create_trainer
from triplefx.train.settings import Settings

TEXT = "Ada Venn works for Ember, which is based in Oslo."
each_preset = pytest.mark.parametrize("preset", ["paper", "cascade"])


@pytest.fixture
def train_arguments(data_directory, tmp_path):
    data = write_lines(tmp_path / "few.jsonl", generate_examples(100, seed=2))
    return ["train", data, "--encoder", data_directory / "encoder", "--threads", 1, "--epochs", 1]


def test_the_papers_model_has_the_papers_parameters():
    bert = EncoderConfig(28996, 512, 768, 12, 12, 3072, 1e-12)
    with torch.device("meta"):
        model = PaperModel(ModelSpec("", bert, ["a", "b"], [], "sentence", 128, kind="paper"))
    assert sum(p.numel() for p in model.parameters()) - model.prompts.weight.numel() == 114_220_032


def test_only_a_wide_encoder_gets_the_published_settings():
    paper = PRESETS["paper"]
    assert (paper.recipe_for(768).encoder_rate, paper.recipe_for(768).epochs) == (5e-5, 100)
    assert (paper.recipe_for(384).encoder_rate, paper.recipe_for(384).epochs) == (None, None)


@given(
    st.integers(0, 2**32),
    st.integers(1, 3),
    st.integers(0, 12),
    st.integers(1, 7),
    st.floats(0.05, 1),
)
def test_algorithm_1_equals_the_dictionary_version(seed, rows, tokens, relations, threshold):
    random = np.random.default_rng(seed)
    lengths = random.integers(2, tokens + 3, rows, np.int32)
    tables = random.random((rows, *[tokens + 2 + relations] * 2), np.float32)
    logit_thresholds = np.full(relations, threshold, np.float32)
    assert decode_with_numba(tables, lengths, logit_thresholds) == [
        decode_with_dictionaries(
            torch.tensor(t[: n + relations, : n + relations]), n - 2, logit_thresholds[0].item()
        )
        for t, n in zip(tables, lengths.tolist(), strict=True)
    ]


def test_an_all_positive_table_keeps_its_best_triples():
    tables = np.ones((2, 300, 300), np.float32)
    tables[1, 5, 7] = tables[1, 5, 103] = tables[1, 103, 7] = 2
    hits, logits = decode_tables(tables, np.array([100, 100], np.int32), np.zeros(200, np.float32))
    assert np.bincount(hits[:, 0]).tolist() == [MAX_TRIPLES] * 2
    assert hits[logits == 2].tolist() == [[1, 3, 1, 5, 1, 7]]


def test_a_start_takes_the_nearest_end_of_a_word():
    token_features = np.full((1, 8), LOWERCASE + STARTS_WORD + ENDS_WORD, np.int32)
    token_features[0, 2] -= ENDS_WORD
    tags = np.full((1, 8, 2), -1, np.float32)
    tags[0, [1, 4, 6], 0], tags[0, [2, 3, 4, 7], 1] = 5, [9, 2, 7, 9]
    spans, logits = decode_tagged_spans(tags, token_features, np.array([[1, 7]]))
    assert (spans.tolist(), logits.tolist()) == ([[0, 4, 4], [0, 1, 3]], [5, 2])


@pytest.mark.parametrize("cell", CELLS)
def test_our_rnn_is_pytorchs_on_unpadded_rows(cell):
    actual, expected = BiRnn(cell, 6, 8, 2), CELLS[cell](6, 4, 2, bidirectional=True)
    for name, weight in expected.state_dict().items():
        part, layer = name.removesuffix("_reverse").split("_l")
        weight.copy_(getattr(actual.layers[int(layer)][name.endswith("reverse")], f"{part}_l0"))
    states, lengths = torch.randn(3, 7, 6), [7, 1, 4]
    for row, found, length in zip(
        states, actual(states, torch.tensor(lengths)), lengths, strict=True
    ):
        assert torch.allclose(found[:length], expected(row[:length])[0], atol=1e-5)


@each_preset
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_each_graph_finds_what_the_checkpoint_finds(tfx, trained, preset, precision):
    unseen = write_lines(Path("test.jsonl"), generate_examples(100, seed=9))

    def compute_f1(*options):
        return json.loads(tfx("eval", unseen, "--json", "--model", *options).out)["f1"]

    checkpoint, bundle = trained(preset)
    assert compute_f1(checkpoint) > 0.9
    assert compute_f1(bundle, "--backend", "cpu", "--precision", precision) == pytest.approx(
        compute_f1(checkpoint), abs=0.01
    )


@each_preset
@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_padding_does_not_leak_through_an_rnn(trained, preset, backend):
    bundle = Bundle.open(trained(preset)[1])
    loaded_backend = Extractor.load(bundle.path, backend, precision="fp32", device="cpu").backend
    assert (
        compute_probe_error(
            create_head(bundle.spec), loaded_backend, bundle.probe, row_count=3, length=70
        )
        < 1e-3
    )


@each_preset
def test_relations_can_be_chosen_and_long_texts_are_read(trained, preset):
    extractor = Extractor.load(trained(preset)[1], "cpu", relations=["based_in"])
    assert [(t.subject.text, t.object.start) for t in extractor.extract(TEXT)] == [("Ember", 44)]
    assert len(extractor.extract(" ".join([TEXT] * 900))) == 900
    assert extractor.extract(["", "week " * 400, TEXT])[2] == extractor.extract(TEXT)


@each_preset
def test_check_and_fine_tuning_follow_the_kind(tfx, trained, train_arguments, preset):
    checked = tfx("check", train_arguments[1], "--preset", preset, *train_arguments[2:4], "--json")
    assert json.loads(checked.out)["ceiling"]["f1"] == 1
    train_arguments[2:4] = "--init", trained(preset)[0]
    assert tfx(*train_arguments, "--preset", "small").code == 2
    assert tfx(*train_arguments).code == 0
    assert f"a {preset} model" in tfx("info", "--model", "checkpoint.pt").out


def test_each_ablation_changes_the_model_and_exports(tfx, train_arguments):
    tables = []
    for options in [[], *(["--ablation", name] for name in ABLATIONS)]:
        assert tfx(*train_arguments, "--preset", "paper", *options, "--overwrite").code == 0
        assert tfx("export", "checkpoint.pt", "--overwrite").code == 0
        tables.append(json.dumps(Bundle.open(Path("tfx-model")).probe))
    assert len(set(tables)) == 5


@pytest.mark.parametrize(
    "options", ["--ablation bilstm", "--preset paper --ablation no-inner --ablation no-outer"]
)
def test_invalid_ablations_are_refused(tfx, train_arguments, options):
    assert tfx(*train_arguments, *options.split()).code == 2


def test_prompts_count_towards_the_size_of_a_batch(data_directory):
    triples = [["Ember", f"r{number}", "Oslo"] for number in range(60)]
    texts = [f"Ember, Oslo{' week' * extra}" for extra in (0, 50) for _ in range(160)]
    records = [{"text": text, "triple_list": triples} for text in texts]
    examples = read_examples(write_lines(Path("data.jsonl"), records))
    settings = Settings("paper", str(data_directory / "encoder"), epochs=1, threads=1)
    trainer, _ = create_trainer(examples, examples[:1], Path("paper.pt"), settings)
    assert max(map(len, trainer.plans[0])) <= 24  # by their words alone, 96 short texts would fit


def test_more_prompts_than_positions_are_refused(tfx, train_arguments):
    triples = [["Ember", f"r{number}", "Oslo"] for number in range(100)]
    write_lines(
        train_arguments[1], [{"text": TEXT + end, "triple_list": triples} for end in ("", "!")]
    )
    assert "Use --preset small or" in tfx(*train_arguments, "--preset", "paper").err


@pytest.mark.parametrize("preset", ["small", "paper", "cascade"])
def test_the_filled_table_ties_entities_to_their_relation(trained, preset):
    ((words, relations, cells),) = select_cells(Extractor.load(trained(preset)[1]), TEXT)
    prompt = len(words) + relations.index("works_for")
    assert [words[i] for i in np.flatnonzero(cells[: len(words), prompt] > 0.5)] == ["Ada", "Venn"]
    assert [words[i] for i in np.flatnonzero(cells[prompt, : len(words)] > 0.5)] == ["Ember"]


def test_plot_writes_an_image_and_overwrites_nothing(tfx, bundle):
    extract = "extract", TEXT + " It cost $\\x$ in 北京 \x01.", "--model", bundle, "--plot"
    assert "works_for" in tfx(*extract, "table.PNG").out
    assert Path("table.PNG").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in tfx(*extract, "table.PNG").err
    assert tfx(*extract, "table.svg").code == 0 and "works_for" in Path("table.svg").read_text()
    assert tfx(*extract, "table.txt").code == 2
    assert "too long" in tfx("extract", TEXT * 99, *extract[2:], "long.png").err
