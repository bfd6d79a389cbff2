"""How a Document is displayed in a notebook."""

from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from triplefx import Document, Entity, Extractor, Span, Triple, notebook


def parse_html(document):
    """The XML parser also rejects elements that are unclosed or that cross."""
    return ElementTree.fromstring(document._repr_html_())


def get_displayed_characters(root):
    """Each character of the text with whether it is highlighted, without the type labels."""
    characters = [(character, False) for character in root[0].text or ""]
    for element in root[0]:
        if element.tag == "mark":
            characters += [(character, True) for character in element.text]
        characters += [(character, False) for character in element.tail or ""]
    return characters


def get_table_rows(root):
    return [[cell.text for cell in row] for row in root.findall(".//tbody/tr")]


def build_document(text, offsets, triples=()):
    spans = [Span(text[start:end], start, end, "PER") for start, end in offsets]
    return Document(text, [Entity(span.text, span.type, [span]) for span in spans], list(triples))


def test_an_annotated_text_shows_its_mentions_and_triples():
    document = Extractor.load("bundled", threads=1).annotate("Ines Okoro was born in Lagos.")
    root = parse_html(document)
    assert [mark.text for mark in root.iter("mark")] == ["Ines Okoro", "Lagos"]
    assert ["Ines Okoro", "place of birth", "Lagos"] in [row[:3] for row in get_table_rows(root)]


@given(st.text("ab <>&\"'$\n😀", min_size=1, max_size=30), st.data())
def test_nested_and_crossing_mentions_keep_the_text_and_their_labels(text, data):
    pair = st.sets(st.integers(0, len(text)), min_size=2, max_size=2).map(sorted).map(tuple)
    offsets = data.draw(st.sets(pair, max_size=8))
    root = parse_html(build_document(text, offsets))
    assert get_displayed_characters(root) == [
        (character, any(start <= index < end for start, end in offsets))
        for index, character in enumerate(text)
    ]
    assert len(list(root.iter("small"))) == len(offsets)


def test_markup_in_any_field_stays_text():
    markup = '"><img src="x"/>&lt;'
    span = Span(markup, 0, len(markup), markup)
    root = parse_html(
        Document(markup * 2, [Entity(markup, markup, [span])], [Triple(span, markup, span, 0.5)])
    )
    assert root.find(".//img") is None
    assert "".join(root[0].itertext()) == markup * 3  # the text, and one type label
    assert get_table_rows(root) == [[markup, markup, markup, "0.5"]]
    assert "tex2jax_ignore" in root.get("class")


def test_a_lone_surrogate_can_be_saved():
    document = build_document("a\ud83d b", [(0, 2)])
    assert b"a?" in document._repr_html_().encode()
    assert b"a\\ud83d" in repr(document).encode()


def test_an_empty_document_says_that_it_has_no_triples():
    assert parse_html(Document("", [], [])).find("p").text == "No triples."


@pytest.mark.parametrize(("stride", "shown_count"), [(1, 1_000), (50, 20_000)])
def test_a_large_document_is_truncated_and_says_so(stride, shown_count):
    text = "&" * 1_000_000
    offsets = [(start, start + 70) for start in range(0, 5_000 * stride, stride)]
    span = Span(text[:500], 0, 500)
    document = build_document(text, offsets, [Triple(span, "knows", span, 0.9)] * 5_000)
    root = parse_html(document)
    assert len(document._repr_html_()) < 600_000
    assert len(repr(document)) < 200
    assert get_displayed_characters(root) == [("&", True)] * shown_count
    assert len(get_table_rows(root)) == notebook.MAX_TRIPLES
    assert [paragraph.text for paragraph in root.iter("p")] == [
        f"Showing the first {shown_count:,} of 1,000,000 characters.",
        "Showing the first 200 of 5,000 triples.",
    ]
