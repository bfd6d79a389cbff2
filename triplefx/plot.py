"""The filled table as a heat map, one panel for each window of a text."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from triplefx.errors import TfxError, UsageError, import_optional
from triplefx.extractor import Extractor
from triplefx.files import atomic_write, check_absent
from triplefx.runtime.predictions import compute_probabilities
from triplefx.text.sentences import replace_surrogates

FORMATS = ("png", "svg", "pdf")
MAX_CELLS = 600  # along the side of all panels together
RELATIONS_SHOWN = 12
INCHES_PER_CELL, MARGIN_INCHES = 0.17, 2.5
MAX_LABEL_CHARACTERS = 32


def check_plot_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower()[1:] not in FORMATS:
        raise UsageError(f"cannot tell how to draw {path}. End its name in .png, .svg or .pdf.")
    import_optional("matplotlib", "plot", "--plot")
    check_absent(path, overwrite, "--plot")


def select_cells(extractor: Extractor, text: str) -> list[tuple[list[str], list[str], np.ndarray]]:
    """Each window's tokens, its strongest relations, and the probabilities of their cells."""
    relations, tables, cell_count = extractor.spec.relations, [], 0
    allowed = np.flatnonzero(np.isin(relations, extractor.relations))
    for words, table in extractor.fill_tables(text):
        cell_count += len(words) + RELATIONS_SHOWN
        if cell_count > MAX_CELLS:
            raise TfxError("the text is too long to draw. Give --plot a few sentences at a time.")
        length, inside = len(words) + 2, np.arange(1, len(words) + 1)
        strength = np.minimum(table[inside, length:].max(0), table[length:, inside].max(1))
        shown = allowed[np.argsort(-strength[allowed], kind="stable")][:RELATIONS_SHOWN]
        kept = np.concatenate([inside, length + shown])
        cells = compute_probabilities(table[np.ix_(kept, kept)])
        tables.append((words, [relations[index] for index in shown], cells))
    if not tables:
        raise TfxError("the text has no token, so there is no table to draw.")
    return tables


def plot_tables(extractor: Extractor, text: str, path: Path) -> None:
    from matplotlib.figure import Figure

    tables = select_cells(extractor, text)
    sides = [INCHES_PER_CELL * len(cells) + MARGIN_INCHES for *_, cells in tables]
    figure = Figure((max(sides) + 1, sum(sides)), layout="constrained")
    panels = figure.subplots(len(sides), squeeze=False, height_ratios=sides)[:, 0]
    for panel, table in zip(panels, tables, strict=True):
        image = _draw_table(panel, *table)
    figure.colorbar(image, ax=list(panels), label="probability", shrink=min(0.6, 3 / sum(sides)))
    # Scripts that the font lacks are drawn as boxes, with a warning for each character.
    with atomic_write(path) as file, warnings.catch_warnings(action="ignore"):
        figure.savefig(file, format=path.suffix.lower()[1:], dpi=120)


def _draw_table(panel: Any, words: list[str], relations: list[str], cells: np.ndarray) -> Any:
    names = (replace_surrogates(name[:MAX_LABEL_CHARACTERS]) for name in words + relations)
    labels = ["".join(c if c.isprintable() else " " for c in name) for name in names]
    style = {"fontsize": 8, "parse_math": False}  # a $ in the text stays text
    image = panel.imshow(cells, cmap="Blues", vmin=0, vmax=1)
    panel.set_xticks(range(len(labels)), labels, rotation=90, **style)
    panel.set_yticks(range(len(labels)), labels, **style)
    panel.set(xlabel="object's tokens, then relations", ylabel="subject's tokens, then relations")
    for line in (panel.axhline, panel.axvline):
        line(len(words) - 0.5, color="black", linewidth=0.8)
    return image
