"""The inputs of the document model's mention layers: windows of mentions, and their layouts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from triplefx.jit import kernel

MAX_WINDOW_MENTIONS = 64
# A later window of a text starts with context: the text's first mentions, and the latest ones.
LEADING_MENTIONS, CONTEXT_MENTIONS = 3, 16
COMPARED_TOKENS = 8  # the last tokens of a mention, for partial matches

MENTION_KEY = np.dtype(
    [
        ("text", np.int32),
        ("window", np.int32),  # the sentence, identified by its first token
        ("first_token", np.int32),
        ("is_reference", np.int32),  # a pronoun, or a phrase such as "the company"
        ("hash", np.uint64),  # of all its token ids
        ("token_filter", np.uint64),  # a Bloom filter of `tokens`
        ("tokens", np.int32, (COMPARED_TOKENS,)),  # padded with -1
    ]
)

# A pair's layout is 1 + DISTANCE_COUNT * match + distance. 0 masks the pair.
UNRELATED, EQUAL, CONTAINED, CONTAINING, OVERLAPPING = range(5)
MAX_RANK_DISTANCE = 3  # in mentions, within a sentence
SENTENCE_BUCKETS = np.array([0, 0, 1, 2, 2, 3])  # indexed by the distance in sentences
SENTENCE_BUCKET_COUNT = 4
SAME_SENTENCE_COUNT = 2 * MAX_RANK_DISTANCE + 1
DISTANCE_COUNT = SAME_SENTENCE_COUNT + 2 * SENTENCE_BUCKET_COUNT
LAYOUT_COUNT = 1 + 5 * DISTANCE_COUNT
# A mention's position combines its sentence's number, its rank there, and `is_reference`.
SENTENCE_POSITIONS, RANK_POSITIONS = 6, 3
POSITION_COUNT = 2 * SENTENCE_POSITIONS * RANK_POSITIONS

# A fused stage's outputs can have only its inputs' axes. So it returns a (batch, tokens, slot
# width) array, where a row's best spans each fill this many consecutive slots.
VECTOR_SLOTS = 2


def get_slot_width(mention_width: int) -> int:
    """A span has its logit of being a reference, and then its mention vector."""
    return -(-(1 + mention_width) // VECTOR_SLOTS)


@dataclass(frozen=True)
class MentionWindows:
    """Windows that cover some mentions, each within one text."""

    keys: np.ndarray  # MENTION_KEY, in reading order
    numbers: np.ndarray  # (mentions, 2): its sentence among those with mentions; its rank there
    members: np.ndarray  # the mentions of all windows, end to end
    bounds: np.ndarray  # (windows + 1,), in `members`
    context_counts: np.ndarray  # how many of a window's members an earlier window has covered

    @classmethod
    def plan(cls, keys: np.ndarray) -> "MentionWindows":
        return cls(keys, _number_sentences(keys), *_plan_windows(keys))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.bounds)

    def build_inputs(
        self, slots: np.ndarray, length: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mentions and positions, (rows, length), and the layouts, (rows, length, length).

        `slots` is (windows, 3): a window's index, its row and its first column. Padding is 0.
        """
        shape = int(slots[-1, 1]) + 1, length
        indices, positions = np.zeros((2, *shape), np.int32)
        layouts = np.zeros((*shape, length), np.int32)
        _fill_inputs(
            self.keys, self.numbers, self.members, self.bounds, slots, indices, positions, layouts
        )
        return indices, positions, layouts


@kernel
def describe_mentions(
    spans: np.ndarray, ids: np.ndarray, texts: np.ndarray, first_tokens: np.ndarray
) -> np.ndarray:
    """MENTION_KEY for `spans`: row, first and last column. `is_reference` is left 0."""
    keys = np.zeros(len(spans), MENTION_KEY)
    for index in range(len(spans)):
        key, row, first, last = keys[index], spans[index, 0], spans[index, 1], spans[index, 2]
        key["text"], key["window"] = texts[row], first_tokens[row]
        key["first_token"] = first_tokens[row] + first - 1
        hashed = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for column in range(first, last + 1):
            hashed = (hashed ^ np.uint64(ids[row, column])) * np.uint64(0x100000001B3)
        key["hash"] = hashed
        for slot in range(COMPARED_TOKENS):
            token = ids[row, last - slot] if last - slot >= first else -1
            key["tokens"][slot] = token
            if token >= 0:
                key["token_filter"] |= np.uint64(1) << np.uint64(token % 61)
    return keys


@kernel
def _plan_windows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    capacity = 2 * len(keys)
    members, bounds = np.empty(capacity, np.int64), np.zeros(len(keys) + 1, np.int64)
    context_counts, context = np.zeros(len(keys), np.int64), np.empty(CONTEXT_MENTIONS, np.int64)
    total = window_count = index = text_start = 0
    while index < len(keys):
        if keys[index]["text"] != keys[text_start]["text"]:
            text_start = index
        count = 0
        if index > text_start:
            for count in range(1, LEADING_MENTIONS + 1):
                context[count - 1] = text_start + count - 1
            oldest = max(text_start + LEADING_MENTIONS, index - MAX_WINDOW_MENTIONS)
            for earlier in range(index - 1, oldest - 1, -1):
                is_new = count < CONTEXT_MENTIONS and not keys[earlier]["is_reference"]
                for slot in range(LEADING_MENTIONS, count):
                    is_new &= keys[context[slot]]["hash"] != keys[earlier]["hash"]
                if is_new:
                    context[count] = earlier
                    count += 1
        for slot in range(count):  # the latest ones were collected backwards
            source = slot if slot < LEADING_MENTIONS else count - 1 + LEADING_MENTIONS - slot
            members[total + slot] = context[source]
        context_counts[window_count] = count
        while (
            count < MAX_WINDOW_MENTIONS
            and index < len(keys)
            and keys[index]["text"] == keys[text_start]["text"]
        ):
            members[total + count] = index
            count, index = count + 1, index + 1
        total, window_count = total + count, window_count + 1
        bounds[window_count] = total
    return members[:total], bounds[: window_count + 1], context_counts[:window_count]


@kernel
def _number_sentences(keys: np.ndarray) -> np.ndarray:
    numbers = np.zeros((len(keys), 2), np.int32)
    for index in range(1, len(keys)):
        if keys[index]["text"] == keys[index - 1]["text"]:
            is_same = keys[index]["window"] == keys[index - 1]["window"]
            numbers[index, 0] = numbers[index - 1, 0] + (0 if is_same else 1)
            numbers[index, 1] = numbers[index - 1, 1] + 1 if is_same else 0
    return numbers


@kernel
def _match_tokens(keys: np.ndarray, index: int, other: int) -> int:
    if keys[index]["hash"] == keys[other]["hash"]:
        return EQUAL
    count = other_count = shared_count = 0
    for slot in range(COMPARED_TOKENS):
        token, is_shared = keys[index]["tokens"][slot], False
        for other_slot in range(COMPARED_TOKENS):
            is_shared |= token == keys[other]["tokens"][other_slot]
        count += token >= 0
        other_count += keys[other]["tokens"][slot] >= 0
        shared_count += is_shared and token >= 0
    if shared_count == 0:
        return UNRELATED
    if shared_count == count:
        return CONTAINED
    return CONTAINING if shared_count >= other_count else OVERLAPPING


@kernel
def _fill_inputs(
    keys: np.ndarray,
    numbers: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    indices: np.ndarray,
    positions: np.ndarray,
    layouts: np.ndarray,
) -> None:
    for slot in range(len(slots)):
        start, row, offset = bounds[slots[slot, 0]], slots[slot, 1], slots[slot, 2]
        count = bounds[slots[slot, 0] + 1] - start
        for column in range(count):
            index = indices[row, offset + column] = members[start + column]
            sentence, rank = numbers[index, 0], numbers[index, 1]
            position = min(sentence, SENTENCE_POSITIONS - 1) * RANK_POSITIONS
            position += min(rank, RANK_POSITIONS - 1)
            positions[row, offset + column] = 2 * position + keys[index]["is_reference"]
            for other_column in range(count):
                other = members[start + other_column]
                gap = numbers[other, 0] - sentence
                if gap:
                    distance = SENTENCE_BUCKETS[min(abs(gap), len(SENTENCE_BUCKETS) - 1)]
                    distance += SAME_SENTENCE_COUNT + (SENTENCE_BUCKET_COUNT if gap < 0 else 0)
                else:
                    gap = max(-MAX_RANK_DISTANCE, min(numbers[other, 1] - rank, MAX_RANK_DISTANCE))
                    distance = gap + MAX_RANK_DISTANCE
                match = UNRELATED
                if keys[index]["token_filter"] & keys[other]["token_filter"]:
                    match = _match_tokens(keys, index, other)
                layout = 1 + DISTANCE_COUNT * match + distance
                layouts[row, offset + column, offset + other_column] = layout
