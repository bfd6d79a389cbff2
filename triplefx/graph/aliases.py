"""Reads the user's file of aliases."""

from collections.abc import Callable, Iterator
from pathlib import Path

from triplefx.errors import TfxError
from triplefx.readers.dispatch import read_rows
from triplefx.readers.row import find_field


def read_aliases(path: Path, compute_key: Callable[[str], str]) -> dict[str, str]:
    """Map the key of each alias, and of each name, to the name of its node."""
    names: dict[str, str] = {}
    pairs = list(_read_pairs(path))
    for location, name, alias in pairs:
        other_name = names.setdefault(compute_key(alias), name)
        if compute_key(other_name) != compute_key(name):
            raise TfxError(
                f"{location}: {alias!r} is already an alias of {other_name!r}, so it cannot be "
                f"one of {name!r}. Remove one of the two rows."
            )
    for location, name, _ in pairs:
        other_name = names.setdefault(compute_key(name), name)
        if compute_key(other_name) != compute_key(name):
            raise TfxError(
                f"{location}: the name {name!r} is itself an alias of {other_name!r}. "
                f"Use {other_name!r} as this row's name."
            )
    return names


def _read_pairs(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield (location, name, alias)."""
    for row in read_rows(path, "alias"):
        location = row.format_location(path)
        if row.error:
            raise TfxError(f"{location}: {row.error}")
        name, alias = (row.fields.get(find_field(row.fields, f) or f) for f in ("name", "alias"))
        if not (
            isinstance(name, str) and isinstance(alias, str) and name.strip() and alias.strip()
        ):
            raise TfxError(
                f'{location}: an alias needs the text fields "name" and "alias". Use a CSV file '
                "with the header name,alias and rows such as: United Nations,UN"
            )
        yield location, " ".join(name.split()), alias.strip()
