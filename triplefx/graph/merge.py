"""Merges triples into edges. DuckDB sorts them, on disk where they exceed its memory limit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from triplefx.errors import TfxError
from triplefx.graph.nodes import create_nodes
from triplefx.graph.resolver import EntityResolver
from triplefx.graph.results import ResultReader
from triplefx.graph.schema import EDGE_KEY_COLUMNS, NODE_COLUMNS, SOURCE_SCHEMA
from triplefx.graph.storage import BATCH_ROWS, connect, open_view_writer

EDGE_KEY = ", ".join(EDGE_KEY_COLUMNS)
CREATE_RESOLVED_TRIPLES = """
CREATE VIEW resolved_triples AS SELECT
    triples.* REPLACE (
        coalesce(s.node, triples.subject) AS subject,
        coalesce(o.node, triples.object) AS object,
        coalesce(s.type, triples.subject_type) AS subject_type,
        coalesce(o.type, triples.object_type) AS object_type
    ),
    coalesce(s.aliases, []) AS subject_aliases,
    coalesce(o.aliases, []) AS object_aliases
FROM triples
LEFT JOIN merged_names s ON s.name = triples.subject
LEFT JOIN merged_names o ON o.name = triples.object
"""


@dataclass(frozen=True)
class EdgeBatch:
    """Complete edges. The sources of edge i are sources[offsets[i] : offsets[i + 1]]."""

    edges: pa.RecordBatch
    sources: pa.Table
    offsets: NDArray[np.int64]


class Graph:
    def __init__(
        self, connection: duckdb.DuckDBPyConnection, kept_columns: list[str], min_count: int
    ) -> None:
        self.kept_columns = kept_columns
        self.edge_count = self.triple_count = 0  # how many `read_edges` has yielded
        self._connection = connection
        self._triples, self._nodes = "resolved_triples", "nodes"
        connection.execute(CREATE_RESOLVED_TRIPLES)
        if min_count > 1:
            connection.execute(
                f"CREATE TABLE edges AS SELECT {EDGE_KEY} FROM resolved_triples "
                "GROUP BY ALL HAVING count(*) >= ?",
                [min_count],
            )
            self._triples += f" SEMI JOIN edges USING ({EDGE_KEY})"
            self._nodes += " WHERE name IN (SELECT unnest([subject, object]) FROM edges)"

    def read_nodes(self) -> Iterator[pa.RecordBatch]:
        """Yield the columns name, type and aliases, sorted by name."""
        return self._run_query(f"FROM {self._nodes} ORDER BY name")

    def read_edges(self, include_node_columns: bool = False) -> Iterator[EdgeBatch]:
        """Yield edges sorted by subject, relation and object, with sources in input order.

        An edge has its `count`, and the score, evidence, page and kept fields of its best source.
        """
        key_columns = [*EDGE_KEY_COLUMNS, *(NODE_COLUMNS if include_node_columns else ())]
        source_columns = [*SOURCE_SCHEMA.names, *self.kept_columns]
        best_columns = ["score", "evidence", "page", *self.kept_columns]
        selection = ", ".join(f'"{column}"' for column in key_columns + source_columns)
        query = f"SELECT {selection} FROM {self._triples} ORDER BY {EDGE_KEY}, triple_index"
        for table, offsets in _group_by_edge(self._run_query(query)):
            best_indices = _find_best_indices(table["score"].to_numpy(), offsets)
            # Without the slice, `take` would copy all the chunks of a large edge.
            candidates = table.select(key_columns + best_columns)
            candidates = candidates[best_indices[0] : best_indices[-1] + 1]
            edges = candidates.take(best_indices - best_indices[0])
            edges = edges.append_column("count", pa.array(np.diff(offsets)))
            self.edge_count += len(edges)
            self.triple_count += len(table)
            yield EdgeBatch(
                pa.concat_batches(edges.to_batches()), table.select(source_columns), offsets
            )

    def _run_query(self, query: str) -> Iterator[pa.RecordBatch]:
        yield from self._connection.sql(query).to_arrow_reader(BATCH_ROWS)


@contextmanager
def merge_results(
    paths: Sequence[Path],
    temporary_parent: Path,
    *,
    min_score: float = 0,
    min_count: int = 1,
    normalize: bool = True,
    aliases: Path | None = None,
    keep: Sequence[str] = (),
    on_triples: Callable[[int], object] = lambda _: None,
) -> Iterator[Graph]:
    """Merge the results at `paths`, using a temporary directory inside `temporary_parent`."""
    resolver = EntityResolver(normalize, aliases)
    reader = ResultReader(resolver, keep)
    with (
        TemporaryDirectory(prefix=".tfx-graph-", dir=temporary_parent) as name,
        connect(directory := Path(name).resolve()) as connection,
    ):
        try:
            with open_view_writer(connection, "triples", reader.schema, directory) as write_table:
                for table in reader.read_tables(paths):
                    on_triples(len(table))
                    if min_score:
                        table = table.filter(pc.greater_equal(table["score"], min_score))
                    write_table(table)
            create_nodes(connection, resolver, reader.definitions, directory)
            yield Graph(connection, reader.kept_columns, min_count)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise TfxError(
                f"the merge ran out of disk space or memory: {error} "
                f"Free some space in {temporary_parent}."
            ) from error


def _group_by_edge(
    batches: Iterable[pa.RecordBatch],
) -> Iterator[tuple[pa.Table, NDArray[np.int64]]]:
    """Regroup sorted triples so that no edge is split. Yield them with each edge's offset."""
    pending: list[pa.RecordBatch] = []  # the last edge, which the next batch may continue
    for batch in batches:
        starts = _find_edge_starts(batch, pending[-1] if pending else None)
        if not len(starts):
            pending.append(batch)
            continue
        if pending:
            yield _create_single_edge([*pending, batch[: starts[0]]])
        if len(starts) > 1:
            yield pa.table(batch[starts[0] : starts[-1]]), starts - starts[0]
        pending = [batch[starts[-1] :]]
    if pending:
        yield _create_single_edge(pending)


def _create_single_edge(batches: list[pa.RecordBatch]) -> tuple[pa.Table, NDArray[np.int64]]:
    table = pa.Table.from_batches(batches)
    return table, np.array([0, len(table)])


def _find_edge_starts(batch: pa.RecordBatch, previous: pa.RecordBatch | None) -> NDArray[np.int64]:
    is_start = np.zeros(len(batch), bool)
    for name in EDGE_KEY_COLUMNS:
        column = batch[name]
        is_start[0] |= previous is None or previous[name][-1] != column[0]
        is_start[1:] |= pc.not_equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False)
    return np.flatnonzero(is_start)


def _find_best_indices(
    scores: NDArray[np.float64], offsets: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return the index of each edge's first source with the highest score."""
    best_scores = np.maximum.reduceat(scores, offsets[:-1])
    candidates = np.flatnonzero(scores == np.repeat(best_scores, np.diff(offsets)))
    return candidates[np.searchsorted(candidates, offsets[:-1])]
