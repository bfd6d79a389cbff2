"""Label Studio's JSON export."""

from triplefx.datasets.examples import Entity, Example, LabelWarning
from triplefx.datasets.formats.common import (
    Record,
    create_entity_at,
    create_example,
    get_text,
    parse_integer,
    parse_string,
)
from triplefx.datasets.formats.offsets import OffsetConverter
from triplefx.datasets.mentions import find_mentions

DEFAULT_RELATION = "related to"
IS_REVERSED = {"right": [False], "left": [True], "bi": [False, True]}  # by `direction`


def parse_label_studio(record: Record) -> Example | None:
    """Parse the ground truth annotation, else the last with labels. Return None if none is done."""
    annotations = [a for a in record["annotations"] if not a.get("was_cancelled")]
    if not annotations:
        return None
    converter = OffsetConverter(_get_task_text(record))
    examples = [_parse_results(converter, annotation["result"]) for annotation in annotations]
    index = max(
        range(len(examples)),
        key=lambda i: (bool(annotations[i].get("ground_truth")), bool(examples[i].entities), i),
    )
    example = examples[index]
    if any(set(other.facts) != set(example.facts) for other in examples):
        detail = f"annotation {index + 1} of {len(examples)} is used"
        example.warnings.append(LabelWarning("conflict", detail))
    return example


def _get_task_text(record: Record) -> str:
    """`text` is present if `data` has the column that `text_field` names."""
    data = record["data"]
    if "text" in record:
        return get_text(record)
    if len(data) != 1:
        raise ValueError(f"its data has the columns {', '.join(data)}; name one with `text_field`")
    return get_text(data, next(iter(data)))


def _parse_results(converter: OffsetConverter, results: list[Record]) -> Example:
    # Each control tag that applies to a region adds a result with that region's id.
    regions: dict[str, Record] = {}
    for result in results:
        if "start" in (value := result.get("value") or {}):
            if result.get("type") == "textarea":  # its `text` is the annotator's comment
                value = {**value, "text": None}
            region = regions.setdefault(result["id"], {})
            region.update({key: item for key, item in value.items() if item is not None})
    warnings: list[LabelWarning] = []
    entities = {key: _parse_region(converter, value, warnings) for key, value in regions.items()}
    triples = []
    for result in results:
        if result["type"] == "relation":
            source, target = entities[result["from_id"]], entities[result["to_id"]]
            triples += [
                (target, label, source) if is_reversed else (source, label, target)
                for label in result.get("labels") or [DEFAULT_RELATION]
                for is_reversed in IS_REVERSED[result.get("direction", "right")]
            ]
    example = create_example(converter.text, triples, entities.values())
    example.warnings += warnings
    return example


def _parse_region(
    converter: OffsetConverter, value: Record, warnings: list[LabelWarning]
) -> Entity:
    if "startOffset" in value:
        raise ValueError("it labels HyperText or Paragraphs, and only a Text tag is supported")
    text = converter.text
    start, end = parse_integer(value["start"]), parse_integer(value["end"])
    types = value.get("labels") or [path[-1] for path in value.get("taxonomy", [])]
    entity_type = types[0] if types else None
    if value.get("text") is None:
        return create_entity_at(text, start, end, entity_type)
    stored_text = parse_string(value["text"])
    label_text = stored_text.replace("\\n", "\n")  # the export escapes line breaks
    for candidate in (stored_text, label_text):
        if mentions := converter.match_spans([(start, end)], candidate):
            return create_entity_at(text, *mentions[0], entity_type)
    if _is_text_stale(converter, start, end, label_text):
        warnings.append(LabelWarning("stale-text", f"{label_text!r} as {text[start:end]!r}"))
        return create_entity_at(text, start, end, entity_type)
    return create_entity_at(text, start, end, entity_type, label_text)


def _is_text_stale(converter: OffsetConverter, start: int, end: int, label_text: str) -> bool:
    """Whether the offsets cover whole words, and `label_text` is absent or predates a resize."""
    text, length = converter.text, len(label_text)
    if not (0 <= start < end <= len(text) and converter.is_word_aligned((start, end))):
        return False
    is_overlapping = label_text in text[max(0, start - length + 1) : end + length - 1]
    is_resized = is_overlapping and end - start != length
    return is_resized or not find_mentions(text, {label_text})[label_text]
