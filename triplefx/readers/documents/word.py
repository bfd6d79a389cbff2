"""The text of a Word document (Office Open XML), with tracked changes accepted.

The XML is streamed. python-docx loads it whole, and omits insertions, content controls, text boxes
and footnotes.
"""

import posixpath
import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import Any
from zipfile import BadZipFile, ZipFile

from triplefx.errors import TfxError, import_optional
from triplefx.readers.documents.blocks import BLOCK_SEPARATOR, is_footnote_marker, join_blocks

MAX_XML_BYTES = 256_000_000
COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # of an encrypted .docx, and of any .doc

# Deleted text, the duplicate of a text box for old versions of Word, and phonetic guides.
EXCLUDED_TAGS = frozenset(("del", "moveFrom", "Fallback", "rt", "rPrChange", "pPrChange"))
RUN_CHARACTERS = {"br": "\n", "cr": "\n", "noBreakHyphen": "-", "tab": BLOCK_SEPARATOR}


class _TextCollector:
    """An lxml parser target that collects paragraphs. A text box nests them."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.paragraphs: list[list[str]] = []
        self.tags = [""]
        self.excluded_depth = 0
        self.is_hidden = self.is_superscript = self.is_contents_entry = False

    def start(self, qualified_tag: str, attributes: dict[str, str]) -> None:
        tag, parent = qualified_tag.rpartition("}")[2], self.tags[-1]
        self.tags.append(tag)
        if self.excluded_depth or tag in EXCLUDED_TAGS:
            self.excluded_depth += 1
        elif tag == "p":
            self.paragraphs.append([])
        elif tag == "r":
            self.is_hidden = self.is_superscript = False
        elif tag in ("vanish", "vertAlign", "position", "pStyle"):
            value = next(iter(attributes.values()), "true")
            if tag == "vanish":
                self.is_hidden = value not in ("0", "false", "off")
            elif tag == "pStyle":
                self.is_contents_entry = value.upper().startswith("TOC")
            else:  # a positive position raises the run
                self.is_superscript |= value == "superscript" or value.lstrip("0").isdigit()
        elif parent == "r" and tag in RUN_CHARACTERS:
            self._append_text(RUN_CHARACTERS[tag])

    def data(self, text: str) -> None:
        if self.tags[-1] == "t" and not self.excluded_depth:
            self._append_text(text.replace("\n", " "))

    def end(self, qualified_tag: str) -> None:
        tag = self.tags.pop()
        if self.excluded_depth:
            self.excluded_depth -= 1
        elif tag == "p":
            self.blocks.append("".join(self.paragraphs.pop()))
            self.is_contents_entry = False

    def close(self) -> list[str]:
        return self.blocks

    def _append_text(self, text: str) -> None:
        if self.paragraphs and not (self.is_hidden or self.is_contents_entry):
            parts = self.paragraphs[-1]
            if not (self.is_superscript and is_footnote_marker(text, "".join(parts[-2:]))):
                parts.append(text)


def convert_word(data: bytes) -> str:
    """Return the body, then the footnotes and endnotes."""
    etree = import_optional("lxml.etree", "documents", "reading Word documents")
    if data.startswith(COMPOUND_FILE_SIGNATURE):
        raise TfxError(
            "this Word document is encrypted, or in the older .doc format. "
            "Save it as .docx without a password."
        )
    try:
        with ZipFile(BytesIO(data)) as archive:
            if sum(i.file_size for i in archive.infolist() if _is_xml(i.filename)) > MAX_XML_BYTES:
                raise TfxError(
                    f"this document has over {MAX_XML_BYTES // 10**6} MB of XML. Split it."
                )
            main_part = next(_find_parts(etree, archive, "", ("officeDocument",)))
            parts = [main_part, *_find_parts(etree, archive, main_part, ("footnotes", "endnotes"))]
            return join_blocks(
                block
                for part in parts
                for block in _parse_part(etree, archive, part, _TextCollector())
            )
    except (
        BadZipFile, EOFError, KeyError, OSError, RuntimeError, StopIteration, ValueError,
        etree.XMLSyntaxError, zlib.error,
    ) as error:  # fmt: skip
        raise TfxError(
            "this is not a valid Word document; it may be damaged or truncated. "
            "Save it again as .docx."
        ) from error


def _is_xml(part: str) -> bool:
    return part.endswith((".xml", ".rels"))


def _parse_part(etree: Any, archive: ZipFile, part: str, target: object = None) -> Any:
    """Return the result of `target`, or else the root element."""
    if not _is_xml(part):
        raise ValueError(f"{part} is not XML")
    parser = etree.XMLParser(target=target, resolve_entities=False, no_network=True)
    with archive.open(part) as stream:
        while chunk := stream.read(1 << 16):
            parser.feed(chunk)
    return parser.close()


def _find_parts(etree: Any, archive: ZipFile, source: str, types: tuple[str, ...]) -> Iterator[str]:
    """Yield the parts that `source` refers to by a relationship of one of these `types`."""
    directory, name = posixpath.split(source)
    relationships = posixpath.join(directory, "_rels", f"{name}.rels")
    if relationships in archive.namelist():
        for relationship in _parse_part(etree, archive, relationships).iterchildren("{*}*"):
            if posixpath.basename(relationship.get("Type", "")) in types:
                yield posixpath.join(directory, relationship.get("Target", "")).lstrip("/")
