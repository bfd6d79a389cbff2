"""Tokenising through a bounded cache of words, with exactly the library's ids and offsets.

A text is cut before each space that has a visible character on both sides, so a word is a key
with its leading space. Numba looks the words up, and only the misses go to `tokenizers`.

BERT's tokenizer drops spaces and isolates punctuation. For it, a key has neither, which nearly
halves the misses.
"""

import os
import string
import threading
from collections.abc import Iterable, Sequence
from itertools import chain, compress, pairwise
from typing import Any

import msgspec
import numpy as np
from tokenizers import Encoding, Tokenizer

from triplefx.jit import kernel
from triplefx.text.characters import OTHER

FORMAT_CHARACTERS, IRREGULAR_WHITESPACE = r"\p{Cf}", r"\s{2,}|[^\S ]"
# None of these can carry an effect across a single space between visible characters.
LOCAL_PATTERNS = (FORMAT_CHARACTERS, IRREGULAR_WHITESPACE, " {2,}")
QUOTE_PATTERNS = ("``", "''")  # of some SentencePiece models. They span punctuation
LOCAL_NORMALIZERS = (
    "BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Precompiled", "Strip",
    "StripAccents",
)  # fmt: skip
SPACE_SPLITTERS = ("BertPreTokenizer", "ByteLevel", "Metaspace", "Whitespace", "WhitespaceSplit")

WHOLE_TEXT, SPACES, PUNCTUATION = range(3)
IS_ASCII_PUNCTUATION = np.array([chr(point) in string.punctuation for point in range(128)])

CAPACITY = 1 << 23  # int32 values: 32 MB, or about 400,000 words
# An entry of the arena: these fields, then the word's code points. Its tokens are stored
# elsewhere in the arena, each as id, start and end within the word.
KEY_LENGTH, TOKENS_INDEX, TOKEN_COUNT, ENTRY_HEADER = range(4)
MIN_ENTRY_SIZE = 10  # so that the arena is full before the table is
WORDS_PER_CALL = 64
# Where a missed word stands. One that ends in whitespace would merge with a word after it.
INNER, ENDS_IN_WHITESPACE, STARTS_TEXT = range(3)
CONTEXT = "a"  # encoded before a word that does not start its text
SPACE_POINT, REPLACEMENT_POINT, METASPACE_POINT = 0x20, 0xFFFD, 0x2581

Encoded = tuple[np.ndarray, np.ndarray, np.ndarray]


class _Definition(msgspec.Struct):
    class Model(msgspec.Struct):
        dropout: float | None = None

    added_tokens: list[dict[str, Any]]
    normalizer: dict[str, Any] | None
    pre_tokenizer: dict[str, Any] | None
    model: Model


def find_granularity(definition: str) -> int:
    """The smallest parts of a text that a tokenizer treats independently of each other."""
    parsed = msgspec.json.decode(definition, type=_Definition)
    splitters = _flatten_steps(parsed.pre_tokenizer, "pretokenizers")
    steps = _flatten_steps(parsed.normalizer, "normalizers")
    patterns = {p for step in steps if step["type"] == "Replace" for p in step["pattern"].values()}
    splits_at_spaces = (
        bool(splitters)
        and all(
            step["type"] in SPACE_SPLITTERS
            and step.get("use_regex", True)
            and step.get("split", True)
            for step in splitters
        )
        and all(step["type"] in (*LOCAL_NORMALIZERS, "Replace") for step in steps)
        and patterns <= {*LOCAL_PATTERNS, *QUOTE_PATTERNS}
        and all(token["special"] for token in parsed.added_tokens)
        and not parsed.model.dropout
    )
    if not splits_at_spaces:
        return WHOLE_TEXT
    is_bert = [step["type"] for step in splitters] == ["BertPreTokenizer"]
    return PUNCTUATION if is_bert and patterns.isdisjoint(QUOTE_PATTERNS) else SPACES


def _flatten_steps(step: dict[str, Any] | None, key: str) -> list[dict[str, Any]]:
    if step is None or step["type"] != "Sequence":
        return [step] if step else []
    return [leaf for child in step[key] for leaf in _flatten_steps(child, key)]


class WordCache:
    """An open-addressing hash table. When it is full, it starts again empty."""

    def __init__(self, tokenizer: Tokenizer, definition: str, capacity: int = CAPACITY) -> None:
        self.tokenizer, self.granularity = tokenizer, find_granularity(definition)
        self.separator = " " * (self.granularity == PUNCTUATION)  # what a key lacks before it
        is_bert = self.granularity == PUNCTUATION
        self.normalize_plain: Any = _find_plain_normalizer(tokenizer) if is_bert else None
        self.slots = np.zeros(1 << (capacity // MIN_ENTRY_SIZE).bit_length(), np.int32)
        self.arena = np.empty(capacity, np.int32)
        self.used = 1  # index 0 stands for an empty slot
        self.lock, self.process_id, self.is_consistent = threading.Lock(), os.getpid(), True

    def encode(
        self, joined: str, points: np.ndarray, classes: np.ndarray, origins: np.ndarray
    ) -> Encoded:
        """Ids (tokens,), offsets (tokens, 2) and bounds (texts + 1,) of `join_texts`' result."""
        if self.process_id != os.getpid():  # another thread may have been using it at the fork
            self.lock, self.process_id = threading.Lock(), os.getpid()
        if self.granularity != WHOLE_TEXT:
            with self.lock:
                if not self.is_consistent:
                    self.slots[:], self.used = 0, 1
                # It stays false if the arena fills up, or if an interrupt leaves entries unfilled.
                self.is_consistent = False
                if encoded := self._encode_cached(joined, points, classes, origins):
                    self.is_consistent = True
                    return encoded
        limits = zip(origins[:-1].tolist(), origins[1:].tolist(), strict=True)
        return _to_arrays([self._encode_text(joined[start : end - 1]) for start, end in limits])

    def _encode_text(self, text: str) -> Encoding:
        return self.tokenizer.encode(text, add_special_tokens=False)

    def _encode_cached(
        self, joined: str, points: np.ndarray, classes: np.ndarray, origins: np.ndarray
    ) -> Encoded | None:
        words, misses, self.used = _look_up_words(
            points,
            classes,
            origins,
            self.granularity == PUNCTUATION,
            self.slots,
            self.arena,
            self.used,
        )
        if self.used < 0 or (len(misses) and not self._fill_entries(joined, misses)):
            return None
        return _gather_tokens(words, origins, self.arena)

    def _fill_entries(self, joined: str, misses: np.ndarray) -> bool:
        """Encode the missed words, and store their tokens. False if the arena is full."""
        misses = misses[np.argsort(misses[:, 3], kind="stable")]
        words = [joined[start:end] for start, end in misses[:, 1:3].tolist()]
        if self.normalize_plain:
            is_plain = np.array([word.isascii() and word.isalnum() for word in words])
            if not self._fill_plain(misses[is_plain], compress(words, is_plain)):
                return False
            misses, words = misses[~is_plain], list(compress(words, ~is_plain))
        # Words from the middle of a text are concatenated, which saves a library call for each.
        inner_count = int(np.searchsorted(misses[:, 3], 1))
        firsts = [*range(0, inner_count, WORDS_PER_CALL), *range(inner_count, len(words) + 1)]
        groups = (
            self.separator.join(
                [CONTEXT * int(misses[first, 3] != STARTS_TEXT), *words[first:stop]]
            )
            for first, stop in pairwise(firsts)
        )
        encoded = _to_arrays(list(map(self._encode_text, groups)))
        return self._store(misses, np.array(firsts), len(self.separator), encoded)

    def _fill_plain(self, misses: np.ndarray, words: Iterable[str]) -> bool:
        """ASCII letters and digits go straight to the library's model, in half the time."""
        pieces = list(map(self.tokenizer.model.tokenize, map(self.normalize_plain, words)))
        tokens = list(chain.from_iterable(pieces))
        ids = np.array([token.id for token in tokens], np.int32)
        offsets = np.fromiter(chain.from_iterable([token.offsets for token in tokens]), np.int32)
        encoded = ids, offsets.reshape(-1, 2), np.cumsum([0, *map(len, pieces)])
        misses[:, 3] = STARTS_TEXT  # each is a group of its own, without context
        return self._store(misses, np.arange(len(misses) + 1), 0, encoded)

    def _store(
        self, misses: np.ndarray, firsts: np.ndarray, separator_length: int, encoded: Encoded
    ) -> bool:
        if self.used + 3 * len(encoded[0]) > len(self.arena):
            return False
        self.used = _store_tokens(misses, firsts, separator_length, *encoded, self.arena, self.used)
        return True


def _find_plain_normalizer(tokenizer: Tokenizer) -> Any:
    """The `str` function that equals the normaliser on ASCII letters and digits, or None."""
    alphabet, normalizer = string.ascii_letters + string.digits, tokenizer.normalizer
    expected = normalizer.normalize_str(alphabet) if normalizer else alphabet
    return next((function for function in (str, str.lower) if function(alphabet) == expected), None)


def _to_arrays(encodings: Sequence[Encoding]) -> Encoded:
    bounds = np.cumsum([0, *map(len, encodings)])
    count = int(bounds[-1])
    ids = np.fromiter(chain.from_iterable(e.ids for e in encodings), np.int32, count)
    pairs = chain.from_iterable(e.offsets for e in encodings)
    offsets = np.fromiter(chain.from_iterable(pairs), np.int32, 2 * count).reshape(-1, 2)
    return ids, offsets, bounds


@kernel
def _is_visible(point: int, character_class: int) -> bool:
    """SentencePiece reads both exceptions as spaces."""
    return character_class >= OTHER and point != REPLACEMENT_POINT and point != METASPACE_POINT


@kernel
def _look_up_words(
    points: np.ndarray,
    classes: np.ndarray,
    origins: np.ndarray,
    splits_punctuation: bool,
    slots: np.ndarray,
    arena: np.ndarray,
    used: int,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Find each word's entry, and create those that are missing, as yet without tokens.

    Returns words (words, 2): entry, start; misses (misses, 4): entry, start, end, position; and
    the new `used`, which is -1 if the arena is full.
    """
    words = np.empty((len(points), 2), np.int32)
    misses = np.empty((len(words), 4), np.int32)
    word_count = miss_count = 0
    for text in range(len(origins) - 1):
        start, text_end = origins[text], origins[text + 1] - 1
        while start < text_end:
            if splits_punctuation and points[start] == SPACE_POINT:
                start += 1
                continue
            end, hashed = start + 1, np.uint64(points[start])
            while end < text_end:
                before, point = points[end - 1], points[end]
                if point == SPACE_POINT:
                    if splits_punctuation or (
                        _is_visible(before, classes[end - 1])
                        and _is_visible(points[end + 1], classes[end + 1])
                    ):
                        break
                elif splits_punctuation and (
                    IS_ASCII_PUNCTUATION[min(point, 127)]
                    # A combining mark after it, even past a format character, may compose with it.
                    or (IS_ASCII_PUNCTUATION[min(before, 127)] and classes[end] >= OTHER)
                ):
                    break
                hashed = hashed * np.uint64(0x100000001B3) + np.uint64(point)
                end += 1
            is_first = start == origins[text] and not splits_punctuation
            key_length = start - end if is_first else end - start  # negative for a first word
            slot = np.int64(hashed * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33))
            while True:
                slot &= len(slots) - 1
                entry = slots[slot]
                if entry == 0:
                    break
                if arena[entry + KEY_LENGTH] == key_length:
                    index, shift = start, entry + ENTRY_HEADER - start
                    while index < end and arena[index + shift] == points[index]:
                        index += 1
                    if index == end:
                        break
                slot += 1
            if entry == 0:
                entry, used = used, used + max(MIN_ENTRY_SIZE, ENTRY_HEADER + end - start)
                if used > len(arena):
                    return words[:0], misses[:0], -1
                slots[slot], arena[entry + KEY_LENGTH] = entry, key_length
                for index in range(start, end):
                    arena[entry + ENTRY_HEADER + index - start] = points[index]
                is_inner = splits_punctuation or _is_visible(points[end - 1], classes[end - 1])
                position = STARTS_TEXT if is_first else INNER if is_inner else ENDS_IN_WHITESPACE
                misses[miss_count, 0], misses[miss_count, 1] = entry, start
                misses[miss_count, 2], misses[miss_count, 3] = end, position
                miss_count += 1
            words[word_count, 0], words[word_count, 1] = entry, start
            word_count += 1
            start = end
    return words[:word_count], misses[:miss_count], used


@kernel
def _store_tokens(
    misses: np.ndarray,
    firsts: np.ndarray,
    separator_length: int,
    ids: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    arena: np.ndarray,
    used: int,
) -> int:
    """Divide each group's tokens among its words, `misses[firsts[i]:firsts[i + 1]]`."""
    for group in range(len(firsts) - 1):
        token, stop = bounds[group], bounds[group + 1]
        start = 0 if misses[firsts[group], 3] == STARTS_TEXT else len(CONTEXT)
        while token < stop and offsets[token, 0] < start:
            token += 1
        for miss in range(firsts[group], firsts[group + 1]):
            start += separator_length
            entry, end = misses[miss, 0], start + misses[miss, 2] - misses[miss, 1]
            is_last = miss + 1 == firsts[group + 1]
            arena[entry + TOKENS_INDEX], arena[entry + TOKEN_COUNT] = used, 0
            while token < stop and (is_last or offsets[token, 0] < end):
                arena[used] = ids[token]
                arena[used + 1] = offsets[token, 0] - start
                arena[used + 2] = offsets[token, 1] - start
                arena[entry + TOKEN_COUNT] += 1
                used, token = used + 3, token + 1
            start = end
    return used


@kernel
def _gather_tokens(words: np.ndarray, origins: np.ndarray, arena: np.ndarray) -> Encoded:
    count = 0
    for word in range(len(words)):
        count += arena[words[word, 0] + TOKEN_COUNT]
    ids, offsets = np.empty(count, np.int32), np.empty((count, 2), np.int32)
    bounds = np.empty(len(origins), np.int64)
    bounds[0] = word = token = 0
    for text in range(len(origins) - 1):
        while word < len(words) and words[word, 1] < origins[text + 1]:
            entry, start = words[word, 0], words[word, 1] - origins[text]
            index = arena[entry + TOKENS_INDEX]
            for _ in range(arena[entry + TOKEN_COUNT]):
                ids[token] = arena[index]
                offsets[token, 0] = start + arena[index + 1]
                offsets[token, 1] = start + arena[index + 2]
                index, token = index + 3, token + 1
            word += 1
        bounds[text + 1] = token
    return ids, offsets, bounds
