"""A sample of texts from any readable file, labelled or not."""

from contextlib import suppress
from pathlib import Path

from triplefx.datasets.formats import parse_record
from triplefx.errors import TfxError
from triplefx.readers.dispatch import read_rows
from triplefx.readers.row import Row, find_field


def read_texts(
    path: Path, max_count: int, text_field: str = "text", form: str = "auto"
) -> list[str]:
    """Return the first `max_count` texts that are not blank. Other records are skipped."""
    texts: list[str] = []
    first_error = None
    for row in read_rows(path, text_field, form):
        if (text := _get_text(row, text_field)).strip():
            texts.append(text)
            if len(texts) >= max_count:
                break
        elif first_error is None:
            cause = (
                row.error or f"this record has: {', '.join(row.fields)[:200]}. Use `text_field`."
            )
            first_error = f" {row.format_location(path)}: {cause}"
    if not texts:
        raise TfxError(f'{path} has no record with a "{text_field}".{first_error or ""}')
    return texts


def _get_text(row: Row, text_field: str) -> str:
    """Return the text field, or else the text of a labelled record, such as its joined tokens."""
    if isinstance(text := row.fields.get(find_field(row.fields, text_field) or ""), str):
        return text
    with suppress(TfxError):
        if parsed := parse_record(row.fields, "", text_field):
            return parsed[1].text
    return ""
