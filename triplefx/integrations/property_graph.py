"""The nodes and edges of one text, as the graph frameworks need them."""

from collections.abc import Iterable
from dataclasses import dataclass

from triplefx.records import Triple, get_entity_name


@dataclass(frozen=True)
class Edge:
    source: str
    relation: str
    target: str
    properties: dict[str, float]  # scalars only, as graph databases require


@dataclass(frozen=True)
class PropertyGraph:
    node_types: dict[str, str | None]  # by node name
    edges: list[Edge]


def build_property_graph(triples: Iterable[Triple]) -> PropertyGraph:
    """One node for each name, with the type of its first span. One edge for each fact, with the
    score and offsets of its highest-scoring triple."""
    node_types: dict[str, str | None] = {}
    edges: dict[tuple[str, str, str], Edge] = {}
    for triple in triples:
        source, target = get_entity_name(triple.subject), get_entity_name(triple.object)
        node_types.setdefault(source, triple.subject.type)
        node_types.setdefault(target, triple.object.type)
        key = source, triple.relation, target
        if key not in edges or triple.score > edges[key].properties["score"]:
            properties = {
                "score": triple.score,
                "subject_start": triple.subject.start,
                "subject_end": triple.subject.end,
                "object_start": triple.object.start,
                "object_end": triple.object.end,
            }
            edges[key] = Edge(*key, properties)
    return PropertyGraph(node_types, list(edges.values()))
