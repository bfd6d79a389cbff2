"""The triples of many texts as columns, which pandas, Polars and PyArrow take directly."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from triplefx.records import Triple, get_entity_name
from triplefx.runtime.sources import Source, check_iterable, check_source

COLUMNS: dict[str, tuple[Callable[[Triple], Any], type]] = {
    "subject": (lambda triple: get_entity_name(triple.subject), str),
    "relation": (attrgetter("relation"), str),
    "object": (lambda triple: get_entity_name(triple.object), str),
    "score": (attrgetter("score"), float),
    **{
        f"{role}_{field}": (attrgetter(f"{role}.{field}"), dtype)
        for role in ("subject", "object")
        for field, dtype in (("text", str), ("type", str), ("start", int), ("end", int))
    },
    "page": (attrgetter("page"), int),
}


def build_triple_table(
    texts: Source | Iterable[Source], stream: Callable[[Iterable[Source]], Iterator[list[Triple]]]
) -> dict[str, Any]:
    """`position` counts the texts from 0. `row` is the same, or a pandas Series' index label."""
    texts = [texts] if isinstance(texts, str | os.PathLike) else texts
    check_rows(texts)
    positions: list[int] = []
    columns: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    for position, triples in enumerate(stream(texts)):
        positions += [position] * len(triples)
        for name, (get_value, _) in COLUMNS.items():
            columns[name] += map(get_value, triples)
    position_array, index = np.array(positions, np.int64), _get_pandas_index(texts)
    return {
        "row": position_array.copy() if index is None else index[position_array].to_numpy(),
        # An empty list has no dtype to infer.
        **{name: columns[name] or np.empty(0, dtype) for name, (_, dtype) in COLUMNS.items()},
        "position": position_array,
    }


def check_rows(texts: Iterable[Source]) -> None:
    """Find a missing value in a collection before any text is run. An iterator is not read."""
    check_iterable(texts)
    if isinstance(texts, Collection):
        index = _get_pandas_index(texts)
        for position, text in enumerate(texts):
            if not isinstance(text, str | os.PathLike):
                label = position if index is None else index[position : position + 1].tolist()[0]
                check_source(text, f"the text in row {label!r} (position {position}, from 0)")


def _get_pandas_index(texts: Any) -> Any:
    return texts.index if hasattr(texts, "iloc") else None
