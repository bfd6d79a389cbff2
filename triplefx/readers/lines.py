"""Splitting a byte stream into lines, or blocks of whole lines, in bounded memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedIOBase
from typing import BinaryIO

from triplefx.readers.row import MAX_RECORD_CHARACTERS, decode_stream

CHUNK_BYTES = 1 << 16
MAX_RECORD_BYTES = 4 * MAX_RECORD_CHARACTERS  # UTF-8 has at most 4 bytes for a character


def read_chunks(stream: BufferedIOBase) -> Iterator[bytes]:
    """Yield the bytes that are available, without waiting for a pipe to fill a chunk."""
    return iter(partial(stream.read1, CHUNK_BYTES), b"")


def count_line_breaks(data: bytes) -> int:
    count = data.count(b"\n")
    return count + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else count


def split_line_blocks(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes | None]]:
    """Yield blocks of whole lines, each with the number of its first line.

    A line over MAX_RECORD_BYTES is discarded, and yielded as None.
    """
    line_number, pending, ends_with_cr = 1, bytearray(), False
    for chunk in chunks:
        if ends_with_cr:
            chunk = chunk.removeprefix(b"\n")  # the rest of a CRLF
        ends_with_cr = chunk.endswith(b"\r")
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not end:
            if len(pending) <= MAX_RECORD_BYTES:
                pending += chunk
            continue
        if len(pending) > MAX_RECORD_BYTES:
            yield line_number, None
            line_number += 1
            block = chunk[len(chunk.splitlines(keepends=True)[0]) : end]
        else:
            block = b"".join((pending, chunk[:end]))
        pending = bytearray(chunk[end:])
        yield line_number, block
        line_number += count_line_breaks(block)
    if pending:
        yield line_number, None if len(pending) > MAX_RECORD_BYTES else bytes(pending)


def read_lines(stream: BinaryIO) -> Iterator[str]:
    """Yield decoded lines with their terminators. An overlong one is truncated past the limit."""
    read_line = partial(decode_stream(stream).readline, MAX_RECORD_CHARACTERS + 1)
    while line := read_line():
        remainder = line
        while len(remainder) > MAX_RECORD_CHARACTERS and remainder[-1] not in "\r\n":
            remainder = read_line()
        yield line
