"""Reads the results of `tfx serve-batch` as Arrow tables of triples."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from triplefx.errors import TfxError
from triplefx.graph.conversion import Chunk, ChunkConverter
from triplefx.graph.parallel import map_in_order
from triplefx.graph.resolver import Definition, EntityResolver
from triplefx.readers.dispatch import read_blocks
from triplefx.readers.row import Row, RowBlock

CHUNK_BYTES = 1 << 20
ESTIMATED_ROW_BYTES = 2048  # for a record that has no JSON source, as in Parquet


class ResultReader:
    def __init__(self, resolver: EntityResolver, keep: Sequence[str]) -> None:
        self._converter = ChunkConverter(resolver, keep)
        self.kept_columns = list(self._converter.kept_columns.values())
        self.schema = self._converter.schema.append(pa.field("triple_index", pa.int64()))
        self.definitions: Counter[Definition] = Counter()  # how many records have each

    def read_tables(self, paths: Sequence[Path]) -> Iterator[pa.Table]:
        missing_fields = set(self._converter.kept_columns)
        example_fields: list[str] = []
        triple_count = 0
        for result in map_in_order(self._converter.convert, _read_chunks(paths)):
            self.definitions.update(result.definitions)
            missing_fields -= result.found_fields
            example_fields = example_fields or result.example_fields
            indices = np.arange(triple_count, triple_count + len(result.table))
            triple_count += len(result.table)
            yield result.table.append_column("triple_index", pa.array(indices))
        if missing_fields and triple_count:
            raise TfxError(
                f"`keep` names {min(missing_fields)!r}, but no record with triples has that "
                f"field. The first one has: {', '.join(example_fields)[:500]}."
            )


def _read_chunks(paths: Sequence[Path]) -> Iterator[Chunk]:
    labels = _label_inputs(paths)
    for path, label in labels.items():
        include_file = len(labels) > 1 or path.is_dir()
        items: list[Row | RowBlock] = []
        size = 0
        for item in read_blocks(path):
            items.append(item)
            if isinstance(item, RowBlock):
                size += item.size
            else:
                size += len(item.json) if item.json else ESTIMATED_ROW_BYTES
            if size >= CHUNK_BYTES:
                yield Chunk(items, path, label, include_file)
                items, size = [], 0
        yield Chunk(items, path, label, include_file)


def _label_inputs(paths: Sequence[Path]) -> dict[Path, Path]:
    """Label each distinct input with its name, or with a relative path if names are repeated."""
    inputs = {path.resolve(): path for path in paths}.values()
    if len({path.name for path in inputs}) == len(inputs):
        return {path: Path(path.name) for path in inputs}
    root = os.path.commonpath([os.path.abspath(path.parent) for path in inputs])
    return {path: Path(os.path.relpath(path, root)) for path in inputs}
