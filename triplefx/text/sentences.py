"""Sentence boundaries, and the splitting of a long text into blocks of bounded size."""

import math
import re
from collections.abc import Iterator

from triplefx.text.lexicon import (
    CLUB_PREFIXES,
    CONTEXT_LENGTH,
    FINAL_ABBREVIATIONS,
    INTERJECTIONS,
    LETTERED_NOUNS,
    NAME_CONTINUATIONS,
    NUMBER_PREFIXES,
    OTHER_ABBREVIATIONS,
    PREPOSITIONS,
    SENTENCE_STARTERS,
    STREET_TITLES,
    TITLES,
    count_subject_words,
    has_verb,
)
from triplefx.text.markup import BOUNDARY, MARKUP

BLOCK_CHARACTERS = 16_384
BLOCK_OVERLAP = 2_048

LONE_SURROGATE = re.compile("[\ud800-\udfff]")
UNSPACED_TERMINATORS = "。！？।؟"
HARD_BREAKS = f"\f\u2029{BOUNDARY}"
EMOJI = "\u2600-\u27bf\ufe0f\U0001f000-\U0001faff"
SPACE = r"[\s\u200b\ufeff]"
ABBREVIATIONS = TITLES | FINAL_ABBREVIATIONS | OTHER_ABBREVIATIONS
ABBREVIATION_SUFFIXES = "|".join(
    sorted(word[-4:] for word in ABBREVIATIONS if re.search("[a-z]{4}$", word))
)
# What follows a terminator. The first branch accepts the most common boundaries, after a word
# that cannot be an abbreviation, so that no Python code has to examine them.
CANDIDATE_BRANCHES = rf"""
    (?: (?: (?<=[a-z]{{4}}\.|[12]\d\d\d\.|...[ )]\.)(?<!(?:{ABBREVIATION_SUFFIXES})\.)[ ](?=[A-Z])
          | (?<=\w\w\w\.)[ ](?=(?:The|It|He|She|In|They|This|His)[ ])
          | "?\n\n(?<=[."]\n\n)(?=[\w"])
        )(?P<certain>)
      | (?<=[.!?…])[.!?…]*+
        (?P<closers>(?:{MARKUP}*+["'”’»)\]{EMOJI}]|[ ][”»)\]]|[ ]\.(?!\w))*+(?:\[\w{{1,3}}\])*+)
        (?P<space>{SPACE}++|(?<=[a-z\d)]{{3}}\.)(?=[A-Z][a-z]*+,?[ ]))
      | (?<=[{UNSPACED_TERMINATORS}])[{UNSPACED_TERMINATORS}”’」』）]*+{SPACE}*+(?P<unspaced>)
      | (?<=\s){SPACE}*+(?P<line_break>)
    )"""
# `re` scans for a literal six times as fast as for a character class, and most texts have no
# terminator but the period.
RARE_ASCII_TERMINATORS = tuple("\n!?\r\f")
RARE_TERMINATORS = (*RARE_ASCII_TERMINATORS, *f"…\u2029{BOUNDARY}{UNSPACED_TERMINATORS}")
PERIOD_CANDIDATE = re.compile(rf"\.{CANDIDATE_BRANCHES}", re.VERBOSE)
ANY_CANDIDATE = re.compile(f"[.{''.join(RARE_TERMINATORS)}]{CANDIDATE_BRANCHES}", re.VERBOSE)
PARAGRAPH_BREAK = re.compile(rf"[{HARD_BREAKS}]|(?:\r\n?+|\n)\s*?[\r\n]")
DETACHED_QUOTE = re.compile(r'" [^\s.!?…]')
NEXT_WORD = re.compile(r"([^\w,;:]{0,16}+)(\w{0,32})(.?)")
WORD_SEPARATOR = re.compile(r"(?!(?<=\w)['’]s$)[^\w.]")
# An initial, a dotted acronym, or a capitalised word without vowels.
UNLISTED_ABBREVIATION = re.compile(
    r"[^\W\d_]|(?:[^\W\d_]{1,2}\.)+[^\W\d_]{1,2}|[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{1,3}"
)
TERMINATOR = re.compile("[.!?]")


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which native libraries reject. Offsets are unchanged."""
    return text if text.isascii() else LONE_SURROGATE.sub("\ufffd", text)


def find_sentence_starts(text: str) -> list[int]:
    """Return the offset of each sentence after the first. A single line break is a space."""
    pattern = PERIOD_CANDIDATE
    for terminator in RARE_ASCII_TERMINATORS if text.isascii() else RARE_TERMINATORS:
        if terminator in text:
            pattern = ANY_CANDIDATE
            break
    starts = []
    sentence_start = len(text) - len(text.lstrip())
    for match in pattern.finditer(text, sentence_start):
        end = match.end()
        branch = match.lastgroup
        if branch != "certain":
            if end == len(text):
                break
            if branch != "unspaced" and not PARAGRAPH_BREAK.search(match[0]):
                if branch == "line_break" or not _is_sentence_end(text, sentence_start, match):
                    continue
                # In tokenised text, a closing quotation mark is detached from its sentence.
                if DETACHED_QUOTE.match(text, end) and text.count('"', sentence_start, end) % 2:
                    end += 2
        starts.append(end)
        sentence_start = end
    return starts


def _is_sentence_end(text: str, sentence_start: int, match: re.Match[str]) -> bool:
    """Whether the terminator that `match` starts with ends the sentence."""
    index, end = match.span()
    following = NEXT_WORD.match(text, end)
    assert following is not None
    openers, next_word, next_character = following.groups()
    if not next_word:
        return next_character not in ",;:"
    is_starter = next_word in SENTENCE_STARTERS and (len(next_word), next_character) != (1, ".")
    context = text[max(sentence_start, index - CONTEXT_LENGTH) : index]
    word = context.rpartition(" ")[2]
    if not word.isalnum():
        word = WORD_SEPARATOR.split(word)[-1]

    if text[index] != ".":
        if next_word.islower() or openers.startswith(("(", "-", "–", "—")):
            return False
        if is_starter or match["closers"] or not word[:1].isupper():
            return True
        # "!" and "?" also occur inside names.
        if next_word in NAME_CONTINUATIONS:
            return False
        if text[index] != "!" or word in INTERJECTIONS:
            return True
        if has_verb(context):
            return has_verb(TERMINATOR.split(text[end : end + CONTEXT_LENGTH], maxsplit=1)[0])
        return word != context and count_subject_words(text, end) > 1

    if not match["space"] and not (is_starter or word.islower() or word.isdigit()):
        return False
    if next_word[0].isdigit() and word.lower() in NUMBER_PREFIXES:
        return False
    if word in ABBREVIATIONS or UNLISTED_ABBREVIATION.fullmatch(word):
        if next_word.islower() or next_word[0].isdigit() or "(" in openers:
            return False
        if is_starter:
            return word not in TITLES or _ends_street_name(word, context)
        if word in FINAL_ABBREVIATIONS and has_verb(context):
            return next_word not in NAME_CONTINUATIONS
        return count_subject_words(text, end) >= _get_min_subject_words(word, context)
    if word.isdigit() and len(word) <= 2 and (word == context or next_word in CLUB_PREFIXES):
        return False  # an ordinal
    if next_word.islower():  # uncased text
        return match[0].rstrip() == "." and not openers and word.capitalize() not in ABBREVIATIONS
    return True


def _ends_street_name(abbreviation: str, context: str) -> bool:
    words = context.split()
    return abbreviation in STREET_TITLES and len(words) > 2 and not words[-2][0].islower()


def _get_min_subject_words(abbreviation: str, context: str) -> float:
    """The length from which a name and its verb after `abbreviation` are a new sentence.

    `context` is the sentence so far. The result is infinite where the name completes the
    abbreviation, as after a title or an initial.
    """
    words = context.split()
    if len(words) < 3:
        return math.inf
    if abbreviation in FINAL_ABBREVIATIONS:
        return 2
    if not has_verb(context):
        return math.inf
    if abbreviation in TITLES:
        return 2 if _ends_street_name(abbreviation, context) else math.inf
    if len(abbreviation) == 1:
        return 1 if words[-2] in LETTERED_NOUNS else math.inf
    if abbreviation.isupper():  # "in the U.S." and "in Washington, D.C.", but not "by J.K."
        if words[-3] in PREPOSITIONS and words[-2] == "the":
            return 1
        return 2 if words[-2][0].isupper() else math.inf
    return 1


def split_blocks(text: str, overlap_sentences: bool) -> Iterator[tuple[int, int]]:
    """Yield character ranges that cover `text`, cut between sentences where there are any."""
    start = 0
    while len(text) - start > BLOCK_CHARACTERS:
        block = text[start : start + BLOCK_CHARACTERS]
        # The last boundary was judged without seeing all that follows it.
        cuts = find_sentence_starts(block)[:-1]
        if cuts and cuts[-1] > 2 * BLOCK_OVERLAP:
            end = resume = cuts[-1]
            if overlap_sentences:
                resume = next(cut for cut in cuts if cut >= end - BLOCK_OVERLAP // 4)
        else:
            end = _find_last_space(block, BLOCK_CHARACTERS)
            resume = _find_last_space(block, end - BLOCK_OVERLAP)
        yield start, start + end
        start += resume
    yield start, len(text)


def _find_last_space(block: str, end: int) -> int:
    space = block.rfind(" ", end - BLOCK_OVERLAP, end)
    return space if space > 0 else end
