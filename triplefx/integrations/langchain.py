"""A replacement for LangChain's `LLMGraphTransformer`."""
# ruff: noqa: E402

import asyncio
import re
from collections.abc import Iterable
from typing import Any

from triplefx.artifacts.loader import ModelName
from triplefx.errors import import_optional
from triplefx.extractor import Extractor
from triplefx.integrations.property_graph import build_property_graph
from triplefx.records import Triple

import_optional("langchain_neo4j", "langchain", "the LangChain graph transformer")

from langchain_core.documents import Document
from langchain_neo4j.graphs.graph_document import GraphDocument, Node, Relationship


class TriplefxGraphTransformer:
    """Converts documents to graph documents. It takes the parameters of `Extractor.load`.

    The methods are those of `LLMGraphTransformer`. Their `config` is for an LLM, and is ignored.
    """

    def __init__(self, model: ModelName = None, backend: str = "auto", **options: Any) -> None:
        self.extractor = Extractor.load(model, backend, **options)

    def convert_to_graph_documents(
        self, documents: Iterable[Document], config: object = None
    ) -> list[GraphDocument]:
        documents = list(documents)
        results = self.extractor.extract([document.page_content for document in documents])
        return list(map(_build_graph_document, documents, results))

    async def aconvert_to_graph_documents(
        self, documents: Iterable[Document], config: object = None
    ) -> list[GraphDocument]:
        return await asyncio.to_thread(self.convert_to_graph_documents, documents)

    def process_response(self, document: Document, config: object = None) -> GraphDocument:
        return self.convert_to_graph_documents([document])[0]

    async def aprocess_response(self, document: Document, config: object = None) -> GraphDocument:
        return await asyncio.to_thread(self.process_response, document)


def _build_graph_document(source: Document, triples: list[Triple]) -> GraphDocument:
    graph = build_property_graph(triples)
    nodes = {
        name: Node(id=name, type=node_type or "Node")
        for name, node_type in graph.node_types.items()
    }
    relationships = [
        Relationship(
            source=nodes[edge.source],
            target=nodes[edge.target],
            type=re.sub(r"\W+", "_", edge.relation).strip("_").upper(),  # Cypher's convention
            properties={"relation": edge.relation, **edge.properties},
        )
        for edge in graph.edges
    ]
    return GraphDocument(nodes=list(nodes.values()), relationships=relationships, source=source)
