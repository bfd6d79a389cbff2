"""Spans, triples, entities and documents, and their JSON layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, unsafe_hash=True)
class Span:
    """An entity mention. `start` and `end` count code points of the text as it was given."""

    text: str
    start: int
    end: int
    type: str | None = None
    name: str | None = None  # from a document model: its entity's fullest mention in the text

    def to_dict(self) -> dict[str, Any]:
        fields = {"text": self.text, "start": self.start, "end": self.end}
        if self.type is not None:
            fields["type"] = self.type
        if self.name is not None:
            fields["name"] = self.name
        return fields


@dataclass(slots=True, unsafe_hash=True)
class Triple:
    subject: Span
    relation: str
    object: Span
    score: float
    page: int | None = field(default=None, repr=False)  # of a PDF, from 1

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "subject": self.subject.to_dict(),
            "relation": self.relation,
            "object": self.object.to_dict(),
            "score": self.score,
        }
        if self.page is not None:
            fields["page"] = self.page
        return fields


@dataclass(slots=True)
class Entity:
    """The mentions of one entity in a document, in reading order."""

    name: str
    type: str | None
    mentions: list[Span]


@dataclass(slots=True)
class Document:
    """A text with its entities and triples. A notebook displays it as HTML."""

    text: str
    entities: list[Entity]
    triples: list[Triple]

    def __repr__(self) -> str:
        """A summary, since a notebook stores this beside the HTML."""
        text = self.text if len(self.text) <= 60 else self.text[:60] + "…"
        return f"<Document {text!r}, entities: {len(self.entities)}, triples: {len(self.triples)}>"

    def _repr_html_(self) -> str:
        from triplefx.notebook import render_document

        return render_document(self)


def get_entity_name(span: Span) -> str:
    """The span's `name` if it has one, else its `text`, with whitespace collapsed."""
    return " ".join((span.name or span.text).split())


def is_failed_record(fields: Mapping[str, Any]) -> bool:
    """Whether a result record reports an `error` instead of `triples` (null in Parquet)."""
    return fields.get("triples") is None and fields.get("error") is not None
