"""Minimal PDF and Word files."""

import io
import zipfile

from reportlab.pdfgen.canvas import Canvas

PAGE_WIDTH, PAGE_HEIGHT = 612, 792
NAMESPACES = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
)


def place_lines(lines, left=72, top=100, size=11, font="Helvetica"):
    """Return (left, distance from the top, text, font, size) for each line that is not empty."""
    return [
        (left, top + 1.2 * size * index, text, font, size)
        for index, text in enumerate(lines)
        if text
    ]


def create_pdf(pages, **options):
    """A page is a list from `place_lines`, or a function that draws on the canvas."""
    output = io.BytesIO()
    canvas = Canvas(output, (PAGE_WIDTH, PAGE_HEIGHT), invariant=True, **options)
    for page in pages:
        if callable(page):
            page(canvas)
        else:
            draw_lines(canvas, page)
        canvas.showPage()
    canvas.save()
    return output.getvalue()


def draw_lines(canvas, lines):
    for left, top, text, font, size in lines:
        canvas.setFont(font, size)
        canvas.drawString(left, PAGE_HEIGHT - top, text)


def create_run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def format_relationship(kind, target):
    return (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Id="rId1" Target="{target}" '
        f'Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"/>'
        "</Relationships>"
    )


def create_docx(body, footnotes=None, prolog=""):
    parts = {
        "_rels/.rels": format_relationship("officeDocument", "/word/main.xml"),
        "word/main.xml": f"{prolog}<w:document {NAMESPACES}><w:body>{body}</w:body></w:document>",
    }
    if footnotes:
        parts["word/_rels/main.xml.rels"] = format_relationship("footnotes", "notes.xml")
        parts["word/notes.xml"] = f"<w:footnotes {NAMESPACES}>{footnotes}</w:footnotes>"
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return output.getvalue()
