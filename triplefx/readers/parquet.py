"""Parquet. A row's number is reported as its line."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from triplefx.errors import TfxError, import_optional
from triplefx.readers.row import Row, create_row, find_field


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, NotImplementedError) as error:
        if getattr(error, "errno", None):  # the operating system's error, not Arrow's
            raise
        raise TfxError(f"{path} is not a valid, complete Parquet file. Copy it again.") from error


def open_parquet(path: Path) -> Any:
    parquet = import_optional("pyarrow.parquet", "graph", "reading Parquet")
    with _translate_errors(path):
        return parquet.ParquetFile(path)


def read_batches(
    path: Path, size: int, row_groups: range | None = None, text_field: str = "text"
) -> Iterator[tuple[Any, list[dict[str, Any]]]]:
    """Yield each Arrow batch of up to `size` rows, with its records as JSON-safe values."""
    with _translate_errors(path):
        for batch in open_parquet(path).iter_batches(size, row_groups):
            names = batch.schema.names
            text_name = find_field(names, text_field)
            columns = [
                _convert_column(column, name == text_name)
                for name, column in zip(names, batch.columns, strict=True)
            ]
            yield batch, [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def read_parquet(path: Path, text_field: str) -> Iterator[Row]:
    batches = read_batches(path, 1024, text_field=text_field)
    for number, record in enumerate((r for _, records in batches for r in records), 1):
        text = record.get(text_field)
        yield create_row(number, text if isinstance(text, str) else "", record)


def _convert_column(column: Any, is_text: bool) -> list[Any]:
    try:
        values = column.to_pylist()
    except (OverflowError, ValueError):
        values = list(map(_convert_scalar, column))
    return [
        value.decode("utf-8", "surrogateescape")
        if is_text and isinstance(value, bytes)
        else _convert_value(value)
        for value in values
    ]


def _convert_scalar(scalar: Any) -> Any:
    """Like `as_py`, but Arrow formats the dates and times that Python cannot represent."""
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):
        if isinstance(scalar, Mapping):
            return {key: _convert_scalar(scalar[key]) for key in scalar}
        if scalar.type.num_fields:
            return list(map(_convert_scalar, scalar))
        return scalar.cast("string").as_py()


def _convert_value(value: Any) -> Any:
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case dict():
            return {key: _convert_value(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_convert_value, value))
        case bytes():
            text = value.decode("utf-8", "surrogateescape")
            return text if "".join(text.split()).isprintable() else value.hex()
    return str(value)  # a date, time, duration, decimal or UUID
