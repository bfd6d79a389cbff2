"""Character classes, and the word boundaries that follow from them."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

# LOWER, UPPER and DIGIT make up words. UNSEEN characters have no width.
SPACE, UNSEEN, MARK, OTHER, LOWER, UPPER, DIGIT = range(7)

# These scripts put no space between a name and its neighbours, so a word may end anywhere.
UNSPACED_SCRIPTS = (
    "CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH", "HANGUL",
    "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN",
)  # fmt: skip


@lru_cache(maxsize=1 << 16)
def character_class(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return SPACE
    if category in ("Cc", "Cf"):
        return UNSEEN
    if category[0] == "M":
        return MARK
    if category == "Nd":
        return DIGIT
    if category[0] != "L" or unicodedata.name(character, "").startswith(UNSPACED_SCRIPTS):
        return OTHER
    return UPPER if category in ("Lu", "Lt") else LOWER


ASCII_CLASSES = np.array([character_class(chr(point)) for point in range(128)], np.uint8)


def encode_code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def join_texts(texts: Sequence[str]) -> tuple[str, np.ndarray]:
    """The texts with a line feed after each, and the (texts + 1,) offsets at which they start."""
    return "\n".join([*texts, ""]), np.cumsum([0, *(len(text) + 1 for text in texts)])


def classify_characters(text: str) -> np.ndarray:
    return classify_code_points(encode_code_points(text))


def classify_code_points(points: np.ndarray) -> np.ndarray:
    classes: np.ndarray = ASCII_CLASSES.take(points, mode="clip")
    wide = np.flatnonzero(points > 127)
    if len(wide):
        distinct, inverse = np.unique(points[wide], return_inverse=True)
        classes[wide] = np.array([character_class(chr(p)) for p in distinct.tolist()])[inverse]
    return classes


def find_word_boundaries(classes: np.ndarray) -> np.ndarray:
    """For each of the n + 1 gaps around n characters, whether an entity may start or end there."""
    # An accent or a soft hyphen belongs to the word of the character before it.
    attached = (classes == MARK) | (classes == UNSEEN)
    in_word = classes >= LOWER
    before = after = in_word
    indices = np.flatnonzero(attached)
    if len(indices):
        # Each run of attached characters takes the values of its two neighbours.
        runs = indices - np.arange(len(indices))
        firsts = indices[runs.searchsorted(runs)]
        lasts = indices[runs.searchsorted(runs, "right") - 1]
        before, after = in_word.copy(), in_word.copy()
        before[indices] = in_word.take(firsts - 1, mode="clip")
        after[indices] = in_word.take(lasts + 1, mode="clip")
    boundaries = np.ones(len(classes) + 1, np.bool_)
    boundaries[1:-1] = ~(before[:-1] & after[1:]) & (classes[1:] != MARK)
    return boundaries
