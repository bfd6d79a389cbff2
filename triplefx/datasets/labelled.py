"""Reading labelled files into examples."""

import logging
from collections.abc import Hashable, Iterable
from pathlib import Path

from triplefx.datasets.examples import Example, LabelWarning, locate_entities
from triplefx.datasets.formats import Format, parse_record
from triplefx.datasets.mentions import normalize_text
from triplefx.datasets.sources import read_records
from triplefx.errors import TfxError

logger = logging.getLogger(__name__)


def read_examples(path: Path, text_field: str = "text") -> list[Example]:
    """Return the examples of a file or directory, with their entities located."""
    parsed, skipped_origins = [], []
    for origin, record in read_records(path, text_field):
        if result := parse_record(record, origin, text_field):
            parsed.append(result)
        else:
            skipped_origins.append(origin)
    if not parsed:
        raise TfxError(f"{path} has no labelled record. See docs/data.md for the formats.")
    if skipped_origins:
        logger.warning(
            "note: skipped %d rejected, unannotated or failed records, such as %s",
            len(skipped_origins),
            skipped_origins[0],
        )
    return [locate_entities(example) for example in merge_examples(parsed)]


def merge_examples(parsed: Iterable[tuple[Format, Example]]) -> list[Example]:
    """Take the union of the records of one text, where each holds a pair or an annotator's copy."""
    groups: dict[tuple[Format, Hashable], list[Example]] = {}
    for index, (format_, example) in enumerate(parsed):
        key = index if format_.scope == "text" else _get_merge_key(format_, example)
        groups.setdefault((format_, key), []).append(example)
    return [_merge_group(group, f.scope == "annotator") for (f, _), group in groups.items()]


def _get_merge_key(format_: Format, example: Example) -> tuple[bool, str]:
    """Retyped texts may differ in whitespace, but offsets are valid only in the exact text."""
    has_offsets = format_.scope == "annotator" or any(
        entity.mentions for entity in example.get_referenced_entities()
    )
    return has_offsets, example.text if has_offsets else normalize_text(example.text)


def _merge_group(examples: list[Example], should_agree: bool) -> Example:
    merged, *others = examples
    if not others:
        return merged
    if should_agree:
        facts = set(merged.facts)
        if conflict := next((other for other in others if set(other.facts) != facts), None):
            merged.warnings.append(LabelWarning("conflict", f"merged with {conflict.origin}"))
    merged.facts = list(dict.fromkeys(fact for e in examples for fact in e.facts))
    merged.entities = list(dict.fromkeys(entity for e in examples for entity in e.entities))
    merged.negative_pairs = [pair for e in examples for pair in e.negative_pairs]
    merged.warnings = list(dict.fromkeys(warning for e in examples for warning in e.warnings))
    return merged
