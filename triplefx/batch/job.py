"""Streaming input through an Extractor into JSON Lines."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

from triplefx.batch.serialization import format_lines, get_text
from triplefx.extractor import Extractor
from triplefx.readers.dispatch import parse_blocks
from triplefx.readers.row import Row, RowBlock
from triplefx.runtime.scheduler import FLUSH
from triplefx.runtime.sources import MIN_TEXT_CHARACTERS, get_model_text
from triplefx.runtime.workers import Extract
from triplefx.spec import ModelSpec

IDLE_TIMEOUT_SECONDS = 0.05
PREFETCHED_ITEMS = 64
MAX_CHUNK_BYTES = 1 << 23  # of input, where most of it is in other fields than the text

Item = Row | RowBlock


@dataclass
class BatchStatistics:
    records: int = 0
    triples: int = 0
    refused: int = 0
    first_refusal: Row | None = None

    def count(self, row: Row) -> None:
        self.records += 1
        if row.error is not None:
            self.refused += 1
            self.first_refusal = self.first_refusal or row

    def add(self, other: "BatchStatistics") -> None:
        self.records += other.records
        self.triples += other.triples
        self.refused += other.refused
        self.first_refusal = self.first_refusal or other.first_refusal


@dataclass(frozen=True)
class ChunkResult:
    lines: bytes
    statistics: BatchStatistics
    text_share: float  # of the chunk's input


def serve_items(
    extractor: Extractor,
    items: Iterable[Item | None],
    output: BinaryIO,
    text_field: str,
    statistics: BatchStatistics,
    on_records: Callable[[int], object] = lambda _: None,
    use_processes: bool = True,
) -> None:
    """Write a line for each row. An item of None says that the input is idle: all rows before it
    are written and flushed."""
    text_share = 1.0

    def group_items() -> Iterator[Any]:
        chunk: list[Item] = []
        size = 0
        try:
            for item in items:
                if item is not None:
                    chunk.append(item)
                    size += _get_size(item)
                is_full = size * text_share >= extractor.chunk_characters or size >= MAX_CHUNK_BYTES
                if chunk and (is_full or item is None):
                    yield chunk
                    chunk, size = [], 0
                if item is None:
                    yield FLUSH
        except Exception:  # the input broke off: first write all that came before
            yield chunk
            raise
        yield chunk

    task = partial(serve_chunk, extractor.spec, text_field)
    for result in extractor.map(task, group_items(), use_processes=use_processes):
        output.write(result.lines)
        output.flush()
        statistics.add(result.statistics)
        on_records(result.statistics.records)
        # In steps, so that ordinary input has the same chunks whatever the number of workers.
        text_share = 1.0 if result.text_share > 0.5 else result.text_share


def serve_chunk(
    spec: ModelSpec, text_field: str, items: list[Item], extract: Extract
) -> ChunkResult:
    rows = list(parse_blocks(items))
    texts = [get_text(row, text_field) for row in rows]
    extraction = extract(map(get_model_text, rows, texts))
    statistics = BatchStatistics(triples=len(extraction.triples))
    for row in rows:
        statistics.count(row)
    text_size = sum(map(len, texts)) + MIN_TEXT_CHARACTERS * len(texts) // 2
    text_share = text_size / sum(map(_get_size, items)) if rows else 1.0
    return ChunkResult(format_lines(spec, rows, texts, extraction), statistics, text_share)


def mark_idle_periods(items: Iterator[Item]) -> Iterator[Item | None]:
    """Read on a thread, and yield None when a pipe has no data, so that its writer gets answers."""
    prefetched: queue.Queue[Item | Exception] = queue.Queue(PREFETCHED_ITEMS)

    def prefetch() -> None:
        try:
            for item in items:
                prefetched.put(item)
            prefetched.put(StopIteration())
        except Exception as error:
            prefetched.put(error)

    threading.Thread(target=prefetch, daemon=True).start()
    while True:
        try:
            item = prefetched.get(timeout=IDLE_TIMEOUT_SECONDS)
        except queue.Empty:
            yield None
            item = prefetched.get()
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            raise item
        yield item


def _get_size(item: Item) -> int:
    """About how many bytes of input an item is."""
    if isinstance(item, RowBlock):
        return max(1, item.size)
    size = len(item.json) if item.json else sum(len(str(v)) for v in item.fields.values())
    return max(MIN_TEXT_CHARACTERS, size)
