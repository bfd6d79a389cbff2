import itertools
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import generate_examples
from triplefx import Extractor, Span, TfxError, Triple
from triplefx.artifacts.loader import find_model
from triplefx.artifacts.stored_model import BUNDLED
from triplefx.cli.extract import render_triples
from triplefx.text.tokens import TextTokenizer

TEXT = "Ada Venn works for Ember, which is based in Oslo."


def test_one_text_or_many(extractor):
    triples = extractor.extract(TEXT)
    assert [(t.subject, t.relation) for t in triples] == [
        (Span("Ada Venn", 0, 8, "PER"), "works_for"),
        (Span("Ember", 19, 24, "ORG"), "based_in"),
    ]
    assert extractor.extract([TEXT, "", TEXT]) == [triples, [], triples]
    assert extractor.extract([]) == []
    with pytest.raises(TypeError, match="NoneType"):
        extractor.extract([None])


def test_stream_is_lazy_and_cleans_up(extractor):
    counter = itertools.count()
    stream = extractor.stream(TEXT for _ in counter)
    assert next(stream) == extractor.extract(TEXT)
    assert next(counter) <= 3 * extractor.chunk_characters // len(TEXT)
    stream.close()
    assert not [t for t in threading.enumerate() if t.name.startswith("triplefx-host")]


def test_threads_may_share_an_extractor(extractor):
    texts = [record["text"] for record in generate_examples(200, seed=4)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(extractor.extract, texts)) == extractor.extract(texts)


def test_a_long_document_gives_what_its_sentences_give(extractor):
    sentences = [record["text"] for record in generate_examples(6000, seed=6)]
    document, expected = "", []
    for sentence, triples in zip(sentences, extractor.extract(sentences), strict=True):
        expected += [(len(document) + t.subject.start, t.relation, t.score) for t in triples]
        document += sentence.replace(" in ", " in\n") + " "
    actual = extractor.extract(document)
    assert [(t.subject.start, t.relation, t.score) for t in actual] == expected
    assert all(document[t.object.start : t.object.end] == t.object.text for t in actual)


@pytest.mark.parametrize("unit", ["sentence", "passage"])
def test_the_end_of_a_very_long_sentence_is_read(extractor, unit):
    tokenizer = TextTokenizer(extractor.model.read_tokenizer())
    extractor = Extractor(replace(extractor.spec, unit=unit), tokenizer, extractor.backend)
    text = "week " * 9000 + "and so on. " + TEXT
    triples = extractor.extract(text, threshold=0.04)
    assert max(triple.object.end for triple in triples) == len(text) - 1
    assert len({(t.subject, t.relation, t.object) for t in triples}) == len(triples)


@pytest.mark.parametrize("text", ["x" * 1_000_000, "\ud800", "\0", "\u0301"], ids=range(4))
def test_a_degenerate_text_does_not_affect_the_next(extractor, text):
    assert extractor.extract([text, TEXT])[1] == extractor.extract(TEXT)


def test_relations_and_threshold(bundle):
    def relations(**settings):
        return [triple.relation for triple in Extractor.load(bundle, **settings).extract(TEXT)]

    assert relations(relations=["based_in"]) == ["based_in"]
    assert relations(relations="Works_For, born_in") == ["works_for"]
    assert len(relations(threshold=0)) > len(relations()) > len(relations(threshold=1))
    with pytest.raises(TfxError, match="Did you mean 'based_in'"):
        relations(relations=["based in"])


def test_model_lookup_order(bundle, monkeypatch):
    assert find_model(None) == BUNDLED
    shutil.copytree(bundle, "tfx-model")
    assert find_model(None) == Path("tfx-model")
    monkeypatch.setenv("TFX_MODEL", str(bundle))
    assert (find_model(None), find_model("bundled")) == (bundle, BUNDLED)
    monkeypatch.setenv("TFX_MODEL", "absent")
    with pytest.raises(TfxError, match="TFX_MODEL"):
        find_model(None)


def test_a_checkpoint_runs_only_on_torch(tfx, checkpoint):
    assert (
        "torch on cpu, fp32" in tfx("extract", TEXT, "--model", checkpoint, "--device", "cpu").err
    )
    assert "works_for" in tfx("extract", TEXT, "--model", checkpoint, "--precision", "bf16").out
    refused = tfx("extract", TEXT, "--model", checkpoint, "--backend", "cpu")
    assert refused.code == 1 and "tfx export" in refused.err


@pytest.mark.parametrize(
    "options",
    [
        "--threshold 2",
        "--device tpu",
        "--backend cpu --precision bf16",
        "--backend cpu --device cuda",
    ],
)
def test_wrong_usage_exits_2(tfx, bundle, options):
    assert tfx("extract", TEXT, "--model", bundle, *options.split()).code == 2


def test_a_terminal_gets_highlights_but_no_escape_from_the_text():
    triple = Triple(Span("A\x1b[2J", 0, 5), "near", Span("B", 6, 7, "LOC"), 0.9)
    assert render_triples("A\x1b[2J B.", [triple], use_color=False) == (
        "A\\x1b[2J B.\n\n  0.90  A\\x1b[2J ─ near → B (LOC)"
    )
    assert "\x1b[1;36mB\x1b[0m." in render_triples("A\x1b[2J B.", [triple], use_color=True)


def test_bench_times_eager_pytorch_beside_the_graphs(tfx, checkpoint):
    report = json.loads(tfx("bench", checkpoint, "--seconds", 0, "--device", "cpu", "--json").out)
    rows = {row["name"]: row for row in report["results"]}
    assert list(rows) == ["eager PyTorch fp32", "eager PyTorch bf16", "cpu fp32", "cpu int8"]
    for row in rows.values():
        assert 0 < row["p50_ms"] <= row["p95_ms"] and row["texts_per_second"] and row["peak_mb"]
        assert set(row["stage_ms"]) == {"tokenise", "encoder", "pair check", "decode"}


def test_options_apply_to_one_call_or_are_assigned(bundle):
    def list_relations(**options):
        streamed = next(extractor.stream([TEXT], **options))
        assert (
            streamed
            == extractor.extract(TEXT, **options)
            == extractor.annotate(TEXT, **options).triples
        )
        return [triple.relation for triple in streamed]

    extractor = Extractor.load(bundle)
    assert list_relations(relations=["based_in"]) == ["based_in"]
    assert list_relations(threshold=1) == []
    assert list_relations() == ["works_for", "based_in"]
    extractor.relations = ["Works_For"]
    assert list_relations() == extractor.relations == ["works_for"]
    assert list_relations(relations="based_in") == ["based_in"]
    extractor.threshold = 1
    assert list_relations() == []
    with pytest.raises(TfxError, match="`threshold` must be"):
        extractor.threshold = 2
    with pytest.raises(TfxError, match="no relation 'x'"):
        extractor.relations = ["x"]


def test_a_table_or_a_mapping_is_not_taken_for_its_keys(extractor):
    frame = pytest.importorskip("pandas").DataFrame({"text": [TEXT]})
    for texts in (frame, {"text": TEXT}):
        with pytest.raises(TfxError, match=r'data\["text"\]'):
            extractor.extract(texts)
    for texts in (None, TEXT.encode(), 3.5):
        with pytest.raises(TfxError, match="must be a str"):
            extractor.extract(texts)
    assert extractor.extract(frame["text"]) == [extractor.extract(TEXT)]


def test_a_document_keeps_every_mention_of_an_entity(extractor):
    document = extractor.annotate(text := f"{TEXT} Tom Ilk was born in Oslo.")
    oslo = next(entity for entity in document.entities if entity.name == "Oslo")
    assert [mention.start for mention in oslo.mentions] == [text.index("Oslo"), text.rindex("Oslo")]
    assert (oslo.type, document.text, len(document.entities)) == ("LOC", text, 4)


def test_a_path_stands_for_its_document(tfx, extractor, bundle):
    (path := Path("notes.md")).write_text(
        text := f"# Notes\n\n    Tom Ilk was born in Faro.\n\n{TEXT}\n"
    )
    triples = extractor.extract(path)
    assert [text[t.object.start : t.object.end] for t in triples] == ["Ember", "Oslo"]
    record = json.loads(tfx("extract", path, "--model", bundle, "--backend", "cpu").out)
    assert record == {"text": text, "triples": [triple.to_dict() for triple in triples]}


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_bundle_of_symlinks_opens(symlinked_bundle, precision):
    assert len(Extractor.load(symlinked_bundle, "cpu", precision=precision).extract(TEXT)) == 2


def test_only_an_explicit_name_reaches_the_hub(tfx, symlinked_bundle, monkeypatch):
    calls = []

    def download(repository, revision, allow_patterns):
        calls.append((repository, revision))
        assert all(any(map(file.match, allow_patterns)) for file in symlinked_bundle.iterdir())
        return symlinked_bundle

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert "hf://OWNER/NAME" in tfx("extract", TEXT, "--model", "models/typo").err and not calls
    assert "works_for" in tfx("extract", TEXT, "--model", "hf://owner/name@v1").out
    assert calls == [("owner/name", "v1")]
