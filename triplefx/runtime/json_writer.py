"""Writing an `Extraction` as JSON straight from its arrays, with no Python object for a triple."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from triplefx.jit import kernel
from triplefx.runtime.extraction import SCORE_SCALE, Extraction
from triplefx.spec import ModelSpec
from triplefx.text.characters import encode_code_points, join_texts

# Valid in JSON, but some readers take them for the end of a line.
LINE_BREAKS = {"\x85": "\\u0085", "\u2028": "\\u2028", "\u2029": "\\u2029"}
LITERALS = (
    '{"subject": {"text": "', '", "start": ', ', "end": ', ', "score": ', ', "page": ', ", ",
    ', "name": "',
)  # fmt: skip
# Indices of the writer's fragments: LITERALS, the ASCII characters, and then the model's names.
SUBJECT, START, END, SCORE, PAGE, SEPARATOR, NAME, ASCII = range(8)
NAMES = ASCII + 128
MAX_ESCAPE_BYTES, MAX_FIXED_BYTES = 6, 230  # for a code point; for a triple's keys and numbers

as_index: Any = np.int64  # in a kernel: a literal would make Numba compile each callee again
to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).encode


def encode_json_text(text: str) -> bytes:
    """UTF-8, in which a lone surrogate and an unusual line break become JSON escapes."""
    if not text.isascii():
        for character, escape in LINE_BREAKS.items():
            text = text.replace(character, escape)
    return text.encode("utf-8", "backslashreplace")


def write_json(
    spec: ModelSpec,
    texts: Sequence[str],
    extraction: Extraction,
    separators: Sequence[bytes],
    pages: np.ndarray | None = None,
) -> bytes:
    """`separators[0]`, the first text's triples, `separators[1]`, and so on to the last separator.

    A text's triples are written as `Triple.to_dict` has them, with commas and without brackets.
    `pages` has one for each triple, or 0 for none.
    """
    triples, (joined, origins) = extraction.triples, join_texts(texts)
    fragments, fragment_bounds = _build_fragments(tuple(spec.relations), tuple(spec.entity_types))
    joined_separators, separator_bounds = _join_bytes(separators)
    span_characters = sum(
        int((triples[f"{prefix}_end"] - triples[f"{prefix}_start"]).sum())
        for prefix in ("subject", "object", "subject_name", "object_name")
    )
    fixed_bytes = MAX_FIXED_BYTES + 3 * int(np.diff(fragment_bounds).max())
    capacity = len(joined_separators) + MAX_ESCAPE_BYTES * span_characters
    output = np.empty(capacity + fixed_bytes * len(triples), np.uint8)
    length = _write_triples(
        triples, np.zeros(len(triples), np.int64) if pages is None else pages,
        encode_code_points(joined), origins, joined_separators, separator_bounds,
        fragments, fragment_bounds, NAMES + len(spec.relations), output,
    )  # fmt: skip
    return output[:length].tobytes()


@cache
def _build_fragments(
    relations: tuple[str, ...], types: tuple[str, ...]
) -> tuple[np.ndarray, np.ndarray]:
    fragments = [
        *LITERALS,
        *(to_json(chr(point))[1:-1] for point in range(128)),
        *(f', "relation": {to_json(name)}, "object": {{"text": "' for name in relations),
        *([f', "type": {to_json(name)}' for name in types] or [""]),
    ]
    return _join_bytes(list(map(encode_json_text, fragments)))


def _join_bytes(parts: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    return np.frombuffer(b"".join(parts), np.uint8), np.cumsum([0, *map(len, parts)])


@kernel
def _copy(output: np.ndarray, at: int, source: np.ndarray, bounds: np.ndarray, index: int) -> int:
    start, length = bounds[index], bounds[index + 1] - bounds[index]
    for offset in range(length):  # unsigned indices let it vectorise
        output[np.uint64(at + offset)] = source[np.uint64(start + offset)]
    return int(at + length)


@kernel
def _write_integer(output: np.ndarray, at: int, value: int) -> int:
    digit_count, remainder = 1, value // 10
    while remainder:
        digit_count, remainder = digit_count + 1, remainder // 10
    for index in range(at + digit_count - 1, at - 1, -1):
        output[index], value = ord("0") + value % 10, value // 10
    return at + digit_count


@kernel
def _write_wide_character(output: np.ndarray, at: int, point: int) -> int:
    if point in (0x85, 0x2028, 0x2029) or 0xD800 <= point <= 0xDFFF:
        output[at], output[at + 1] = ord("\\"), ord("u")
        for index in range(4):
            digit = point >> (12 - 4 * index) & 15
            output[at + 2 + index] = digit + (ord("0") if digit < 10 else ord("a") - 10)
        return at + 6
    length = 2 if point < 0x800 else 3 if point < 0x10000 else 4
    output[at] = (0xF00 >> length & 0xF0) | point >> 6 * (length - 1)
    for index in range(1, length):
        output[at + index] = 0x80 | point >> 6 * (length - 1 - index) & 0x3F
    return at + length


@kernel
def _write_text(
    output: np.ndarray,
    at: int,
    code_points: np.ndarray,
    start: int,
    end: int,
    fragments: np.ndarray,
    bounds: np.ndarray,
) -> int:
    for offset in range(start, end):
        point = as_index(code_points[offset])
        if point >= 128:
            at = _write_wide_character(output, at, point)
        elif bounds[ASCII + point + 1] - bounds[ASCII + point] == 1:
            output[at], at = point, at + 1
        else:
            at = _copy(output, at, fragments, bounds, ASCII + point)
    return at


@kernel
def _write_triples(
    triples: np.ndarray,
    pages: np.ndarray,
    code_points: np.ndarray,
    origins: np.ndarray,
    separators: np.ndarray,
    separator_bounds: np.ndarray,
    fragments: np.ndarray,
    bounds: np.ndarray,
    first_type: int,
    output: np.ndarray,
) -> int:
    at = index = as_index(0)
    subject, start_key, end_key = as_index(SUBJECT), as_index(START), as_index(END)
    for text in range(len(origins)):
        at = _copy(output, at, separators, separator_bounds, text)
        first = index
        while index < len(triples) and triples[index]["text"] == text:
            triple = triples[index]
            if index > first:
                at = _copy(output, at, fragments, bounds, as_index(SEPARATOR))
            for prefix, start, end, type_index, name_start, name_end in (
                (
                    subject,
                    triple["subject_start"], triple["subject_end"], triple["subject_type"],
                    triple["subject_name_start"], triple["subject_name_end"],
                ),
                (
                    NAMES + triple["relation"],
                    triple["object_start"], triple["object_end"], triple["object_type"],
                    triple["object_name_start"], triple["object_name_end"],
                ),
            ):  # fmt: skip
                at = _copy(output, at, fragments, bounds, prefix)
                origin = origins[text]
                at = _write_text(
                    output, at, code_points, origin + start, origin + end, fragments, bounds
                )
                at = _copy(output, at, fragments, bounds, start_key)
                at = _write_integer(output, at, as_index(start))
                at = _copy(output, at, fragments, bounds, end_key)
                at = _write_integer(output, at, as_index(end))
                at = _copy(output, at, fragments, bounds, first_type + type_index)
                if name_end:
                    at = _copy(output, at, fragments, bounds, as_index(NAME))
                    at = _write_text(
                        output,
                        at,
                        code_points,
                        origin + name_start,
                        origin + name_end,
                        fragments,
                        bounds,
                    )
                    output[at], at = ord('"'), at + 1
                output[at], at = ord("}"), at + 1
            at = _copy(output, at, fragments, bounds, as_index(SCORE))
            # The digits of SCORE_SCALE + fraction, whose leading 1 becomes the decimal point.
            output[at] = ord("0") + triple["score"] // SCORE_SCALE
            point_at = at + 1
            at = _write_integer(output, point_at, SCORE_SCALE + triple["score"] % SCORE_SCALE)
            output[point_at] = ord(".")
            while at > point_at + 2 and output[at - 1] == ord("0"):
                at -= 1
            if pages[index]:
                at = _copy(output, at, fragments, bounds, as_index(PAGE))
                at = _write_integer(output, at, pages[index])
            output[at], at = ord("}"), at + 1
            index += 1
    return int(at)
