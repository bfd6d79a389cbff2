"""The visible prose of an HTML page."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from triplefx.errors import TfxError, import_optional
from triplefx.readers.documents.blocks import is_footnote_marker, join_blocks

MAX_TAGS = 4_000_000
MAX_DEPTH = 10_000  # the HTML parsing algorithm takes time quadratic in the depth

BLOCK_TAGS = frozenset((
    "address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details",
    "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4",
    "h5", "h6", "header", "hgroup", "hr", "legend", "li", "main", "menu", "nav", "ol", "p", "pre",
    "section", "summary", "table", "td", "th", "tr", "ul",
))  # fmt: skip
EXCLUDED = (
    "script, style, template, noscript, iframe, object, svg, canvas, audio, video, rt, rp, del, "
    "annotation, button, select, textarea, datalist, dialog:not([open]), pre > code, "
    "[hidden]:not([hidden=until-found]), nav, [role=navigation], [role=banner], "
    "[role=contentinfo], [role=search], [role=doc-noteref], "
    ":is(div, ul, ol, table):is(.nav, .navbar, .navbox, .navigation, .breadcrumb, .breadcrumbs, "
    "#nav, #navbar, #navigation), "
    "div[title=header], div[title=footer]"  # LibreOffice's running header and footer
)
SECTION_TAGS = frozenset(("article", "aside", "blockquote", "figure", "main", "section"))
CONTEXT_TAGS = SECTION_TAGS | {"pre", "sup"}
HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
TAG = re.compile(rb"<(/?)([a-z][a-z0-9-]*)", re.IGNORECASE)
# Elements that need no end tag. SVG shapes close themselves.
UNCLOSED_TAGS = frozenset(
    b"a area base br circle col ellipse embed hr img input line link meta option p param "
    b"path polygon polyline rect source stop td th tr track use wbr".split()  # noqa: SIM905
)


def convert_html(data: bytes) -> str:
    lexbor = import_optional("selectolax.lexbor", "documents", "reading HTML")
    _check_limits(data)
    tree = lexbor.LexborHTMLParser(data, encoding=True)
    if b"\0" in tree.raw_html[:1024]:
        raise TfxError("this is a binary file, not HTML. Check the file's suffix.")
    if tree.body is None:
        return ""
    excluded_ids = {node.mem_id for node in tree.body.css(EXCLUDED)} - {tree.body.mem_id}
    text = join_blocks(_iterate_blocks(tree.body, excluded_ids))
    if "\ufffd" in text and "\ufffd".encode() not in data:
        raise TfxError("this page is neither UTF-8 nor in its declared charset. Save it as UTF-8.")
    return text


def _check_limits(data: bytes) -> None:
    if data.count(b"<") > MAX_TAGS:
        raise TfxError(f"this page has over {MAX_TAGS:,} tags. Split it.")
    open_counts = Counter[bytes]()
    depth, previous_item = 0, b""
    for match in TAG.finditer(data):
        name = match[2].lower()
        if match[1]:
            depth -= open_counts[name] > 0
            open_counts[name], previous_item = max(0, open_counts[name] - 1), b""
        elif name in (b"li", b"dd", b"dt"):
            depth += previous_item not in (
                b"",
                name[:1],
            )  # <li> does not close <dd>, and vice versa
            previous_item = name[:1]
        elif name not in UNCLOSED_TAGS:
            open_counts[name] += 1
            depth += 1
        if depth > MAX_DEPTH:
            raise TfxError(f"this page nests elements over {MAX_DEPTH:,} deep. Simplify it.")


def _iterate_blocks(body: Any, excluded_ids: set[int]) -> Iterator[str]:
    parts: list[str] = []
    # Each entry is a node, or None for the end of a block, with its ancestors' CONTEXT_TAGS.
    stack: list[tuple[Any, frozenset[str]]] = [(body, frozenset())]
    while stack:
        node, context = stack.pop()
        tag = None if node is None else node.tag
        if parts and (node is None or tag in BLOCK_TAGS):
            yield "".join(parts)
            parts.clear()
        if node is None or node.mem_id in excluded_ids:
            continue
        if node.is_text_node:
            text = node.text_content
            parts.append(text if "pre" in context else text.replace("\n", " "))
        elif tag == "br":
            parts.append("\n")
        elif node.is_element_node and not _is_omitted(node, context, parts):
            if tag in CONTEXT_TAGS:
                context |= {tag}
            if tag in BLOCK_TAGS:
                stack.append((None, context))
            stack += [(child, context) for child in node.iter(include_text=True)][::-1]


def _is_omitted(element: Any, context: frozenset[str], preceding_parts: list[str]) -> bool:
    """Return whether `element` is the site's header or footer, a footnote marker, or hidden."""
    tag = element.tag
    if tag in ("header", "footer") and not context & SECTION_TAGS:
        return True
    if tag == "sup" and "sup" not in context:
        return is_footnote_marker(element.text(), "".join(preceding_parts[-2:]))
    return tag != "body" and bool(HIDDEN_STYLE.search(element.attrs.get("style") or ""))
