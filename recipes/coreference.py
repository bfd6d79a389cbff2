"""TNE and GAP, whose coreference labels are attached to the names that a model finds."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from recipes.editing import add_references, find_references, map_entities
from recipes.sources import label_text, read_records
from triplefx import Extractor
from triplefx.datasets.examples import Entity, Example, Mention

PREPOSITION = re.compile(r"\b(?:of|in|for|from|at|to|on|with|by|and)\b|'s\b")


def read_tne(data_directory: Path, extractor: Extractor, count: int) -> Iterator[Example]:
    """A name belongs to the cluster of a noun phrase of which it is the head."""
    for record in read_records(data_directory / "coreference/tne-train.jsonl.gz")[:count]:
        example = label_text(Example(record["text"], []), extractor)
        phrases = {(a, b): i for i, cluster in enumerate(record["clusters"]) for a, b in cluster}
        clusters = {m: phrases[m] for m in find_references(example) if m in phrases}
        for start, end in (entity.mentions[0] for entity in example.entities):
            for (a, b), cluster in phrases.items():
                if a <= start and b == end and not PREPOSITION.search(example.text, a, start):
                    clusters[start, end] = cluster
        yield _merge_clusters(example, clusters, len(record["clusters"]))


def read_gap(data_directory: Path, extractor: Extractor, count: int) -> Iterator[Example]:
    """Names that share a word with the pronoun's antecedent alone are the same person."""
    records = read_records(data_directory / "coreference/gap-train.jsonl.gz")
    for record in [record for record in records if record["is"]][:count]:
        text, spans = record["text"], [*record["is"], *record["is_not"]]
        people = [Entity(text[a:b], ((a, b),), "PER") for a, b in spans]
        example = label_text(Example(text, [], people, complete=False), extractor)
        words = set(people[0].text.split())
        others = {person.text for person in people[1:]}
        clusters = {
            entity.mentions[0]: 0
            for entity in example.entities
            for own in [set(entity.text.split())]
            if entity.type == "PER" and entity.text not in others and (own <= words or words <= own)
        }
        start, end = record["pronoun"]
        yield _merge_clusters(example, clusters | {(start, end): 0}, 1, only_labelled=True)


def _merge_clusters(
    example: Example, clusters: dict[Mention, int], count: int, only_labelled: bool = False
) -> Example:
    """Equal names are one entity. Any other name is an entity alone, unless `only_labelled`."""
    by_name = {example.text[slice(*m)]: c for m, c in reversed(clusters.items())}
    mentions: dict[int, list[Mention]] = {}
    for index, entity in enumerate(example.entities):
        cluster = by_name.setdefault(entity.text, count + index)
        mentions.setdefault(cluster, []).append(entity.mentions[0])

    def merge(entity: Entity) -> Entity:
        cluster = by_name[entity.text]
        cluster_id = None if only_labelled and cluster >= count else cluster
        return replace(entity, mentions=tuple(sorted(mentions[cluster])), cluster_id=cluster_id)

    return add_references(map_entities(example, merge), clusters)
