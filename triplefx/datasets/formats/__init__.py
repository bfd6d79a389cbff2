"""The registry of labelled formats, and the detection of a record's format by its fields."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from triplefx.datasets.examples import Example, LabelWarning
from triplefx.datasets.formats.brat import parse_brat
from triplefx.datasets.formats.common import Record
from triplefx.datasets.formats.doccano import parse_doccano
from triplefx.datasets.formats.entity_pairs import parse_deepke, parse_opennre, parse_tacred
from triplefx.datasets.formats.label_studio import parse_label_studio
from triplefx.datasets.formats.prodigy import parse_prodigy
from triplefx.datasets.formats.semeval import parse_semeval
from triplefx.datasets.formats.token_spans import (
    parse_crossre,
    parse_docred,
    parse_dygie,
    parse_etl_span,
    parse_glirel,
    parse_spert,
)
from triplefx.datasets.formats.triple_lists import (
    parse_casrel,
    parse_copyre,
    parse_duie,
    parse_input_triples,
    parse_spreadsheet_row,
    parse_tplinker,
    parse_triplefx,
)
from triplefx.errors import TfxError
from triplefx.readers.row import find_field
from triplefx.records import is_failed_record


@dataclass(frozen=True)
class Format:
    name: str
    fields: tuple[str, ...]  # a record is in this format if it has all of them
    parse: Callable[[Record], Example | None]  # returns None for a record that is not annotated
    # What a record holds: all of a text's labels, one entity pair, or one annotator's labels.
    scope: Literal["text", "pair", "annotator"] = "text"


TRIPLEFX = Format("triplefx", ("text", "triples"), parse_triplefx)
# The first match is used. serve-batch copies its input's fields and adds `triples`, so the labels
# of any other format take precedence over that field.
FORMATS = (
    Format("CasRel", ("text", "triple_list"), parse_casrel),
    Format("ETL-Span", ("tokens", "spo_details"), parse_etl_span),
    Format("DuIE", ("text", "spo_list"), parse_duie),
    Format("CopyRE", ("sentText", "relationMentions"), parse_copyre),
    Format("TPLinker", ("text", "relation_list"), parse_tplinker),
    Format("GLiREL", ("tokenized_text", "relations"), parse_glirel),
    Format("doccano", ("text", "entities", "relations"), parse_doccano, "annotator"),
    Format("SpERT", ("tokens", "entities", "relations"), parse_spert),
    Format("DyGIE", ("sentences", "relations"), parse_dygie),
    Format("CrossRE", ("sentence", "ner", "relations"), parse_crossre),
    Format("DocRED", ("sents", "vertexSet", "labels"), parse_docred),
    Format("OpenNRE", ("h", "t", "relation"), parse_opennre, "pair"),
    Format("TACRED", ("token", "subj_start", "obj_start", "relation"), parse_tacred, "pair"),
    Format("DeepKE", ("sentence", "head", "relation", "tail"), parse_deepke, "pair"),
    Format("SemEval", ("tagged_sentence", "relation"), parse_semeval, "pair"),
    Format("Prodigy", ("text", "relations"), parse_prodigy, "annotator"),
    Format("Label Studio", ("data", "annotations"), parse_label_studio),
    Format("brat", ("text", "ann"), parse_brat),
    Format("spreadsheet", ("text", "subject", "relation", "object"), parse_spreadsheet_row, "pair"),
    Format("serve-batch", ("text", "input_triples"), parse_input_triples),
    TRIPLEFX,
)
OPTIONAL_FIELDS = (
    "ner", "spans", "answer", "entityMentions", "entity_list",
    "head_offset", "tail_offset", "head_type", "tail_type",
)  # fmt: skip
CANONICAL_FIELDS = {
    field.casefold(): field
    for field in (*OPTIONAL_FIELDS, *(field for format_ in FORMATS for field in format_.fields))
}


def parse_record(
    record: Record, origin: str, text_field: str = "text", is_prediction: bool = False
) -> tuple[Format, Example] | None:
    """Return the record's format and example, or None if it is unannotated or a failed result.

    With `is_prediction`, the `triples` field takes precedence over any labels beside it.
    """
    fields = _normalize_fields(record, text_field)
    candidates = (TRIPLEFX,) if is_prediction and "triples" in fields else FORMATS
    format_ = next((f for f in candidates if all(name in fields for name in f.fields)), None)
    if format_ in (None, TRIPLEFX) and is_failed_record(fields):
        return None
    if format_ is None:
        expected = "\n".join(f"  {f.name}: {', '.join(f.fields)}" for f in candidates)
        raise TfxError(
            f"{origin}: unknown format. This record has: {', '.join(record) or 'no fields'}.\n"
            f"Give it one of these sets of fields (`text_field` names the text):\n{expected}"
        )
    try:
        example = format_.parse(fields)
        if example and example.facts and not example.text.strip():
            raise ValueError("it has a triple and an empty text")
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise TfxError(
            f"{origin}: invalid {format_.name} record: {cause}. docs/data.md describes each format."
        ) from None
    if example is None:
        return None
    example.origin = origin
    if format_ is not TRIPLEFX and "triples" in fields:
        example.warnings.append(LabelWarning("predictions", f"read as {format_.name}"))
    return format_, example


def _normalize_fields(record: Record, text_field: str) -> Record:
    """Respell known field names, and copy the value of `text_field` to `text`."""
    fields = {CANONICAL_FIELDS.get("_".join(k.casefold().split()), k): v for k, v in record.items()}
    fields.update(record)  # an exact name takes precedence over one in another case
    sources = [record]
    if "annotations" in fields and isinstance(fields.get("data"), dict):
        sources.append(fields["data"])  # Label Studio nests the input's columns
    for source in sources:
        if name := text_field if text_field in source else find_field(source, text_field):
            fields["text"] = source[name]
    if not isinstance(fields.get("input_triples"), list):
        fields.pop("input_triples", None)
    return fields
