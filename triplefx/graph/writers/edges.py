"""Writes edges as text: a prefix, the edge's sources, and a suffix."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from triplefx.graph.merge import EdgeBatch
from triplefx.graph.schema import OFFSET_COLUMNS, SOURCE_SCHEMA
from triplefx.graph.storage import BATCH_ROWS
from triplefx.graph.writers.strings import (
    Part,
    Strings,
    concatenate,
    enclose,
    escape_json,
    get_bytes,
)

JSON_SEPARATOR = ", "


@dataclass(frozen=True)
class FormattedSources:
    """Consecutive sources of an `EdgeBatch`. Each array has one element for each source."""

    strings: Strings
    edge_indices: NDArray[np.intp]
    is_first: NDArray[np.bool_]  # of its edge
    is_last: NDArray[np.bool_]


def format_sources(
    batch: EdgeBatch, format_rows: Callable[[pa.RecordBatch], Strings]
) -> Iterator[FormattedSources]:
    """Format the sources in slices, because one edge can have millions of them."""
    start = 0
    for rows in batch.sources.to_batches(BATCH_ROWS):
        indices = np.arange(start, start + len(rows))
        start += len(rows)
        edge_indices = np.searchsorted(batch.offsets, indices, side="right") - 1
        is_first = batch.offsets[edge_indices] == indices
        is_last = batch.offsets[edge_indices + 1] == indices + 1
        if len(rows):
            yield FormattedSources(format_rows(rows), edge_indices, is_first, is_last)


def format_source_json(
    sources: pa.RecordBatch, escape_value: Callable[[Strings], Strings], quote: str = '"'
) -> Strings:
    """Format each source as a JSON object inside another format, which writes '"' as `quote`."""

    def format_number(name: str) -> Part:
        return enclose(f", {quote}{name}{quote}: ", sources[name])

    def format_string(name: str, separator: str = ", ") -> Part:
        value = escape_value(escape_json(sources[name]))
        return enclose(f"{separator}{quote}{name}{quote}: {quote}", value, quote)

    kept_columns = sources.schema.names[len(SOURCE_SCHEMA) :]
    return concatenate(
        format_string("record", "{"),
        *map(format_number, (*OFFSET_COLUMNS, "score", "page")),
        *map(format_string, ("evidence", "file", *kept_columns)),
        "}",
    )


def write_edges(
    file: BinaryIO,
    prefixes: Strings,
    slices: Iterable[FormattedSources],
    separator: str,
    suffixes: Strings | str,
) -> None:
    """Write each edge's prefix, its non-null sources joined by `separator`, and its suffix."""

    def spread(part: Strings | str, sources: FormattedSources, mask: NDArray[np.bool_]) -> Strings:
        if isinstance(part, str):
            return pc.if_else(mask, part, "")
        return part.take(pa.array(sources.edge_indices, mask=~mask))

    for sources in slices:
        is_valid = sources.strings.is_valid().to_numpy(zero_copy_only=False)
        text = concatenate(
            spread(prefixes, sources, sources.is_first),
            spread(separator, sources, is_valid & ~sources.is_first),
            sources.strings,
            spread(suffixes, sources, sources.is_last),
        )
        file.write(get_bytes(text))
