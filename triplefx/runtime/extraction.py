"""The result for some texts, as arrays of character offsets, and its conversion to objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from triplefx.records import Document, Entity, Span, Triple, get_entity_name
from triplefx.runtime.predictions import concatenate_records
from triplefx.spec import ModelSpec

SPAN_FIELDS = ("start", "end", "type", "name_start", "name_end")  # `name_end` is 0 for no name
ROLES = ("subject", "object")
SPAN = np.dtype(
    [(field, np.int32) for field in ("text", *SPAN_FIELDS, "block_offset")]
    + [("hash", np.uint64)],  # of its characters
    align=True,
)
TRIPLE = np.dtype(
    [("text", np.int32), ("relation", np.int32)]
    + [(f"{role}_{field}", np.int32) for role in ROLES for field in SPAN_FIELDS]
    + [("score", np.int32)]  # in units of 1 / SCORE_SCALE
)
KEY = np.dtype("S12")  # a text, a start and an end, compared as bytes
SCORE_SCALE = 10_000
READING_ORDER = ("text", "subject_start", "subject_end", "object_start", "object_end", "relation")


@dataclass(frozen=True)
class Extraction:
    mentions: np.ndarray  # SPAN, in any order. Overlapping windows repeat some
    triples: np.ndarray  # TRIPLE

    @classmethod
    def merge(cls, parts: Sequence["Extraction"]) -> "Extraction":
        """Put the triples in reading order. Of one that several windows found, keep the best."""
        parts = parts or [cls(np.empty(0, SPAN), np.empty(0, TRIPLE))]
        triples = concatenate_records([part.triples for part in parts])
        if len(triples) > 1:
            keys = np.array([triples[field] for field in reversed(READING_ORDER)])
            order = np.lexsort([-triples["score"], *keys])
            keys, is_first = keys.take(order, 1), np.ones(len(order), np.bool_)
            is_first[1:] = (keys[:, 1:] != keys[:, :-1]).any(0)
            triples = triples.take(order[is_first])
        mentions = concatenate_records([part.mentions for part in parts])
        if mentions["block_offset"].any() and mentions["name_end"].any():
            _extend_names(mentions, triples)
        return cls(mentions, triples)

    def build_triples(self, spec: ModelSpec, texts: Sequence[str]) -> list[list[Triple]]:
        types: Sequence[str | None] = spec.entity_types or [None]
        results: list[list[Triple]] = [[] for _ in texts]
        for index, relation, a, b, t, c, d, e, f, u, g, h, score in self.triples.tolist():
            text = texts[index]
            results[index].append(
                Triple(
                    Span(text[a:b], a, b, types[t], text[c:d] or None),
                    spec.relations[relation],
                    Span(text[e:f], e, f, types[u], text[g:h] or None),
                    score / SCORE_SCALE,
                )
            )
        return results

    def build_documents(self, spec: ModelSpec, texts: Sequence[str]) -> list[Document]:
        """Mentions with the same name are one entity, which has the type of the first."""
        types: Sequence[str | None] = spec.entity_types or [None]
        entities: list[dict[str, Entity]] = [{} for _ in texts]
        unique = {row[:3]: row[3:6] for row in self.mentions.tolist()}
        for (index, start, end), (type_index, *bounds) in sorted(unique.items()):
            text = texts[index]
            span = Span(
                text[start:end], start, end, types[type_index], text[slice(*bounds)] or None
            )
            name = get_entity_name(span)
            entities[index].setdefault(name, Entity(name, span.type, [])).mentions.append(span)
        triples = self.build_triples(spec, texts)
        return [
            Document(t, list(e.values()), f)
            for t, e, f in zip(texts, entities, triples, strict=True)
        ]


def _extend_names(mentions: np.ndarray, triples: np.ndarray) -> None:
    """Where a name is a mention in another block of its text, it takes the longer name there."""
    words = mentions["hash"] + mentions["text"].astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    order = np.lexsort(
        [mentions["name_start"], mentions["name_start"] - mentions["name_end"], words]
    )
    fullest = mentions[order[np.searchsorted(words[order], words)]]  # for each mention's words

    def get_keys(array: np.ndarray, start: str, end: str) -> np.ndarray:
        return np.column_stack([array["text"], array[start], array[end]]).view(KEY)[:, 0]

    spans = get_keys(mentions, "start", "end")
    by_span = np.argsort(spans)
    for array, prefix in ((mentions, ""), *((triples, f"{role}_") for role in ROLES)):
        names = get_keys(array, f"{prefix}name_start", f"{prefix}name_end")
        indices = by_span[np.searchsorted(spans[by_span], names).clip(max=len(spans) - 1)]
        is_found = spans[indices] == names
        for field in ("name_start", "name_end"):
            array[prefix + field][is_found] = fullest[field][indices[is_found]]


def find_pages(page_starts: Sequence[int], triples: np.ndarray) -> np.ndarray:
    """The page, from 1, of each triple: that of its later span, where its statement is whole."""
    offsets = np.maximum(triples["subject_start"], triples["object_start"])
    pages: np.ndarray = np.searchsorted(page_starts, offsets, "right")
    return pages
