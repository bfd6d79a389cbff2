"""A replacement for the LLM path extractors of LlamaIndex's `PropertyGraphIndex`."""
# ruff: noqa: E402

import asyncio
from collections.abc import Sequence
from typing import Any

from triplefx.artifacts.loader import ModelName, get_portable_name
from triplefx.errors import import_optional
from triplefx.extractor import Extractor
from triplefx.integrations.property_graph import build_property_graph
from triplefx.records import Triple

import_optional("llama_index.core", "llamaindex", "the LlamaIndex path extractor")

from llama_index.core.bridge.pydantic import ConfigDict, PrivateAttr
from llama_index.core.graph_stores.types import KG_NODES_KEY, KG_RELATIONS_KEY, EntityNode, Relation
from llama_index.core.schema import BaseNode, MetadataMode, TransformComponent


class TriplefxPathExtractor(TransformComponent):
    """An item of `kg_extractors`. It takes the parameters of `Extractor.load`."""

    # The options are fields, since LlamaIndex derives its cache keys and pickles from the fields.
    model_config = ConfigDict(extra="forbid", frozen=True)
    model: str
    backend: str
    precision: str | None = None
    device: str | None = None
    threads: int | None = None
    batch_tokens: int | None = None
    threshold: float | None = None
    relations: list[str] | str | None = None
    _extractor: Extractor = PrivateAttr()

    def __init__(self, model: ModelName = None, backend: str = "auto", **options: Any) -> None:
        super().__init__(**options | {"model": get_portable_name(model), "backend": backend})
        self._extractor = Extractor.load(**dict(self))

    @classmethod
    def class_name(cls) -> str:
        return "TriplefxPathExtractor"

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        """Add entities and relations to each node's metadata, after those of other extractors."""
        texts = [node.get_content(MetadataMode.NONE) for node in nodes]
        for node, triples in zip(nodes, self._extractor.extract(texts), strict=True):
            _add_triples(node, triples)
        return nodes

    async def acall(self, nodes: Sequence[BaseNode], **kwargs: Any) -> Sequence[BaseNode]:
        return await asyncio.to_thread(self, nodes)


def _add_triples(node: BaseNode, triples: list[Triple]) -> None:
    graph, metadata = build_property_graph(triples), dict(node.metadata)
    previous_entities = metadata.pop(KG_NODES_KEY, [])
    previous_relations = metadata.pop(KG_RELATIONS_KEY, [])
    entities = {
        name: EntityNode(name=name, label=entity_type or "entity", properties=metadata)
        for name, entity_type in graph.node_types.items()
    }
    relations = [
        Relation(
            label=edge.relation,
            source_id=entities[edge.source].id,
            target_id=entities[edge.target].id,
            properties=metadata | edge.properties,
        )
        for edge in graph.edges
    ]
    node.metadata[KG_NODES_KEY] = [*previous_entities, *entities.values()]
    node.metadata[KG_RELATIONS_KEY] = [*previous_relations, *relations]
