"""The words of a PDF and their positions, through PDFium."""

import ctypes
import math
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from triplefx.errors import TfxError, import_optional
from triplefx.readers.documents.pdf_layout import remove_running_headers, sort_columns
from triplefx.readers.documents.pdf_lines import Line, Page, Word, build_lines
from triplefx.readers.documents.pdf_paragraphs import assemble_text
from triplefx.readers.row import MAX_RECORD_CHARACTERS, TOO_LONG

MAX_PAGES = 10_000
MAX_SCANNED_PAGE_CHARACTERS = 30  # a scanner's stamp or a page number

DAMAGED = "this is not a valid PDF; it may be damaged or truncated. Copy or export it again."
LINE_END_HYPHEN = "\x02"  # PDFium puts no line break after it
# A word or part of one. Digits are a separate token, because they may be a superscript.
TOKEN = re.compile(r"\d+|[^\s\d\x02]+\x02?|\x02")
UNMAPPED = re.compile("[\0\x01\x03-\x08\x0e-\x1f\ufffd-\uffff]")
BOLD_FONT = re.compile(rb"bold|black|demi|medi|cmbx", re.IGNORECASE)

_pdfium_lock = threading.Lock()  # PDFium is not thread-safe, even across documents


def convert_pdf(data: bytes) -> tuple[str, list[int], list[int]]:
    """Return the text, the offset at which each page starts, and the pages that are images."""
    pdfium = import_optional("pypdfium2", "documents", "reading PDF")
    if b"%%EOF" not in data[-(1 << 16) :]:  # PDFium would read part of a truncated file
        raise TfxError(DAMAGED)
    try:
        with _pdfium_lock, closing(pdfium.PdfDocument(data)) as document:
            pages, image_pages = _read_pages(pdfium.raw, document)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise TfxError("this PDF is encrypted. Save a copy without a password.") from None
        raise TfxError(DAMAGED) from error
    text, page_starts = assemble_text(list(map(sort_columns, remove_running_headers(pages))))
    return text, page_starts, image_pages


def _read_pages(api: Any, document: Any) -> tuple[list[Page], list[int]]:
    if len(document) > MAX_PAGES:
        raise TfxError(
            f"this PDF has {len(document):,} pages; the limit is {MAX_PAGES:,}. Split it."
        )
    pages, image_pages = [], []
    character_count = unmapped_count = 0
    for index in range(len(document)):
        with closing(document[index]) as page, closing(page.get_textpage()) as text_page:
            character_count += text_page.count_chars()
            if character_count > MAX_RECORD_CHARACTERS:
                raise TfxError(TOO_LONG)
            text = _get_characters(api, text_page)
            unmapped_count += len(UNMAPPED.findall(text))
            if len(text) <= MAX_SCANNED_PAGE_CHARACTERS and _is_image(api, page):
                image_pages.append(index + 1)
            words = _iterate_words(api, text_page.raw, UNMAPPED.sub(" ", text))
            pages.append(_build_page(words, page.get_bbox()))
    if 2 * len(image_pages) > len(pages):
        raise TfxError(
            f"this PDF is scanned: {len(image_pages):,} of {len(pages):,} pages are images with "
            "no text. Run OCR on it first."
        )
    if 4 * unmapped_count > character_count:
        raise TfxError("this PDF's fonts do not map to Unicode text. Run OCR on it first.")
    return pages, image_pages


def _is_image(api: Any, page: Any) -> bool:
    """Return whether images cover at least a quarter of the page."""
    boxes = (image.get_bounds() for image in page.get_objects([api.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(4 * area >= math.prod(page.get_size()))


def _get_characters(api: Any, text_page: Any) -> str:
    """Return a string with PDFium's character indices, which `get_text_range` does not keep."""
    get_code, handle = api.FPDFText_GetUnicode, text_page.raw
    codes = [get_code(handle, index) for index in range(text_page.count_chars())]
    return "".join([chr(code) if code < 0x110000 else "\ufffd" for code in codes])


def _rotate_point(x: float, y: float, quarter_turns: int) -> tuple[float, float]:
    """Return coordinates in which text with this rotation runs rightward, and y grows downward."""
    return ((x, -y), (y, x), (-x, y), (-y, -x))[quarter_turns]


def _iterate_words(api: Any, handle: Any, text: str) -> Iterator[tuple[int, Word]]:
    """Yield each word with its rotation in quarter turns. Diagonal text is a watermark."""
    matrix, box, font_name = api.FS_MATRIX(), api.FS_RECTF(), ctypes.create_string_buffer(128)
    x, y = ctypes.c_double(), ctypes.c_double()
    for token in TOKEN.finditer(text):
        start, end = token.span()
        api.FPDFText_GetMatrix(handle, start, matrix)
        turns = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
        size = abs(api.FPDFText_GetFontSize(handle, start)) * math.hypot(matrix.c, matrix.d)
        if not (0 < size < math.inf and abs(turns) <= 2) or abs(turns - round(turns)) > 0.1:
            continue
        rotation = round(turns) % 4
        api.FPDFText_GetCharOrigin(handle, start, x, y)
        api.FPDFText_GetLooseCharBox(handle, end - 1, box)
        api.FPDFText_GetFontInfo(handle, start, font_name, len(font_name), None)
        left, baseline = _rotate_point(x.value, y.value, rotation)
        right = (box.right, box.top, -box.left, -box.bottom)[rotation]
        word_text = token[0].replace(LINE_END_HYPHEN, "-")
        if not word_text.isascii():  # combine surrogate pairs
            word_text = word_text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        follows_space = not start or text[start - 1].isspace()
        is_detached = follows_space and api.FPDFText_IsGenerated(handle, start - 1) == 1
        is_bold = bool(BOLD_FONT.search(font_name.value))
        yield (
            rotation,
            Word(word_text, left, right, baseline, size, is_bold, follows_space, is_detached),
        )


def _build_page(words: Iterator[tuple[int, Word]], box: tuple[float, ...]) -> Page:
    """The commonest rotation gives the page's orientation. Other text follows it."""
    by_rotation = defaultdict(list)
    for rotation, word in words:
        by_rotation[rotation].append(word)
    rotations = sorted(by_rotation, key=lambda rotation: -len(by_rotation[rotation])) or [0]
    lines: list[Line] = [line for turns in rotations for line in build_lines(by_rotation[turns])]
    corners = [_rotate_point(box[i], box[i + 1], rotations[0]) for i in (0, 2)]
    (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
    return Page(lines, left, right, top, bottom)
