"""Texts that break other extractors. Each goes to training targets and is decoded back."""

import re

import pytest
from tokenizers import Tokenizer

from tests.support import byte_level, wordpiece
from triplefx.artifacts.bundle import Bundle
from triplefx.artifacts.stored_model import BUNDLED
from triplefx.datasets.examples import Example, Fact, locate_entities
from triplefx.datasets.formats.common import create_entity, create_entity_at
from triplefx.text.tokens import TextTokenizer
from triplefx.train.oracle import decode_gold
from triplefx.train.prepare import prepare

# Entities are marked ⟦so⟧, and triples give them by number.
CASES = {
    "accents": ("⟦Søren Ångström⟧ grew up in ⟦Besançon⟧.", "0 r 1"),
    "decomposed-accents": ("⟦Rene\u0301e Faure\u0301⟧ left ⟦Bogota\u0301⟧.", "0 r 1"),
    "emoji-before-entity": ("Wow 🚀👨‍👩‍👧 ⟦Ember Studio⟧ opens in ⟦Oslo⟧!", "0 r 1"),
    "unknown-characters": ("The ⟦ᚠ𐌰 Society⟧ meets in ⟦Lyon⟧.", "0 r 1"),
    "double-spaces": ("⟦Orbis   Motors⟧  builds in\t⟦Osaka⟧ .\r\n", "0 r 1"),
    "bom-and-nbsp": ("\ufeff⟦Orbis\u00a0Motors⟧ builds in\u202f⟦Osaka⟧.", "0 r 1"),
    "line-separator": ("⟦Orbis Motors⟧ builds\u2028in ⟦Osaka⟧.", "0 r 1"),
    "case-changes-length": ("⟦İnci İplik⟧ trades from ⟦İstanbul⟧.", "0 r 1"),
    "chinese-no-spaces": ("⟦陈明月⟧住在⟦苏州⟧，任职于⟦白鹭书院⟧。", "0 r 1, 0 s 2"),
    "latin-in-chinese": ("门将⟦José Núñez⟧加盟了⟦北港队⟧。", "0 r 1"),
    "nested-same-start": ("⟦⟦Ghent⟧ Harbour Board⟧ sets the fees.", "0 r 1"),
    "nested-same-end": ("The ⟦Bank of ⟦Faro⟧⟧ shut early.", "0 r 1"),
    "only-second-mention": ("Lyon was cold, yet in the end ⟦Ember⟧ chose ⟦Lyon⟧.", "0 r 1"),
    "inside-a-longer-word": ("A Parisian baker, ⟦Jon Sato⟧, was never far from ⟦Paris⟧.", "0 r 1"),
    "adjacent-same-relation": ("⟦Norway⟧ has ⟦Oslo⟧ ⟦Bergen⟧ and ⟦Bodø⟧.", "0 r 1, 0 r 2, 0 r 3"),
    "pair-with-two-relations": ("⟦Oslo⟧ is the seat of ⟦Norway⟧.", "1 r 0, 1 s 0, 0 t 1"),
    "crossing-relations": (
        "⟦Mira Ilk⟧ studied in ⟦Oslo⟧ and taught in ⟦Lyon⟧; ⟦Jon Venn⟧ taught in ⟦Oslo⟧.",
        "0 r 1, 0 s 2, 3 s 4",
    ),
    "special-token-in-text": ("The ⟦[CLS] Club⟧, or [SEP] </s> [PAD], is in ⟦Faro⟧.", "0 r 1"),
    "markup": ("<i>⟦=A1+1 & 'Co'⟧</i> is in ⟦Faro⟧.", "0 r 1"),
    "no-triple": ("Nothing much happened today.", ""),
    "empty": ("", ""),
    "only-spaces": ("\n \t ", ""),
    "hard-wrapped": ("⟦Orbis\r\nMotors⟧ builds its cars\nin ⟦Osaka⟧.", "0 r 1"),
    "invisible-characters": ("\u200b⟦Bright\u00adwater⟧\u200e is in \u2060⟦Faro⟧\u200b.", "0 r 1"),
    "emoji-touching-entity": ("❤️⟦Ember⟧🎉 is in ⟦Faro⟧🇵🇹", "0 r 1"),
    "lone-surrogate": ("Oh \ud83d ⟦Ember⟧ is in ⟦Faro⟧.", "0 r 1"),
}

TOKENIZERS = {
    "bundled": lambda: Tokenizer.from_str(Bundle.open(BUNDLED).read_tokenizer()),
    "cased": lambda: wordpiece(lowercase=False),
    "byte-level": byte_level,
}


@pytest.fixture(scope="module", params=TOKENIZERS)
def tokenizer(request):
    return TextTokenizer.from_pretrained(TOKENIZERS[request.param]())


def parse(case):
    marked, triples = CASES[case]
    text, spans, unclosed = "", [], []
    for part in re.split("([⟦⟧])", marked):
        if part == "⟦":
            unclosed.append(len(spans))
            spans.append((len(text),))
        elif part == "⟧":
            spans[unclosed.pop()] += (len(text),)
        else:
            text += part
    listed = (triple.split() for triple in triples.split(",") if triple)
    return text, {(spans[int(s)], relation, spans[int(o)]) for s, relation, o in listed}


def round_trip(example, tokenizer):
    data = prepare([locate_entities(example)], tokenizer, "sentence")
    (triples,) = decode_gold(data.corpus, tokenizer, data.spec)
    for span in (span for triple in triples for span in (triple.subject, triple.object)):
        assert example.text[span.start : span.end] == span.text
    return {
        ((t.subject.start, t.subject.end), t.relation, (t.object.start, t.object.end))
        for t in triples
    }


@pytest.mark.parametrize("case", CASES)
def test_offsets_round_trip(case, tokenizer):
    text, triples = parse(case)
    facts = [
        Fact(create_entity_at(text, *s), relation, create_entity_at(text, *o))
        for s, relation, o in triples
    ]
    assert round_trip(Example(text, facts), tokenizer) == triples


@pytest.mark.parametrize("case", CASES)
def test_bare_strings_are_located(case, tokenizer):
    text, triples = parse(case)
    facts = [
        Fact(create_entity(text[slice(*s)]), r, create_entity(text[slice(*o)]))
        for s, r, o in triples
    ]
    assert round_trip(Example(text, facts), tokenizer) == triples


def test_special_tokens_in_text_stay_text(tokenizer):
    ids = tokenizer(["[SEP] [CLS] </s> <s>"]).ids.tolist()
    assert not {tokenizer.start_id, tokenizer.end_id} & set(ids)


@pytest.mark.parametrize(
    ("text", "name", "mentions"),
    [
        ("A Romeo fan.", "Rome", ()),
        ("In Sao Paulo today", "São Paulo", ((3, 12),)),
        ("In NEW  york.", "New York", ((3, 12),)),
        ("Cafe\u0301 society", "Café", ((0, 5),)),
        ("Cafe\u0301 society", "Cafe", ((0, 5),)),
    ],
)
def test_locating_ignores_spelling_but_requires_whole_words(text, name, mentions):
    (entity,) = locate_entities(Example(text, [], [create_entity(name)])).entities
    assert entity.mentions == mentions
