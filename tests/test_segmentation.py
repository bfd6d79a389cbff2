"""Sentence boundaries, line layout and markup.

In a case, `¦` marks where each sentence after the first starts.
"""

import textwrap

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from triplefx import Extractor
from triplefx.text.layout import exclude_markup, normalize_layout
from triplefx.text.markup import MARKUP, ZERO_WIDTH
from triplefx.text.sentences import BLOCK_CHARACTERS, find_sentence_starts, split_blocks

BIRTHPLACES = [
    ("Marta Lindqvist", "Uppsala"),
    ("Omar Haddad", "Beirut"),
    ("Priya Nair", "Chennai"),
    ("Jonas Weber", "Hamburg"),
]
STATEMENTS = [f"{person} was born in {city}" for person, city in BIRTHPLACES]
PROSE = " ".join(f"{statement}." for statement in STATEMENTS)


def split_sentences(text, is_markdown=False):
    """The sentences as the tokenizer reads them."""
    normalized = normalize_layout(text, is_markdown)
    starts = [0, *find_sentence_starts(normalized)]
    return [
        " ".join(normalized[start:end].replace(ZERO_WIDTH, "").split())
        for start, end in zip(starts, [*starts[1:], None], strict=True)
    ]


def format_lines(template, separator="\n"):
    return separator.join(
        template.format(text=text, number=index + 1, letter="abcd"[index], upper="ABCD"[index])
        for index, text in enumerate(STATEMENTS)
    )


@pytest.mark.parametrize(
    "case",
    [
        '"Omar left Beirut. ¦Priya stayed." ¦Jonas nodded.',
        "“Omar left Beirut. ¦Priya stayed,” he said. ¦“Why?” she asked.",
        "(Omar left Beirut. ¦Priya stayed.) ¦[Jonas nodded. ¦Marta left.]",
        'The 7" single sold well. ¦Omar cut it. ¦The 12" one did not.',
        "He toured in the '70s. ¦Omar joined him. ¦The players' union objected.",
        'He said " Omar left . " ¦Priya stayed . ¦" Go " is her song .',
        "Omar joined Tarn Inc. ¦Priya Nair was born in Chennai.",
        "Omar works for Tarn Ltd. ¦Priya runs it.",
        "A note from Tarn Corp. ¦Priya Nair was born in Chennai.",
        "It was sold to Tarn & Co. ¦Priya Nair, a painter, was born in Chennai.",
        "It was built by Sam Holt Jr. ¦Priya Nair was born in Chennai.",
        "Omar lives in the U.S. ¦Priya Nair lives in India.",
        "Omar lives in Washington, D.C. ¦Priya Nair lives in India.",
        "Omar fought in World War I. ¦Priya Nair was born in Chennai.",
        "The shop is on Main St. ¦Priya Nair owns it.",
        "It opens at 9 a.m. ¦Priya Nair owns it.",
        "They sell tea, rice, etc. ¦Priya owns the shop.",
        "Tarn Inc. CEO Priya Nair said that Tarn Co. Ltd. (TCL) was sold.",
        "He met Tarn Inc. Chairman Omar Haddad on Martin Luther King Jr. Day.",
        "He said that the U.S. Navy was in St. Louis, Mt. Vernon and Ft. Collins.",
        "He said Dr. Priya Nair was there with Prof. J. R. Weber and Lt. Col. Holt.",
        "He said that A. A. Milne wrote it and J.K. Holt was paid by Warner Bros. Pictures.",
        "It reached No. 3 on Sept. 9 (see fig. 2, pp. 4-5), i.e. approx. two weeks later.",
        "She plays for 1. FC Köln and visits tarn.example.org or Node.Js pages.",
        "Wow! Comics was founded by Omar Haddad, who then joined Yahoo! in 2001.",
        "She signed with Bang! Records and toured with Panic! at the Disco.",
        "Omar was born in Beirut! ¦Priya was born in Chennai! ¦Was Jonas? ¦Nobody knows.",
        "Omar was born in Beirut.[3] ¦Priya was born in Chennai.¦She paints.",
        "Zing! Home Video hired Omar, who left Yahoo! Japan in 2001.",
        "Hello! ¦Omar left Beirut.🎉 ¦Priya met Dr. He in Pk. City.",
        "The car was Omar's. ¦Priya had the lamps lit. ¦The rest left.",
        "Omar waited... and waited... ¦Priya came.",
        "omar met dr. nair in beirut. ¦priya stayed. ¦eBay grew.",
        "Omar left.\u00a0¦Priya stayed.\u200b ¦Émile came.",
        "他生于北京。¦她说：“好！”¦我们走了。",
        "Omar left\f¦priya stayed\u2029¦Jonas came\r\n \r\n¦Marta went",
    ],
)
def test_sentence_starts(case):
    text = case.replace("¦", "")
    starts = find_sentence_starts(normalize_layout(text))
    pieces = [text[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True)]
    assert "¦".join(pieces) == case


@pytest.mark.parametrize("is_markdown", [False, True])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize(
    "template",
    [
        "{text}",
        "- {text}",
        "  * {text}",
        "+ [x] {text}",
        "•{text}",
        "– {text}",
        "\uf0b7\t{text}",
        "{number}. {text}",
        "{number}) {text}",
        "2.{number} {text}",
        "({letter}) {text}",
        "{letter}. {text}",
        "{upper}. {text}",
        "### {text} ###",
        "> {text}",
        "> - **{text}**",
        "| {text} |",
        "_{text}_",
        "[{text}](https://example.org/a_(b))",
        "<li><b>{text}</b></li>",
    ],
)
def test_each_line_is_a_sentence(template, newline, is_markdown):
    assert split_sentences(format_lines(template, newline), is_markdown) == STATEMENTS


@pytest.mark.parametrize(
    "case",
    [
        "Omar Haddad\n¦Priya Nair was born in Chennai. ¦She paints.",
        "Early life\n¦Haddad was born in Beirut and went to\nschool there.",
        "Career\n¦Haddad joined Tarn Motors in 1990.",
        "STAFF OF THE HAMBURG OFFICE\n¦Priya Nair was born in\nChennai.",
        "Omar left Beirut for good in 1990.\n¦Jonas Weber\n¦Priya Nair was born in Chennai.",
        "Omar Haddad was born in Beirut\n¦Priya Nair was born in Chennai.",
        "Omar Haddad joined Tarn Co.\n¦Priya Nair was born in Chennai.",
        "Omar Haddad (b. 1950) paints in Beirut\n¦Priya Nair, of Chennai\n¦The rest are unknown",
        "Omar was born in Beirut\n¦Priya was born in Chennai\n¦Jonas was born in Hamburg",
        "omar was born in beirut\n¦priya was born in chennai",
        "Name: Omar Haddad\n¦Born: Beirut\n¦Employer: Tarn Motors Inc.",
        "Cities of the founding staff\n¦Omar al-Din lives in Tyre.\n¦Priya lives in Goa.",
        "Omar Haddad lives in Ulm. ¦Émile\nRoux lives in Lyon.",
        "Omar Haddad was born in Beirut,\n¦Priya Nair was born in Chennai,\nIndia.",
        "Omar   Haddad was born in the\ncity  of   Beirut.",
        "Omar\nHaddad was born in Beirut.",
        "Omar Haddad was born in\nBeirut",
        "Omar Haddad was born in New\nYork.",
        "Omar Haddad is a director of Tarn\nSavings Bank in Beirut.",
        "The painter and author Omar\nHaddad was born in Beirut.",
        "Omar Haddad worked for Dr.\nPriya Nair in the years\n1990. ¦He left.",
        "The prize was awarded to the painter\nJ. Weber and to the sculptor\nK. Nair.",
        "The firm's founder, Omar Haddad (1920\n– 1990), was born in Beirut.",
        "Omar\nHaddad\nwas\nborn\nin\nNew\nYork.",
        "Omar Haddad,\nwho founded Tarn Motors with two partners,\nwas born in Beirut.",
    ],
)
@pytest.mark.parametrize("is_markdown", [False, True])
def test_line_breaks(case, is_markdown):
    expected = [" ".join(sentence.split()) for sentence in case.split("¦")]
    assert split_sentences(case.replace("¦", ""), is_markdown) == expected


@pytest.mark.parametrize("indent", ["", "   ", "> "])
def test_wrapping_changes_no_sentence(indent):
    for width in range(12, 120):
        text = textwrap.fill(PROSE, width, initial_indent=indent, subsequent_indent=indent)
        assert split_sentences(text) == split_sentences(PROSE), text


@pytest.mark.parametrize("is_markdown", [False, True])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Staff:\n- Omar Haddad of New\n  York\n- Priya", "Staff:¦Omar Haddad of New York¦Priya"),
        ("Staff\n1. Omar\n   - born in Beirut\n2. Priya", "Staff¦Omar¦born in Beirut¦Priya"),
        (
            "- Omar left Beirut\nPriya stayed in Chennai.",
            "Omar left Beirut¦Priya stayed in Chennai.",
        ),
        ("Staff • Omar left • Priya stayed", "Staff¦Omar left¦Priya stayed"),
        ("Staff\n=====\nomar left\n\n* * *\n\npriya stayed", "Staff¦omar left¦priya stayed"),
        ("Name | City\n---|:-:\nOmar | Beirut", "Name¦City¦Omar¦Beirut"),
        ("Name\tCity\nOmar\tBeirut", "Name¦City¦Omar¦Beirut"),
        ("Name    City\nOmar    Beirut", "Name¦City¦Omar¦Beirut"),
        ("Run it\n```py\nx = 'Omar left'\n\ny\n```\nand wait", "Run it¦and wait"),
        ("***Omar*** left **the *old* town**.", "Omar left the old town ."),
        ("**Omar left.** *Priya stayed.* `Tarn` grew.", "Omar left.¦Priya stayed.¦Tarn grew."),
        ("**Omar left the\nold town** today", "Omar left the old town today"),
        ('[![a](b.svg)](c) [Omar](o.md "A. Title") left ![x](y.png)', "Omar left"),
        ("**[Omar](o.md)** left", "Omar left"),
        ("Omar left<br>Priya <i>stayed</i>", "Omar left¦Priya stayed"),
        ("\ufeff# Émile 🎉\n**Zoë** left", "Émile 🎉¦Zoë left"),
    ],
)
def test_common_markup(text, expected, is_markdown):
    assert split_sentences(text, is_markdown) == expected.split("¦")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\ntitle: Omar left\n---\nPriya stayed", "Priya stayed"),
        ("Priya stayed\n\n    Omar left\n\n~~~\nJonas came", "Priya stayed"),
        ("[Omar][1] left[^a]\n\n[1]: https://example.org\n\n[^a]: In 1990", "Omar left¦In 1990"),
        ("[[people/omar|Omar]] left ~~Tyre~~ Beirut", "Omar left Beirut"),
        ("<!-- Omar left -->\n\n<div x>Priya</div><script>\nf()</script>", "Priya"),
        ("AT&amp;T paid Ren&eacute;e at Yahoo\\!", "AT&T paid Renée at Yahoo!"),
        ("> [!NOTE]\n> Omar left\\\n> Priya stayed", "Omar left¦Priya stayed"),
    ],
)
def test_markdown_only_markup(text, expected):
    assert split_sentences(text, is_markdown=True) == expected.split("¦")


@pytest.mark.parametrize(
    "text",
    [
        "The product 2*3*4 and a * b * c use my_long_name and M*A*S*H.",
        "Prices* rose, and fees** fell.",
        "#1 hit in C# and F#, says <omar@example.org> to <Priya Nair>.",
        "    Omar left Beirut\n    in 1990.",
        "```\nOmar left Beirut",
        "1. FC Köln won.",
        "A. Weber won.",
        "-5 degrees is cold, and items[0](x) is code.",
        "[Omar]: Hello",
    ],
)
def test_ordinary_text_is_kept(text):
    assert normalize_layout(text).split() == text.split()


def test_plain_prose_is_returned_unchanged():
    text = f"{PROSE}\n\n{PROSE}\n"
    assert normalize_layout(text) is text


@pytest.mark.parametrize("is_markdown", [False, True])
def test_inline_markup_is_marked(is_markdown):
    expected = "So ##Omar## #Haddad#### left".replace("#", MARKUP)
    assert normalize_layout("So **Omar** [Haddad](o) left", is_markdown) == expected


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        ("Omar  Haddad Jr.", "Omar  Haddad Jr."),
        ("Omar **Haddad", "Omar"),
        ("Dr. **Haddad", "Haddad"),
        ("President **Omar Haddad", "Omar Haddad"),
        ("Bank of **New England", "Bank"),
        ("Paris**, **Texas", "Paris"),
    ],
)
def test_spans_exclude_markup(span, expected):
    normalized = f"In {span} now".replace("*", MARKUP)
    assert normalized[slice(*exclude_markup(normalized, 3, 3 + len(span)))] == expected


FRAGMENTS = st.sampled_from(
    [
        *'*_`~[]()<>|#-.!?"\\&:\n\r\t\f\x00 é🎉。•\ud800\ufeff\u2000\u2001\u2028\u2029',
        *("\n\n", "    ", "1. ", "- ", "```", "](x)", "<b>", "&amp;", "&#10;", "[[", "]]", "---"),
        *("Omar", "Omar Haddad was", " left", " Inc. ", "The ", " in", "[^a]", "[^a]: "),
    ]
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(FRAGMENTS, max_size=30).map("".join), st.booleans())
@example("", True)
def test_normalization_keeps_offsets_and_is_idempotent(text, is_markdown):
    normalized = normalize_layout(text, is_markdown)
    assert len(normalized) == len(text)
    for original, character in zip(text, normalized, strict=True):
        assert character == original or not character.isalnum()
    if normalized != text:  # a reader may normalise Markdown before the extractor sees it
        assert normalize_layout(normalized) == normalized
    assert normalize_layout(normalized, is_markdown) == normalized
    starts = find_sentence_starts(normalized)
    assert starts == sorted(set(starts))
    assert not any(normalized[start].isspace() for start in starts)


def test_chunk_size_does_not_change_the_result(monkeypatch):
    parts = [format_lines("{number}. {text}"), format_lines("{text}"), textwrap.fill(PROSE, 33)]
    text = "\r\n\r\n".join(parts * 20)
    expected = normalize_layout(text)
    monkeypatch.setattr("triplefx.text.line_breaks.CHUNK_CHARACTERS", 70)
    monkeypatch.setattr("triplefx.text.line_breaks.CHUNK_OVERLAP", 300)
    assert normalize_layout(text) == expected


def test_blocks_end_between_list_items():
    text = normalize_layout("\n".join([format_lines("- {text}")] * 500))
    blocks = list(split_blocks(text, overlap_sentences=False))
    assert len(blocks) > len(text) // BLOCK_CHARACTERS
    assert {start for start, _ in blocks[1:]} <= set(find_sentence_starts(text))


def test_bundled_model_gives_no_fact_across_sentences():
    extractor = Extractor.load("bundled")
    texts = [f"“{PROSE}”", f"Priya Nair\n{PROSE}", format_lines("{text}"), format_lines("* {text}")]
    for text in texts:
        birthplaces = {
            (triple.subject.text, triple.object.text)
            for triple in extractor.extract(normalize_layout(text))
            if triple.relation == "place of birth"
        }
        assert birthplaces == set(BIRTHPLACES), text


def test_terminal_styles_are_markup():
    text = "\x1b[1;32mAda Venn\x1b[0m was born in Porto."
    assert normalize_layout(text).split() == ["Ada", "Venn", "was", "born", "in", "Porto."]


@pytest.mark.parametrize(
    "name", ["**Marta** Lindqvist", "[Marta](people/marta.md) Lindqvist", "Marta <b>Lindqvist</b>"]
)
def test_no_span_contains_markup(name):
    text = f"{name} was born in Uppsala."
    document = Extractor.load("bundled", "cpu").annotate(text)
    assert "place of birth" in [triple.relation for triple in document.triples]
    spans = [span for t in document.triples for span in (t.subject, t.object)]
    for span in spans + [span for entity in document.entities for span in entity.mentions]:
        assert span.text == text[span.start : span.end]
        assert (span.text + (span.name or "")).replace(" ", "").isalpha()
