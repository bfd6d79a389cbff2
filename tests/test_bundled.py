"""The model that ships in the package."""

import unicodedata

import pytest

from triplefx import Extractor
from triplefx.artifacts.stored_model import BUNDLED

TEXT = "Zoë Marchand was born in Orléans on 4 March 1961."


@pytest.fixture(scope="module")
def bundled():
    return Extractor.load("bundled", "cpu")


def facts(extractor, text):
    def plain(span):
        assert text[span.start : span.end] == span.text
        return " ".join(unicodedata.normalize("NFC", span.text).replace("\u00ad", "").split())

    return [
        (plain(t.subject), t.relation, plain(t.object), t.object.type)
        for t in extractor.extract(text)
    ]


@pytest.mark.parametrize(
    ("backend", "precision"), [("cpu", "int8"), ("cpu", "fp16"), ("cpu", "fp32"), ("torch", "fp32")]
)
def test_it_finds_plain_facts(backend, precision):
    extractor = Extractor.load(backend=backend, precision=precision)
    assert facts(extractor, TEXT) == [
        ("Zoë Marchand", "place of birth", "Orléans", "LOC"),
        ("Zoë Marchand", "date of birth", "4 March 1961", "TIME"),
    ]
    assert extractor.extract("It rained all week, so we stayed in.") == []


@pytest.mark.parametrize(
    "text",
    [
        unicodedata.normalize("NFD", TEXT),
        TEXT.replace(" ", "\u00a0"),
        TEXT.replace(" ", "\r\n"),
        "\ufeff\u200b" + TEXT.replace("March", "Mar\u00adch"),
        "🎉👩‍🔬 " + TEXT.replace("Orléans", "Orléans🎂"),
    ],
)
def test_how_a_text_is_typed_changes_nothing(bundled, text):
    assert facts(bundled, text) == facts(bundled, TEXT)


def test_it_fits_its_budget():
    assert sum(file.stat().st_size for file in BUNDLED.iterdir()) <= 30e6


def get_named_facts(extractor, text):
    return {(t.subject.name, t.relation, t.object.name) for t in extractor.extract(text)}


def test_it_follows_references_across_sentences(bundled):
    text = "Lena Hartwig is a chemist. She was born in Bremen. Hartwig works for Bayer."
    assert get_named_facts(bundled, text) >= {
        ("Lena Hartwig", "place of birth", "Bremen"),
        ("Lena Hartwig", "employer", "Bayer"),
    }


@pytest.mark.parametrize(
    ("text", "is_asserted"),
    [
        ("Orbis Motors was acquired by Volvo.", True),
        ("Orbis Motors was not acquired by Volvo.", False),
        ("Was Orbis Motors acquired by Volvo?", False),
        ("Volvo hopes to buy Orbis Motors.", False),
    ],
)
def test_it_reports_only_what_is_asserted(bundled, text, is_asserted):
    fact = "Orbis Motors", "acquired by", "Volvo"
    assert (fact in get_named_facts(bundled, text)) == is_asserted
