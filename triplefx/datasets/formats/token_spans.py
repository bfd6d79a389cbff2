"""Formats that list a tokenized text's entities and relations by token index."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

from triplefx.datasets.examples import Entity, Example, find_closest_pair
from triplefx.datasets.formats.common import Record, TokenizedText, create_example, get_item


def parse_etl_span(record: Record) -> Example:
    tokens = TokenizedText(record["tokens"])
    triples = (
        (tokens.create_entity(*row[:3]), row[3], tokens.create_entity(*row[4:]))
        for row in record["spo_details"]
    )
    return create_example(tokens.text, triples)


def parse_spert(record: Record) -> Example:
    tokens = TokenizedText(record["tokens"])
    entities = [
        tokens.create_entity(e["start"], e["end"], e.get("type")) for e in record["entities"]
    ]
    triples = (
        (get_item(entities, r["head"]), r["type"], get_item(entities, r["tail"]))
        for r in record["relations"]
    )
    return create_example(tokens.text, triples, entities)


def parse_dygie(record: Record) -> Example:
    """Token indices count from the start of the document."""
    entity_rows = list(chain.from_iterable(record.get("ner", [])))
    relation_rows = list(chain.from_iterable(record["relations"]))
    return _parse_inclusive_spans(_join_sentences(record["sentences"]), entity_rows, relation_rows)


def parse_crossre(record: Record) -> Example:
    tokens = TokenizedText(record["sentence"])
    return _parse_inclusive_spans(tokens, record["ner"], record["relations"])


def parse_glirel(record: Record) -> Example:
    relation_rows = []
    for relation in record["relations"]:
        head, tail = relation["head"]["position"], relation["tail"]["position"]
        relation_rows.append([head[0], head[-1], tail[0], tail[-1], relation["relation_text"]])
    # GLiREL ignores the third item of a `ner` row, so it is often a Wikidata id and not a type.
    entity_rows = [
        [first, last, None if str(label).removeprefix("Q").isdecimal() else label]
        for first, last, label, *_ in record.get("ner", [])
    ]
    tokens = TokenizedText(record["tokenized_text"])
    return _parse_inclusive_spans(tokens, entity_rows, relation_rows)


def parse_docred(record: Record) -> Example:
    """`rel_info`, which the file reader adds, maps relation ids to names."""
    sentences, relation_names = record["sents"], record.get("rel_info", {})
    tokens = _join_sentences(sentences)
    sentence_starts = list(accumulate(map(len, sentences), initial=0))[:-1]

    def parse_mention(mention: Record) -> Entity:
        offset, (start, end) = get_item(sentence_starts, mention["sent_id"]), mention["pos"]
        return tokens.create_entity(offset + start, offset + end, mention.get("type"))

    def parse_cluster(cluster_id: int, vertex: list[Record]) -> Entity:
        members = list(map(parse_mention, vertex))
        mentions = tuple(sorted({member.mentions[0] for member in members}))
        return replace(get_item(members, 0), mentions=mentions, cluster_id=cluster_id)

    entities = [parse_cluster(index, vertex) for index, vertex in enumerate(record["vertexSet"])]

    def parse_label(label: Record) -> tuple[Entity, str, Entity]:
        """Each entity's `text` is that of its mention in the closest pair."""
        head, tail = get_item(entities, label["h"]), get_item(entities, label["t"])
        names = [tokens.text[a:b] for a, b in find_closest_pair(head.mentions, tail.mentions)]
        relation = relation_names.get(label["r"], label["r"])
        return replace(head, text=names[0]), relation, replace(tail, text=names[1])

    return create_example(tokens.text, map(parse_label, record["labels"]), entities)


def _join_sentences(sentences: Sequence[Sequence[str]]) -> TokenizedText:
    if any(isinstance(sentence, str) for sentence in sentences):
        raise TypeError("expected a list of tokens for each sentence, found a string")
    return TokenizedText(list(chain.from_iterable(sentences)))


def _parse_inclusive_spans(
    tokens: TokenizedText, entity_rows: list[list[Any]], relation_rows: list[list[Any]]
) -> Example:
    """Rows start with [first, last, type] and [first, last, first, last, relation]."""
    types = {(row[0], row[1]): row[2] for row in entity_rows}

    def parse_entity(first: int, last: int) -> Entity:
        return tokens.create_entity_inclusive(first, last, types.get((first, last)))

    triples = ((parse_entity(*row[:2]), row[4], parse_entity(*row[2:4])) for row in relation_rows)
    return create_example(tokens.text, triples, (parse_entity(*span) for span in types))
