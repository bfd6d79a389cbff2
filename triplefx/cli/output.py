"""What several commands share in talking to the user."""

import json
import logging
import sys
from collections.abc import Sequence
from typing import Any

logger = logging.getLogger("triplefx")


def create_progress_bar(
    unit: str, total: int | None = None, initial: int = 0, hidden: bool = False
) -> Any:
    """A bar on a terminal; nothing in a log."""
    from tqdm import tqdm

    hidden = hidden or not sys.stderr.isatty()
    return tqdm(total=total, initial=initial, unit=f" {unit}", disable=hidden, leave=False)


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False))


def escape_control_characters(text: str) -> str:
    """Users' text with control characters shown, not obeyed by the terminal."""
    return "".join(
        c if c in "\n\t" or not (c < " " or "\x7f" <= c <= "\x9f") else repr(c)[1:-1]
        for c in text.replace("\r\n", "\n")
    )


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first column is set left, the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        print(escape_control_characters("  ".join([first.ljust(widths[0]), *cells])))


def format_duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
