"""doccano's JSON Lines export."""

from triplefx.datasets.examples import Example, LabelWarning, Mention
from triplefx.datasets.formats.common import (
    Record,
    create_entity_at,
    create_example,
    get_text,
    parse_integer,
)
from triplefx.datasets.formats.offsets import OffsetConverter

# doccano's default, labels imported by a script, and its grapheme mode.
UNIT_PRECEDENCE = ("UTF-16 code units", "code points", "graphemes")


def parse_doccano(record: Record) -> Example:
    text, labels = get_text(record), record["entities"]
    spans = [(parse_integer(e["start_offset"]), parse_integer(e["end_offset"])) for e in labels]
    mentions, warnings = _convert_spans(text, spans)
    entities = {
        label["id"]: create_entity_at(text, start, end, label.get("label"))
        for label, (start, end) in zip(labels, mentions, strict=True)
    }
    triples = (
        (entities[relation["from_id"]], relation["type"], entities[relation["to_id"]])
        for relation in record["relations"]
    )
    example = create_example(text, triples, entities.values())
    example.warnings += warnings
    return example


def _convert_spans(text: str, spans: list[Mention]) -> tuple[list[Mention], list[LabelWarning]]:
    """The export names neither the unit nor the span's text, so choose by word alignment."""
    converter = OffsetConverter(text)
    units: dict[tuple[Mention, ...], str] = {}
    for unit in UNIT_PRECEDENCE:
        if mentions := converter.convert_spans(spans, unit):
            units.setdefault(tuple(mentions), unit)
    if len(units) < 2:
        return list(next(iter(units), spans)), []

    def count_aligned(mentions: tuple[Mention, ...]) -> int:
        return sum(map(converter.is_word_aligned, mentions))

    best, second, *_ = sorted(units, key=count_aligned, reverse=True)
    if count_aligned(best) > count_aligned(second):
        return list(best), []
    first, other = next(pair for pair in zip(best, second, strict=True) if pair[0] != pair[1])
    detail = (
        f"read as {text[slice(*first)]!r} in {units[best]}, "
        f"not {text[slice(*other)]!r} in {units[second]}"
    )
    return list(best), [LabelWarning("offset-unit", detail)]
