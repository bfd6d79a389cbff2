"""The columns of nodes, edges and sources."""

import re
from collections.abc import Iterable

import pyarrow as pa

OFFSET_COLUMNS = ("subject_start", "subject_end", "object_start", "object_end")
# One source is one extracted triple. The columns of kept fields follow these.
SOURCE_SCHEMA = pa.schema(
    [
        ("record", pa.string()),
        *((name, pa.int32()) for name in OFFSET_COLUMNS),
        ("score", pa.float64()),
        ("evidence", pa.string()),
        ("page", pa.int32()),
        ("file", pa.string()),
    ]
)
EDGE_KEY_COLUMNS = ("subject", "relation", "object")
NODE_COLUMNS = ("subject_type", "object_type", "subject_aliases", "object_aliases")
# `mention` is a span's text where that differs from its name.
SPAN_COLUMNS = ("subject_type", "object_type", "subject_mention", "object_mention")
RESERVED_COLUMNS = frozenset(
    {
        *SOURCE_SCHEMA.names,
        *EDGE_KEY_COLUMNS,
        *NODE_COLUMNS,
        *SPAN_COLUMNS,
        *("count", "sources", "triple_index", "id", "key"),  # NetworkX uses the last two
    }
)


def assign_column_names(fields: Iterable[str]) -> dict[str, str]:
    """Map each kept field to a column name that is valid in every format, and is unique."""
    used, columns = set(RESERVED_COLUMNS), {}
    for field in dict.fromkeys(fields):
        column = re.sub(r"\W", "_", field)
        while column.lower() in used or not column[:1].isalpha():
            column = f"input_{column}"
        used.add(column.lower())
        columns[field] = column
    return columns
