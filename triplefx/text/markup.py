"""The markers of normalised text, and the markup that is recognised outside Markdown files."""

import html
import re

# The markers are practically absent from input: NFC maps the first two, which are whitespace, to
# other spaces, and the third is a deprecated format character.
BOUNDARY = "\u2001"  # ends a sentence unconditionally
MARKUP = "\u2000"  # replaces inline markup, which a span must not contain
ZERO_WIDTH = "\u206f"  # tokenizers delete it, so it pads a word without splitting it

INLINE_TAGS = "a|abbr|b|cite|code|del|em|font|i|img|ins|mark|small|span|strong|sub|sup|u"
BLOCK_TAGS = (
    "article|blockquote|body|br|caption|center|dd|details|div|dl|dt|figcaption|figure|h[1-6]|hr"
    "|html|li|ol|p|section|summary|table|tbody|td|tfoot|th|thead|tr|ul"
)
HTML_TAG = re.compile(
    rf"</?(?:(?P<block>{BLOCK_TAGS})|{INLINE_TAGS})(?:\s+[\w-]+\s*=[^<>]*)?\s*/?>", re.IGNORECASE
)
CODE_FENCE = re.compile(r"^[ \t>]*(`{3,}|~{3,})[ \t]*([^\s`~]*)[^`\n]*$", re.MULTILINE)
LINK = re.compile(
    r"""(?<![\w\]])(?P<image>!)?\[(?P<content>(?:[^\[\]]|\[[^\[\]]*+\])*+)\]
    (?: \((?:[^()\s]|\([^()\s]*+\))++(?:[ ]"[^"\n]*+")?\)
      | (?<=[^\[]{4}\])\[[\w.-]++\]  # a reference, as opposed to citations such as [1][2]
    )""",
    re.VERBOSE,
)
# Delimiters must be paired and lie outside words, which excludes 2*3*4 and snake_case_names.
# The content has no delimiter of the same kind, so each pass matches the innermost pairs.
EMPHASIS = {
    delimiter: re.compile(
        rf"""(?:{run})(?<![^\W_]{re.escape(delimiter)})(?<![^\W_]{re.escape(delimiter)}{{2}})
        (?P<content>[^ \t\r\n{delimiter}](?:[^\n{delimiter}]|\n(?![^\S\n]*\n))*+)(?<![ \t\r\n])
        (?P=run)(?![^\W_])""",
        re.VERBOSE,
    )
    for delimiter, run in {
        "*": r"(?P<run>\*\*{0,2})",
        "_": r"(?P<run>__{0,2})",
        "`": r"(?P<run>``?)",
        "~": r"(?P<run>~~)",
    }.items()
}
TERMINAL_STYLE = re.compile(r"\x1b\[[\d;]*[mK]")
MAX_EMPHASIS_DEPTH = 3
CHARACTER_REFERENCE = re.compile(r"&#?\w{1,31};")


def blank_markup(text: str) -> str:
    """Replace unambiguous markup with markers. The length of `text` is unchanged."""
    if "\x1b" in text:
        text = TERMINAL_STYLE.sub(lambda match: MARKUP * len(match[0]), text)
    if "`" in text or "~" in text:
        text = _blank_code_blocks(text)
    if "<" in text:
        text = HTML_TAG.sub(blank_html_tag, text)
    if "]" in text and ("](" in text or "][" in text):
        text = LINK.sub(_blank_link, text)
    for delimiter, pattern in EMPHASIS.items():
        for _ in range(MAX_EMPHASIS_DEPTH if delimiter in text else 0):
            text = pattern.sub(_blank_delimiters, text)
    return text


def blank_html_tag(match: re.Match[str]) -> str:
    return (BOUNDARY if match["block"] else MARKUP) * len(match[0])


def decode_character_references(text: str) -> str:
    """Replace each reference such as `&amp;` with its character, padded to the same length."""

    def decode(match: re.Match[str]) -> str:
        character = html.unescape(match[0])
        # The padding goes inside the word, so that a span covers the whole reference.
        if text[match.start() - 1 : match.start()].isalnum():
            return character.rjust(len(match[0]), ZERO_WIDTH)
        return character.ljust(len(match[0]), ZERO_WIDTH)

    return CHARACTER_REFERENCE.sub(decode, text)


def _blank_code_blocks(text: str) -> str:
    """Blank closed fences only. Tildes need a language, because they also decorate prose."""
    parts: list[str] = []
    position = 0
    opening = None
    for fence in CODE_FENCE.finditer(text):
        if opening is None:
            if fence[1][0] == "`" or (fence[2] and "~" not in fence[0].strip().lstrip("~")):
                opening = fence
        elif fence[1].startswith(opening[1]) and not fence[2]:
            parts += text[position : opening.start()], BOUNDARY * (fence.end() - opening.start())
            position, opening = fence.end(), None
    return "".join(parts) + text[position:]


def _blank_link(match: re.Match[str]) -> str:
    if match["image"] or match["content"].startswith("!["):
        return MARKUP * len(match[0])
    return _blank_delimiters(match)


def _blank_delimiters(match: re.Match[str]) -> str:
    prefix = MARKUP * (match.start("content") - match.start())
    return (prefix + match["content"]).ljust(len(match[0]), MARKUP)
