"""HTML, Word and PDF to plain text, in which a blank line separates blocks.

A block is a heading, paragraph, list item or table cell. Nothing in a document is fetched or run.
"""

from typing import BinaryIO, NamedTuple

from triplefx.errors import TfxError
from triplefx.readers.row import MAX_RECORD_CHARACTERS, TOO_LONG

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
DOCUMENT_SUFFIXES = (".pdf", ".docx", *HTML_SUFFIXES)
MAX_DOCUMENT_BYTES = 256_000_000


class DocumentText(NamedTuple):
    text: str
    page_starts: list[int] | None = None  # the offset at which each page of a PDF starts
    image_pages: list[int] | None = None  # pages, from 1, that are images with no text to read


def extract_text(stream: BinaryIO, suffix: str) -> DocumentText:
    """Raise TfxError if the document is unreadable, has no text, or exceeds a limit."""
    data = bytearray()
    while chunk := stream.read(1 << 20):
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise TfxError(f"this file is over {MAX_DOCUMENT_BYTES // 10**6} MB. Split it.")
    document = _convert_document(bytes(data), suffix)
    if not document.text:
        raise TfxError("this document has no text. If it holds only images, run OCR on it first.")
    if len(document.text) > MAX_RECORD_CHARACTERS:
        raise TfxError(TOO_LONG)
    return document


def _convert_document(data: bytes, suffix: str) -> DocumentText:
    if suffix == ".pdf":
        from triplefx.readers.documents.pdf import convert_pdf

        return DocumentText(*convert_pdf(data))
    if suffix == ".docx":
        from triplefx.readers.documents.word import convert_word

        return DocumentText(convert_word(data))
    from triplefx.readers.documents.html import convert_html

    return DocumentText(convert_html(data))
