"""Tokenising, with offsets into the original string and a feature for each token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from tokenizers import Regex, Tokenizer, normalizers

from triplefx.jit import kernel
from triplefx.text.characters import (
    DIGIT,
    LOWER,
    MARK,
    UNSEEN,
    UPPER,
    classify_code_points,
    encode_code_points,
    find_word_boundaries,
    join_texts,
)
from triplefx.text.word_cache import FORMAT_CHARACTERS, IRREGULAR_WHITESPACE, WordCache

# A token's feature gives an uncased encoder the letter case, and tells the decoder where words are.
# It is 4 * case + the two flags; 0 is padding.
STARTS_WORD, ENDS_WORD = 1, 2
SPECIAL, UNCASED, LOWERCASE, CAPITALISED, CAPITALS, NUMBER = range(4, 28, 4)
FEATURE_COUNT = 28
PROMPT = 1  # not a token of the text: its id is the number of a relation

# Emoji, and halves of them, are read as spaces. As unknown tokens they would be taken into the
# names beside them, or make a word that they touch unknown too. The gap is for ♭, ♮ and ♯.
IGNORED_CHARACTERS = re.compile(
    "[\u2600-\u266c\u2670-\u27bf\u2b50\u2b55\ufe0f\ud800-\udfff\U0001f000-\U0001faff]"
)


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts, end to end, without special tokens."""

    ids: np.ndarray  # (tokens,)
    features: np.ndarray  # (tokens,)
    offsets: np.ndarray  # (tokens, 2): start and end in the token's own text
    bounds: np.ndarray  # (texts + 1,): text i has tokens bounds[i]:bounds[i + 1]
    code_points: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))  # joined texts
    origins: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # each text's start


class TextTokenizer:
    def __init__(self, definition: str) -> None:
        self.definition = definition
        self.backend = Tokenizer.from_str(definition)
        self.backend.encode_special_tokens = True  # "[SEP]" in a user's text is text
        self.start_id, self.end_id = self.backend.encode("").ids
        self.cache = WordCache(self.backend, definition)

    @classmethod
    def from_pretrained(cls, pretrained: Tokenizer) -> "TextTokenizer":
        """Make an encoder's tokenizer keep all text, and ignore how it was spaced or composed."""
        pretrained.no_truncation()
        pretrained.no_padding()
        steps = [
            normalizers.NFC(),
            normalizers.Replace(Regex(FORMAT_CHARACTERS), ""),
            normalizers.Replace(Regex(IRREGULAR_WHITESPACE), " "),
        ]
        own = pretrained.normalizer
        if isinstance(own, normalizers.BertNormalizer) and own.clean_text:
            # It cleans up by itself, and an uncased one strips accents in either form.
            steps = [] if own.lowercase and own.strip_accents is not False else steps[:1]
        if steps:
            pretrained.normalizer = normalizers.Sequence(steps + ([own] if own else []))
        return cls(pretrained.to_str())

    def __reduce__(self) -> tuple[type["TextTokenizer"], tuple[str]]:
        return TextTokenizer, (self.definition,)

    def __call__(self, texts: Sequence[str]) -> Tokens:
        texts = [text if text.isascii() else IGNORED_CHARACTERS.sub(" ", text) for text in texts]
        joined, origins = join_texts(texts)
        points = encode_code_points(joined)
        classes = classify_code_points(points)
        ids, offsets, bounds = self.cache.encode(joined, points, classes, origins)
        features = np.empty(len(ids), np.int32)
        _compute_features(
            classes, find_word_boundaries(classes), origins, bounds, offsets, features
        )
        return Tokens(ids, features, offsets, bounds, points, origins)


@kernel
def _compute_features(
    classes: np.ndarray,
    boundaries: np.ndarray,
    origins: np.ndarray,
    bounds: np.ndarray,
    offsets: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill `features`, and fit `offsets` to what a reader sees: no spaces, but every accent."""
    for text in range(len(bounds) - 1):
        origin = origins[text]
        for token in range(bounds[text], bounds[text + 1]):
            start, end = origin + offsets[token, 0], origin + offsets[token, 1]
            while start < end and classes[start] <= UNSEEN:
                start += 1
            while start < end and classes[end - 1] <= UNSEEN:
                end -= 1
            feature = UNCASED
            if start < end:
                if classes[start] == UPPER:
                    capitals = start + 1 < end and classes[start + 1] == UPPER
                    feature = CAPITALS if capitals else CAPITALISED
                elif classes[start] == LOWER:
                    feature = LOWERCASE
                elif classes[start] == DIGIT:
                    feature = NUMBER
                while classes[end] == MARK:
                    end += 1
                feature += STARTS_WORD * boundaries[start] + ENDS_WORD * boundaries[end]
            features[token] = feature
            offsets[token, 0], offsets[token, 1] = start - origin, end - origin
