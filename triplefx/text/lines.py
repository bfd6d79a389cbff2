"""Parse plain-text lines: list markers, heading markers, quotation prefixes and table cells."""

import re
from dataclasses import dataclass

from triplefx.text.lexicon import (
    CLUB_PREFIXES,
    CONNECTIVES,
    TITLES,
    has_verb,
)
from triplefx.text.markup import BOUNDARY, MARKUP

LINE_BREAK = re.compile(r"([\n\r\v\f\x85\u2028\u2029](?:(?<=\r)\n)?)")
HARD_LINE_BREAKS = ("\f", "\u2029")
SYMBOL_BULLETS = "•‣⁃◦▪▫■□●○◆◇►▶▸➢➤→✓✔☐☑\uf0a7\uf0b7\uf0d8"  # the last three are Word's
ORDINAL_VALUE = r"(?:\d{1,3}|[ivx]{2,5}|[IVX]{2,5}|[A-Za-z])"
LINE_PREFIX = re.compile(
    rf"""[\s\ufeff]*+(?P<quote>(?:>[ ]?)*+)\s*+
    (?: (?P<heading>(?!\#[ ]\d+[ ,])\#{{1,6}}|={{2,6}})\s+
      | (?P<marker>
            [{SYMBOL_BULLETS}] | [-*](?=[A-Z][a-z]) | \d{{1,2}}(?:\.\d{{1,2}})+(?=\s+[A-Z])
          | (?:[-*+–—·] | (?:\d{{1,2}}\.)*{ORDINAL_VALUE}[.)] | \({ORDINAL_VALUE}\) | \[\d{{1,3}}\])
            (?=\s)
        )\s*+(?:\[[ xX]\]\s+)?
    )?""",
    re.VERBOSE,
)
ORDINAL = re.compile(r"\w+(?=\W?$)")
ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
RULE_CHARACTERS = "-=_*~#+|:─━═│┼┌┐└┘├┤┬┴ \t"
# Each key is a substring of every match of its pattern, and is much faster to search for.
CELL_SEPARATORS = {
    "|": re.compile(r"\|"),
    "│": re.compile("│"),
    "\t": re.compile("\t"),
    "   ": re.compile(r"(?<![ .!?]) {3,}"),
}
CLOSERS = "\"'”’»)] \t" + MARKUP
TERMINATORS = (".", "!", "?", "…", "。", "！", "？")

# A line below this fraction of its neighbours' width was not broken by wrapping.
# The margin allows for proportional fonts.
SHORT_LINE_RATIO = 0.75
MAX_ITEM_LINES = 6


@dataclass(slots=True)
class Line:
    text: str  # with the prefix and the cell separators blanked
    line_break: str
    content: str  # without the prefix and the surrounding whitespace
    indent: int
    width: int
    quote_depth: int = 0
    is_item: bool = False
    # Both are true for a heading, a rule, a table row and a blank line.
    starts_paragraph: bool = False
    ends_paragraph: bool = False


def parse_lines(text: str) -> list[Line]:
    """Split `text` into lines whose `text` and `line_break` add up to its length."""
    pieces = [*LINE_BREAK.split(text), ""]
    prefixes = [match for piece in pieces[::2] if (match := LINE_PREFIX.match(piece))]
    lines: list[Line] = []
    for index, (prefix, line_break) in enumerate(zip(prefixes, pieces[1::2], strict=True)):
        raw = prefix.string
        indent = prefix.end()
        if not indent and raw[:1].isalnum() and line_break not in HARD_LINE_BREAKS:
            # Most lines have no prefix.
            content = raw.rstrip()
            lines.append(Line(raw, line_break, content, 0, _measure_width(raw)))
            continue
        is_item = False
        if prefix["marker"]:
            is_item = _is_list_item(prefixes, index, lines[-1] if lines else None)
            indent = indent if is_item else prefix.start("marker")
        content = raw[indent:].strip()
        if not content.strip(RULE_CHARACTERS):
            indent = len(raw)
        filler = BOUNDARY if is_item or BOUNDARY in raw[:indent] else MARKUP
        if filler == MARKUP and not raw[:indent].strip(" \t"):
            filler = " "
        body = raw[indent:].rstrip("#= ") if prefix["heading"] else raw[indent:]
        is_block = bool(prefix["heading"]) or indent == len(raw)
        lines.append(
            Line(
                text=(filler * indent + body).ljust(len(raw)),
                line_break=line_break,
                ends_paragraph=is_block or line_break in HARD_LINE_BREAKS,
                starts_paragraph=is_block or filler == BOUNDARY,
                content=content,
                indent=indent,
                width=_measure_width(raw),
                quote_depth=prefix["quote"].count(">"),
                is_item=is_item,
            )
        )
    for hint, separator in CELL_SEPARATORS.items():
        if hint in text:
            _mark_table_rows(lines, separator)
    return lines


def _measure_width(raw: str) -> int:
    return len(raw.rstrip(" ")) - raw.rfind(BOUNDARY) - 1


def _is_list_item(prefixes: list[re.Match[str]], index: int, previous: Line | None) -> bool:
    """Tell a list marker from a dash, a number or an initial that happens to start a line."""
    prefix = prefixes[index]
    marker, content = prefix["marker"], prefix.string[prefix.end() :]
    if marker[0] in SYMBOL_BULLETS:
        return True
    nearby = [
        other["marker"]
        for other_index in range(max(0, index - MAX_ITEM_LINES), index + MAX_ITEM_LINES + 1)
        for other in prefixes[other_index : other_index + 1]
        if other["marker"] and other_index != index
    ]
    if marker[0].isupper() and marker[-1] == ".":  # "J. Smith" and "K. Jones" are not a list
        return not {"A.", "B."} - {marker, *nearby} or not {"I.", "II."} - {marker, *nearby}
    has_sibling = not _get_sibling_markers(marker).isdisjoint(nearby)
    if (
        previous is None
        or previous.ends_paragraph
        or previous.content.endswith(":")
        or ends_sentence(previous.content)
    ):
        return has_sibling or not content.startswith(CLUB_PREFIXES)
    if previous.is_item:
        return has_sibling or not is_unfinished(previous.content)
    # The previous line may be wrapped prose, in which a dash or a number starts this line.
    if previous.width < SHORT_LINE_RATIO * len(prefix.string) or prefix.start("marker") > 1:
        return has_sibling or not is_unfinished(previous.content)
    if marker in "-–—":
        is_adjacent = index + 1 < len(prefixes) and prefixes[index + 1]["marker"] == marker
        return is_adjacent or (content[:1].isupper() and (has_sibling or has_verb(content)))
    return has_sibling or marker in "*+"


def _get_sibling_markers(marker: str) -> set[str]:
    """The markers of the items before and after the one that has `marker`."""
    ordinal = ORDINAL.search(marker)
    if ordinal is None:
        return {marker}
    value = ordinal[0]
    values = []
    for step in (-1, 1):
        if value.isdigit():
            values.append(str(int(value) + step))
        elif len(value) == 1:
            values.append(chr(ord(value) + step))
        if value in ROMAN_NUMERALS:
            values.append(
                ROMAN_NUMERALS[(ROMAN_NUMERALS.index(value) + step) % len(ROMAN_NUMERALS)]
            )
    return {marker[: ordinal.start()] + other + marker[ordinal.end() :] for other in values}


def _mark_table_rows(lines: list[Line], separator: re.Pattern[str]) -> None:
    """Mark the cells of adjacent lines that contain `separator`."""
    # Runs of spaces also occur in justified prose, so they must end in the same column.
    columns = [
        {
            line.indent + match.end() if match[0][0] == " " else 0
            for match in separator.finditer(line.content)
        }
        for line in lines
    ]
    padded = [set(), *columns, set()]
    for line, before, own, after in zip(lines, padded, columns, padded[2:], strict=False):
        if own and (own & (before | after) or line.content[0] in "|│"):
            line.text = separator.sub(lambda match: BOUNDARY * len(match[0]), line.text)
            line.starts_paragraph = line.ends_paragraph = True


def ends_sentence(content: str) -> bool:
    content = content.rstrip(CLOSERS)
    last_word = content[:-1].rpartition(" ")[2]
    return content.endswith(TERMINATORS) and last_word not in TITLES and last_word != "No"


def is_unfinished(content: str) -> bool:
    """Whether `content` ends with a word or a punctuation mark that needs a continuation."""
    last_word = content.rsplit(maxsplit=1)[-1]
    return (
        last_word in CONNECTIVES
        or last_word.endswith((",", "-", "–", "—", "(", "/", "\xad", "'s", "’s"))
        or (last_word[-1] == "." and last_word[:-1] in TITLES)
    )
