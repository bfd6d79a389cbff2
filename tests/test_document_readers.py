import gzip
import io
import json
import pickle
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from pathlib import Path

import pytest
from PIL import Image
from reportlab import platypus
from reportlab.lib.enums import TA_JUSTIFY, TA_LEFT
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import stringWidth

from tests.document_fixtures import create_docx, create_pdf, create_run, draw_lines, place_lines
from triplefx import TfxError
from triplefx.readers import documents
from triplefx.readers.dispatch import read_blocks, read_document, read_document_bytes
from triplefx.readers.documents import html, pdf, word

FACTS = [
    "Mara Lindqvist was born in Malmo",
    "Tunde Bello was born in Ibadan",
    "Oscar Ferreira was born in Porto",
]
PROSE = (
    "The harbour authority published its annual accounts in spring. Its director, Mara Lindqvist, "
    "told the Northern Shipping Council that traffic had grown for a third year. Tunde Bello "
    "replied that the new terminal would open before the winter storms."
)


def read_text(data, name):
    return read_document_bytes(data, name).fields["text"]


def read_pdf_blocks(*pages):
    return read_text(create_pdf(pages), "a.pdf").split("\n\n")


def draw_scan(canvas):
    canvas.drawInlineImage(Image.new("L", (8, 8)), 0, 0, 612, 792)
    canvas.drawString(72, 20, "Scanned copy")


# HTML


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<h1>A</h1>B<p>C\n  <b>D</b>&nbsp;E<p>F", "A\n\nB\n\nC D E\n\nF"),
        ("<ul><li>A<ul><li>B</ul>C<li>D</ul>", "A\n\nB\n\nC\n\nD"),
        ("<table><tr><td>A<td>B<tr><th>C</table>", "A\n\nB\n\nC"),
        ("A<br>B<br> <br>C", "A\nB\n\nC"),
        ("La<i>gos</i> is a har&shy;bour<!-- X -->", "Lagos is a harbour"),
        ("<title>X</title>A<script>X</script><style>X</style><noscript>X</noscript>", "A"),
        ("<header>X</header><nav>X</nav><div class=navbar>X</div>A<footer>X</footer>", "A"),
        ("<article><header>A</header>B<footer>C</footer></article>", "A\n\nB\n\nC"),
        ("<form>A<p hidden>X</p><b style='display: none'>X</b><button>X</button></form>", "A"),
        ("<pre><code>X</code></pre><pre>A\nB</pre>", "A\nB"),
        (
            "Lagos<sup><a>[1]</a></sup> and Cork<sup>2</sup>, 5 km<sup>2</sup>",
            "Lagos and Cork, 5 km2",
        ),
        ("<span>" * 2000 + "A", "A"),
    ],
    ids=lambda value: value[:20],
)
def test_html_gives_its_visible_prose(source, expected):
    assert read_text(source.encode(), "a.html") == expected


@pytest.mark.parametrize(
    ("prefix", "encoding"),
    [("", "utf-8"), ("", "utf-8-sig"), ("", "utf-16"), ("<meta charset=windows-1252>", "cp1252")],
)
def test_html_in_its_declared_encoding(prefix, encoding):
    assert read_text(f"{prefix}<p>Zoë".encode(encoding), "A.HTM") == "Zoë"


# Word


def test_word_gives_its_text_with_changes_accepted():
    def wrap(tag, content):
        return f"<w:{tag}>{content}</w:{tag}>"

    def paragraph(*runs):
        return wrap("p", "".join(runs))

    box = wrap("txbxContent", paragraph(create_run("Box")))
    superscript = '<w:vertAlign w:val="superscript"/>'
    body = [
        paragraph('<w:pPr><w:pStyle w:val="TOC1"/></w:pPr>', create_run("X")),
        paragraph(
            create_run("La"), wrap("hyperlink", create_run("gos")), create_run("1", superscript)
        ),
        paragraph(
            wrap("del", create_run("X")),
            wrap("ins", create_run("New")),
            create_run("X", "<w:vanish/>"),
        ),
        wrap("tbl", wrap("tr", "".join(wrap("tc", paragraph(create_run(cell))) for cell in "AB"))),
        wrap(
            "sdt",
            paragraph(create_run("Anne"), "<w:r><w:noBreakHyphen/></w:r>", create_run("Marie")),
        ),
        paragraph(
            create_run("Before "),
            f"<w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>",
            wrap("r", wrap("instrText", "PAGE")),
            create_run("&amp; after"),
        ),
    ]
    data = create_docx("".join(body), footnotes=paragraph(create_run("Note")))
    expected = ["Lagos", "New", "A", "B", "Anne-Marie", "Box", "Before & after", "Note"]
    assert read_text(data, "a.docx").split("\n\n") == expected


def test_word_does_not_read_an_external_entity():
    Path("secret.txt").write_text("Secret")
    prolog = f'<!DOCTYPE d [<!ENTITY e SYSTEM "{Path("secret.txt").resolve().as_uri()}">]>'
    assert (
        read_text(create_docx(f"<w:p>{create_run('A&e;')}</w:p>", prolog=prolog), "a.docx") == "A"
    )


# PDF


def test_pdf_headings_items_and_cells_are_separate_blocks():
    page = [
        *place_lines(["Mara Lindqvist"], font="Helvetica-Bold"),
        *place_lines(textwrap.wrap(PROSE, 90), top=113),
        *place_lines([f"• {fact}" for fact in FACTS], top=160),
        *place_lines([f"{number}. {fact}" for number, fact in enumerate(FACTS, 1)], top=220),
        *(line for i, fact in enumerate(FACTS) for line in place_lines([fact], 40 + 180 * i, 280)),
    ]
    numbered = [f"{number}. {fact}" for number, fact in enumerate(FACTS, 1)]
    assert read_pdf_blocks(page) == ["Mara Lindqvist", PROSE, *FACTS, *numbered, *FACTS]


def test_pdf_short_lines_without_markers_are_separate_blocks():
    assert read_pdf_blocks(place_lines(FACTS), place_lines(FACTS[::-1])) == FACTS + FACTS[::-1]


def test_pdf_repeated_spaces_split_no_line():
    lines = textwrap.wrap(PROSE.replace("Mara ", "Mara    "), 60)
    assert read_pdf_blocks(place_lines(lines)) == [PROSE]


def test_pdf_cells_with_narrow_padding_are_separate_blocks():
    right_column = 72 + stringWidth(FACTS[0] + " ", "Helvetica", 11)
    page = [
        line
        for top, fact in ((100, FACTS[1]), (115, FACTS[2]))
        for line in place_lines(FACTS[:1], 72, top) + place_lines([fact], right_column, top)
    ]
    assert read_pdf_blocks(page) == [FACTS[0], FACTS[1], FACTS[0], FACTS[2]]


def test_pdf_table_is_read_by_row():
    rows = [["Name", "Town"], ["Mara Lindqvist", "Malmo"], ["Tunde Bello", "Ibadan"]]
    page = [
        line
        for i, row in enumerate(rows)
        for j, cell in enumerate(row)
        for line in place_lines([cell], 72 + 90 * j, 100 + 14 * i)
    ]
    assert read_pdf_blocks(page) == list(chain(*rows))


@pytest.mark.parametrize("order", ["left first", "right first", "row by row"])
@pytest.mark.parametrize("width", [26, 33, 40])
def test_pdf_columns_are_in_reading_order(order, width):
    lines = textwrap.wrap(f"{PROSE} {PROSE}", width)
    middle = len(lines) // 2
    left, right = place_lines(lines[:middle], 72, 130), place_lines(lines[middle:], 320, 130)
    body = {
        "left first": left + right,
        "right first": right + left,
        "row by row": sorted(left + right, key=lambda line: line[1]),
    }[order]
    title = "The annual accounts of the harbour"
    assert read_pdf_blocks(place_lines([title], 150, size=18) + body) == [title, f"{PROSE} {PROSE}"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["Mara was born in Goth-", "enburg."], "Mara was born in Gothenburg."),
        (["Mara lives in Baden-", "Baden."], "Mara lives in Baden-Baden."),
        (["A well-known man is well-", "known."], "A well-known man is well-known."),
        (["Both pre-", "and post-war ships."], "Both pre- and post-war ships."),
        (["It ran in 1990-", "1995."], "It ran in 1990-1995."),
    ],
)
def test_pdf_hyphenation(lines, expected):
    assert read_pdf_blocks(place_lines(lines)) == [expected]
    assert read_pdf_blocks(place_lines(lines[:1], top=700), place_lines(lines[1:])) == [expected]


def test_pdf_running_headers_are_dropped_and_pages_are_located():
    lines = textwrap.wrap(f"{PROSE} {PROSE}", 60)
    groups = [lines[:3], lines[3:6], lines[6:]]
    pages = [
        place_lines([f"{FACTS[0]}."], top=40)
        + place_lines(group)
        + place_lines([f"Harbour accounts, page {number} of 3"], top=760)
        for number, group in enumerate(groups, 1)
    ]
    row = read_document_bytes(create_pdf([*pages, []]), "a.pdf")
    text = row.fields["text"]
    assert text == f"{PROSE} {PROSE}"
    page_texts = [text[start:end].strip() for start, end in pairwise([*row.page_starts, None])]
    assert page_texts == [*map(" ".join, groups), ""]


def test_pdf_body_text_that_repeats_is_kept():
    assert read_pdf_blocks(*[place_lines([FACTS[0]], top=60)] * 3) == [FACTS[0]] * 3


def test_pdf_footnote_keeps_its_page_and_splits_no_sentence():
    first = place_lines(["Mara Lindqvist was born in"], top=690) + place_lines(
        ["A note."], top=720, size=8
    )
    row = read_document_bytes(create_pdf([first, place_lines(["Malmo."])]), "a.pdf")
    assert row.fields["text"] == "A note.\n\nMara Lindqvist was born in Malmo."
    assert row.page_starts == [0, row.fields["text"].index("Malmo")]


def test_pdf_rotated_page_is_read_without_its_watermark():
    def draw(canvas):
        canvas.translate(700, 0)
        canvas.rotate(90)
        draw_lines(canvas, place_lines(textwrap.wrap(PROSE, 60), top=300))
        canvas.rotate(45)
        draw_lines(canvas, place_lines(["DRAFT"], 400, 700, size=60))

    assert read_pdf_blocks(draw) == [PROSE]


@pytest.mark.parametrize("column_count", [1, 2, 3])
@pytest.mark.parametrize("alignment", [TA_LEFT, TA_JUSTIFY])
def test_pdf_typeset_paragraphs_come_back_whole(column_count, alignment):
    paragraphs = [f"{FACTS[index % 3]}. {PROSE}" for index in range(40)]
    style = ParagraphStyle("body", alignment=alignment, spaceAfter=6)
    width = 468 / column_count
    frames = [platypus.Frame(72 + width * i, 72, width, 648) for i in range(column_count)]
    output = io.BytesIO()
    platypus.BaseDocTemplate(output, pageTemplates=[platypus.PageTemplate(frames=frames)]).build(
        [
            platypus.Paragraph(text.replace("spring.", "spring.<super>12</super>"), style)
            for text in paragraphs
        ]
    )
    text = read_text(output.getvalue(), "a.pdf")
    assert text.replace(".\n\n", ". ") == " ".join(paragraphs)
    # A paragraph whose last line fills the foot of a column cannot be told from one that goes on.
    assert text.count("storms.\n\n") >= 33


def test_pdfs_can_be_read_from_several_threads():
    data = create_pdf([place_lines(textwrap.wrap(PROSE, 60))])
    with ThreadPoolExecutor(4) as executor:
        assert set(executor.map(read_text, [data] * 40, ["a.pdf"] * 40)) == {PROSE}


# Refusals


PDF = create_pdf([place_lines(FACTS)] * 2)
DOCX = create_docx(f"<w:p>{create_run(FACTS[0])}</w:p>")
HTML = f"<p>{FACTS[0]}</p>".encode()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.pdf", create_pdf([draw_scan, place_lines(FACTS), draw_scan]), "scanned: 2 of 3 pages"),
        ("a.pdf", create_pdf([place_lines(FACTS)], encrypt="password"), "encrypted"),
        ("a.pdf", create_pdf([[]]), "no text"),
        ("a.pdf", PDF[:-40], "damaged"),
        ("a.pdf", b"", "damaged"),
        ("a.pdf", b"%PDF-1.4\n%%EOF", "damaged"),
        ("a.docx", DOCX[:-40], "damaged"),
        ("a.docx", create_docx("<w:p>"), "damaged"),
        ("a.docx", word.COMPOUND_FILE_SIGNATURE, "encrypted"),
        ("a.html", "Zoë".encode("cp1252"), "Save it as UTF-8"),
        ("a.html", DOCX, "binary"),
        ("a.html", b"<script>render()</script>", "no text"),
        ("a.html", b"<div>" * (html.MAX_DEPTH + 1), "nests"),
        ("a.html", b"<div></b>" * (html.MAX_DEPTH + 1), "nests"),
        ("a.html", b"<li><dd>" * html.MAX_DEPTH, "nests"),
        ("a.txt", b"Zo\xeb", "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_document_names_the_cause(name, data, message):
    with pytest.raises(TfxError, match=f"^{name}: .*{message}"):
        read_document_bytes(data, name)


@pytest.mark.parametrize(
    ("module", "limit", "name", "data", "message"),
    [
        (documents, "MAX_DOCUMENT_BYTES", "a.pdf", PDF, "MB"),
        (pdf, "MAX_PAGES", "a.pdf", PDF, "has 2 pages"),
        (pdf, "MAX_RECORD_CHARACTERS", "a.pdf", PDF, "characters"),
        (word, "MAX_XML_BYTES", "a.docx", DOCX, "MB of XML"),
        (html, "MAX_TAGS", "a.html", HTML, "tags"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_document_over_a_limit_is_refused(monkeypatch, module, limit, name, data, message):
    assert FACTS[0] in read_text(data, name)
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(TfxError, match=message):
        read_text(data, name)


# Files and directories


@pytest.fixture
def directory():
    Path("in").mkdir()
    for name, data in {"a.docx": DOCX, "b.pdf": PDF[:-40], "c.pdf": PDF, "d.html": HTML}.items():
        Path("in", name).write_bytes(data)
    return Path("in")


def test_a_document_is_one_picklable_block(directory):
    Path("in/e.html.gz").write_bytes(gzip.compress(HTML))
    blocks = pickle.loads(pickle.dumps(list(read_blocks(directory, "body"))))
    rows = [row for block in blocks for row in block.parse()]
    assert [row.file for row in rows] == ["a.docx", "b.pdf", "c.pdf", "d.html", "e.html.gz"]
    assert rows[-1].fields == {"id": "e.html.gz", "body": FACTS[0]}
    assert read_document(Path("in/c.pdf"), "body").fields == rows[2].fields


def test_serve_batch_goes_on_past_a_damaged_document(tfx, directory):
    result = tfx("serve-batch", directory, "--model", "bundled", "--relations", "place of birth")
    word_record, failure, *others = map(json.loads, result.out.splitlines())
    assert result.code == 3
    assert (failure["file"], "damaged" in failure["error"]) == ("b.pdf", True)
    facts = [
        {f"{t['subject']['text']} was born in {t['object']['text']}" for t in record["triples"]}
        for record in (word_record, *others)
    ]
    assert facts == [{FACTS[0]}, set(FACTS), {FACTS[0]}]


def test_without_the_extra_each_document_is_refused(tfx, directory, monkeypatch):
    for module in ("pypdfium2", "lxml.etree", "selectolax.lexbor"):
        monkeypatch.setitem(sys.modules, module, None)
    result = tfx("serve-batch", directory, "--model", "bundled")
    assert result.code == 3
    assert ["[documents]" in json.loads(line)["error"] for line in result.out.splitlines()] == [
        True
    ] * 4


def test_a_record_lists_the_scanned_pages_that_were_not_read():
    data = create_pdf([place_lines(FACTS), draw_scan, place_lines(FACTS)])
    assert read_document_bytes(data, "a.pdf").fields["unread_pages"] == [2]
    assert (
        "unread_pages" not in read_document_bytes(create_pdf([place_lines(FACTS)]), "a.pdf").fields
    )
