"""The document head, trained on invented texts in which a pronoun or a short name has the facts."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support import CITIES, FIRMS, PEOPLE, generate_examples, read_lines, write_lines
from triplefx import Extractor
from triplefx.artifacts.bundle import Bundle
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.artifacts.loader import open_model
from triplefx.cli.main import main
from triplefx.datasets.labelled import read_examples
from triplefx.decoder import document
from triplefx.decoder.mentions import MAX_WINDOW_MENTIONS, MENTION_KEY, MentionWindows
from triplefx.runtime.backends.onnx.cpu import OnnxCpuBackend
from triplefx.runtime.backends.tensorrt.engines import build_engine
from triplefx.runtime.backends.torch.eager import TorchBackend
from triplefx.runtime.heads import create_head
from triplefx.runtime.heads import document as document_head
from triplefx.stage import BatchTooLarge
from triplefx.text.pronouns import PRONOUNS
from triplefx.text.sentences import BLOCK_CHARACTERS
from triplefx.text.tokens import TextTokenizer
from triplefx.train.session import create_trainer
from triplefx.train.settings import Settings

# P is a person and S the surname, F a firm, and C and V cities.
OPENINGS = [("P once visited V .", []), ("P works for F .", ["P works_for F"])]
CONTINUATIONS = [
    ("He was born in C .", ["P born_in C"]),
    ("S was born in C .", ["P born_in C"]),
    ("It rained all week .", []),
    ("now based in C .", ["P based_in C"]),  # no mention of the subject
]
TEXT = "Mira Sato works for Ember. He was born in Porto."


def generate_documents(count, seed):
    """In the DocRED format."""
    generator = random.Random(seed)
    for _ in range(count):
        person, cities = generator.choice(PEOPLE), generator.sample(CITIES, 2)
        names = {"P": person, "F": generator.choice(FIRMS), "C": cities[0], "V": cities[1]}
        words = {**names, "S": person.split()[1], "He": "He"}
        sentences, clusters, facts = [], {}, []
        for pattern, triples in map(generator.choice, (OPENINGS, CONTINUATIONS)):
            tokens = []
            for word in pattern.replace("now", "Now").split():
                start = len(tokens)
                tokens += words.get(word, word).split()
                if word in words:
                    key = word if word in names else "P"
                    mention = {"sent_id": len(sentences), "pos": [start, len(tokens)]}
                    clusters.setdefault(key, []).append({**mention, "type": key.replace("V", "C")})
            sentences.append(tokens)
            facts += map(str.split, triples)
        order = list(clusters)
        labels = [{"h": order.index(s), "r": r, "t": order.index(o)} for s, r, o in facts]
        yield {"sents": sentences, "vertexSet": list(clusters.values()), "labels": labels}


def get_facts(triples):
    return {(t.subject.name, t.relation, t.object.name) for t in triples}


@pytest.fixture(scope="module")
def directory(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("documents")
    for name, count, seed in (("train", 500, 0), ("dev", 60, 1)):
        write_lines(directory / f"{name}.jsonl", generate_documents(count, seed))
    arguments = [
        *(directory / "train.jsonl", "--dev", directory / "dev.jsonl", "--threads", 1),
        *("--encoder", data_directory / "encoder", "--epochs", 8, "-o", directory / "model.pt"),
    ]
    assert main(["train", *map(str, arguments)]) == 0
    assert main(["export", str(directory / "model.pt"), "-o", str(directory / "bundle")]) == 0
    return directory


@pytest.fixture(scope="module")
def extractor(directory):
    with Extractor.load(directory / "bundle", "cpu", threads=1) as extractor:
        yield extractor


@pytest.fixture(scope="module")
def texts():
    documents = [" ".join(sum(d["sents"], [])) for d in generate_documents(60, 2)]
    return ["", "Ember", *documents[:30], " ".join(documents), " ".join(documents[:4])]


def test_clustered_labels_select_the_document_head(directory, tfx):
    assert open_model(directory / "bundle").spec.kind == "document"
    report = json.loads(tfx("check", directory / "dev.jsonl", "--json").out)
    assert report["ceiling"]["f1"] == 1
    by_sentence = tfx("check", directory / "dev.jsonl", "--json", "--unit", "sentence")
    assert json.loads(by_sentence.out)["ceiling"]["f1"] < 0.95


def test_fine_tuning_on_single_sentences_drops_the_document_head(directory, tfx, tmp_path):
    path = write_lines(tmp_path / "sentences.jsonl", generate_examples(40, seed=0))
    assert tfx("train", path, "--init", directory / "bundle", "--epochs", 1).code == 0
    assert open_model("checkpoint.pt").spec.kind == "table"


def test_a_frozen_sentence_model_is_unchanged_and_has_its_ranges(directory, tmp_path):
    examples, source = read_examples(directory / "dev.jsonl"), directory / "model.pt"
    settings = Settings(epochs=2, init=source, threads=1, recipe={"freezes_sentence_model": True})
    trainer, _ = create_trainer(examples, examples[:10], tmp_path / "frozen.pt", settings)
    trainer.run(lambda passes: None, lambda epoch: None)
    before, after = Checkpoint.load(source), Checkpoint.load(tmp_path / "frozen.pt")
    changed = {n for n, weight in after.weights.items() if not weight.equal(before.weights[n])}
    assert "mention_check.weight" in changed
    assert not any(name.startswith(("encoder", "planes", "roles", "check")) for name in changed)
    assert after.ranges["encoder.layers.0.qkv"].any() and after.ranges["roles"].any()


def test_it_learns_facts_across_sentences(directory, tfx):
    outcome = tfx("eval", directory / "dev.jsonl", "--model", directory / "bundle", "--json")
    assert json.loads(outcome.out)["f1"] > 0.9


@pytest.mark.parametrize(
    ("sentence", "relation", "mention"),
    [
        ("He was born in Porto.", "born_in", "Mira Sato"),
        ("Sato was born in Porto.", "born_in", "Sato"),
        ("Now based in Porto.", "based_in", "Mira Sato"),
    ],
)
def test_a_span_has_its_best_mention_and_its_fullest_name(extractor, sentence, relation, mention):
    text = f"Mira Sato works for Ember. {sentence}"
    triples = extractor.extract(text)
    assert get_facts(triples) == {
        ("Mira Sato", "works_for", "Ember"),
        ("Mira Sato", relation, "Porto"),
    }
    (subject,) = (triple.subject for triple in triples if triple.relation == relation)
    assert subject.text == text[subject.start : subject.end] == mention


def test_a_pronoun_is_never_a_span(extractor, texts):
    for text in ["He was born in Porto.", *texts]:
        for triple in extractor.extract(text, threshold=0.001):
            spans = triple.subject, triple.object
            assert not PRONOUNS & {word for span in spans for word in (span.text, span.name)}


def test_a_fact_is_given_once(extractor):
    assert len(extractor.extract(" ".join([TEXT] * 40))) == len(extractor.extract(TEXT))


def test_a_name_comes_from_any_block_of_the_text(extractor):
    filler = " It rained all week." * (BLOCK_CHARACTERS // 15)
    text = f"Mira Sato works for Ember. Sato was born in Porto.{filler} Sato was born in Lyon."
    assert ("Mira Sato", "born_in", "Lyon") in get_facts(extractor.extract(text))
    assert get_facts(
        extractor.submit([text]).result().build_triples(extractor.spec, [text])[0]
    ) == (get_facts(extractor.extract(text)))


def test_annotate_groups_mentions(extractor):
    entities = extractor.annotate("Mira Sato works for Ember. Sato was born in Porto.").entities
    assert [(e.name, [m.text for m in e.mentions]) for e in entities] == [
        ("Mira Sato", ["Mira Sato", "Sato"]),
        ("Ember", ["Ember"]),
        ("Porto", ["Porto"]),
    ]


def test_written_triples_equal_the_objects(directory, extractor, texts, tfx, tmp_path):
    path = write_lines(tmp_path / "texts.jsonl", ({"text": text} for text in texts))
    written = tfx("serve-batch", path, "--model", directory / "bundle", "--backend", "cpu").out
    expected = [[triple.to_dict() for triple in triples] for triples in extractor.extract(texts)]
    assert [record["triples"] for record in read_lines(written)] == expected


def test_a_result_does_not_depend_on_other_texts(extractor, texts):
    assert extractor.extract(texts, threshold=0.05) == [
        extractor.extract(text, threshold=0.05) for text in texts
    ]


def test_a_threshold_only_filters(extractor, texts):
    lowest = extractor.extract(texts, threshold=0.001)
    for threshold in (0.02, 0.5, 0.97):
        for all_triples, triples in zip(
            lowest, extractor.extract(texts, threshold=threshold), strict=True
        ):
            actual = {(*get_facts([t]), t.score) for t in triples if t.score > threshold + 1e-4}
            assert actual == {
                (*get_facts([t]), t.score) for t in all_triples if t.score > threshold + 1e-4
            }


def assert_same_facts(actual, expected, tolerance=0.002):
    for triples, reference in zip(actual, expected, strict=True):
        a, b = ({min(get_facts([t])): t.score for t in side} for side in (triples, reference))
        assert {k for k, score in a.items() if score > 0.3} <= b.keys()
        assert {k for k, score in b.items() if score > 0.3} <= a.keys()
        assert all(abs(a[key] - b[key]) <= tolerance for key in a.keys() & b.keys())


@pytest.mark.parametrize("backend_name", ["onnx", "torch"])
@pytest.mark.parametrize("threshold", [0.2, 1e-6], ids=["within the top-k", "past the top-k"])
def test_the_fused_stages_match_the_others(directory, texts, backend_name, threshold):
    bundle = Bundle.open(directory / "bundle")
    results = []
    for is_fused in (False, True):
        backend = (
            OnnxCpuBackend(bundle, create_head(bundle.spec).stages, "fp32", 1)
            if backend_name == "onnx"
            else TorchBackend(bundle.load_checkpoint().build_model())
        )
        backend.has_fused_stages = is_fused
        backend.policy = replace(backend.policy, length_step=16 if is_fused else 1)
        with Extractor(bundle.spec, TextTokenizer(bundle.read_tokenizer()), backend) as extractor:
            results.append(extractor.extract(texts, threshold=threshold))
    assert any(results[0])
    assert_same_facts(*results)


def test_it_runs_on_tensorrt(directory, texts, fake_tensorrt):
    with (
        Extractor.load(directory / "bundle", "tensorrt", precision="fp32") as actual,
        Extractor.load(directory / "bundle", "cpu", precision="fp32") as expected,
    ):
        assert_same_facts(
            actual.extract(texts, threshold=0.2), expected.extract(texts, threshold=0.2)
        )


def test_tensorrt_builds_the_graphs(directory):
    rtx, bundle = pytest.importorskip("tensorrt_rtx_bindings"), Bundle.open(directory / "bundle")
    graphs = bundle.verify_graphs(create_head(bundle.spec).stages[1:], "fp16")
    for stage, graph in graphs.items():
        stage, logger = replace(stage, profiles=stage.profiles[:1]), rtx.Logger(rtx.Logger.ERROR)
        assert build_engine(rtx, logger, stage, graph, bundle.verify_weights("fp16"))


def test_a_batch_of_mentions_that_does_not_fit_is_split(extractor, texts, monkeypatch):
    expected, run = extractor.extract(texts), extractor.backend.run

    def run_one_row(stage, **inputs):
        if len(inputs.get("vectors", ())) > 1:
            raise BatchTooLarge
        return run(stage, **inputs)

    monkeypatch.setattr(extractor.backend, "run", run_one_row)
    assert_same_facts(extractor.extract(texts), expected)


@pytest.mark.parametrize("seed", range(5))
def test_windows_cover_each_mention_once_in_linear_space(seed):
    generator = np.random.default_rng(seed)
    keys = np.zeros(1000, MENTION_KEY)
    keys["text"] = np.sort(generator.integers(0, 1 + 10 * seed, len(keys)))
    keys["hash"], keys["is_reference"] = generator.integers(0, [[40], [2]], (2, len(keys)))
    windows = MentionWindows.plan(keys)
    members = np.split(windows.members, windows.bounds[1:-1])
    covered = [part[count:] for part, count in zip(members, windows.context_counts, strict=True)]
    assert np.concatenate(covered).tolist() == list(range(len(keys)))
    assert len(windows.members) < 1.4 * len(keys)
    for part in members:
        assert len(part) <= MAX_WINDOW_MENTIONS and (np.diff(part) > 0).all()
        assert len(set(keys["text"][part])) == 1
    batches = document_head._plan_fused_batches(windows.counts)
    cells = [
        (number, row, column + offset)
        for number, slots in enumerate(batches)
        for window, row, column in slots.tolist()
        for offset in range(windows.counts[window])
    ]
    assert len(set(cells)) == len(cells) == windows.counts[windows.counts > 1].sum()


def test_scaling_a_probability_by_its_logit():
    logits, factors = np.float32([-30, -1, 0, 4, 30, 30]), np.float32([1, 0.5, 0.5, 0.9, 0.5, 1])
    scaled = document.scale_probabilities(logits, factors)
    assert 1 / (1 + np.exp(-scaled)) == pytest.approx(factors / (1 + np.exp(-logits)), rel=1e-5)
