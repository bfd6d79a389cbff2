"""Finding the structure of JSON without parsing it.

Streaming parsers give neither a value's source nor its line, and reject NaN and lone surrogates.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from triplefx.readers.lines import CHUNK_BYTES, MAX_RECORD_BYTES, count_line_breaks

DEPTH_CHANGE = np.zeros(256, np.int8)
DEPTH_CHANGE[list(b"[{")] = 1
DEPTH_CHANGE[list(b"]}")] = -1
COMMA, QUOTE, ARRAY_START, ARRAY_END = b',"[]'


class IncompleteJsonError(Exception):
    """The input ended inside the value that starts at `line_number`."""

    def __init__(self, line_number: int) -> None:
        self.line_number = line_number


def _mask_strings(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, NDArray[np.uint8]]]:
    """Yield each chunk with its byte values, which are 0 inside strings."""
    escape, in_string = b"", False
    for chunk in filter(None, chunks):
        unescaped = (escape + chunk).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        codes = np.frombuffer(unescaped, np.uint8, offset=len(escape))
        is_inside = np.logical_xor.accumulate(codes == QUOTE) ^ in_string
        escape, in_string = b"\\" * unescaped.endswith(b"\\"), bool(is_inside[-1])
        yield chunk, codes * ~is_inside


def count_values(source: bytes) -> int:
    """Return about how many values `source` holds, at any depth."""
    chunks = (source[start : start + CHUNK_BYTES] for start in range(0, len(source), CHUNK_BYTES))
    return sum(
        int(np.count_nonzero((codes == COMMA) | (DEPTH_CHANGE[codes] > 0)))
        for _, codes in _mask_strings(chunks)
    )


def split_values(chunks: Iterable[bytes], is_array: bool) -> Iterator[tuple[int, bytes | None]]:
    """Yield the line number and source of each array element, or of each top-level object.

    A value over MAX_RECORD_BYTES is discarded, and yielded as None.
    """
    depth, value_depth = 0, int(is_array)
    line_number, pending, discarded_lines = 1, bytearray(), 0
    for chunk, codes in _mask_strings(chunks):
        changes = DEPTH_CHANGE.take(codes)
        depths = depth + np.cumsum(changes, dtype=np.int32)  # after each byte
        depth = int(depths[-1])
        is_last_byte = (changes < 0) & (depths == value_depth)
        is_boundary = is_last_byte | (codes == COMMA) & (depths == value_depth)
        if is_array:
            is_boundary |= (codes == ARRAY_START) & (depths == 1)
            is_boundary |= (codes == ARRAY_END) & (depths == 0)
        start, indices = 0, np.flatnonzero(is_boundary)
        for index, end in zip(
            indices.tolist(), (indices + is_last_byte[indices]).tolist(), strict=True
        ):
            source, start = chunk[start:end], index + 1
            is_discarded = len(pending) > MAX_RECORD_BYTES
            if pending:
                source, pending = b"".join((pending, source)), bytearray()
            if not source:
                continue
            line_number += count_line_breaks(source)
            if value := source.lstrip():
                yield line_number - count_line_breaks(value), None if is_discarded else value
            line_number, discarded_lines = line_number + discarded_lines, 0
        if len(pending) <= MAX_RECORD_BYTES:
            pending += chunk[start:]
        else:
            discarded_lines += chunk.count(b"\n")
    if depth or pending.strip():
        indentation = bytes(pending[: len(pending) - len(pending.lstrip())])
        raise IncompleteJsonError(line_number + count_line_breaks(indentation))
