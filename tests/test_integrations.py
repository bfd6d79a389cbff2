"""The spaCy, LangChain and LlamaIndex adapters, against the real libraries."""

import asyncio
import importlib
import pickle
import socket
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
import spacy
from langchain_core.documents import Document as LangChainDocument
from langchain_neo4j import Neo4jGraph
from llama_index.core import Document as LlamaDocument
from llama_index.core import PropertyGraphIndex
from llama_index.core.graph_stores.types import KG_NODES_KEY, KG_RELATIONS_KEY, EntityNode
from llama_index.core.ingestion.pipeline import get_transformation_hash
from llama_index.core.llms import MockLLM
from llama_index.core.schema import TextNode
from spacy.tokens import Doc, DocBin

from tests.python_api_fixtures import BUNDLE, FACTS, TEXT, TEXT_WITHOUT_FACTS, get_facts
from triplefx import Span, TfxError, Triple
from triplefx.integrations.langchain import TriplefxGraphTransformer
from triplefx.integrations.llamaindex import TriplefxPathExtractor
from triplefx.integrations.property_graph import build_property_graph

OPTIONS = {"model": str(BUNDLE), "threads": 1}


@pytest.fixture(autouse=True)
def assert_no_network_access(monkeypatch):
    """Every HTTP client resolves its host first. The libraries may suppress the exception."""
    resolve_host = Mock(side_effect=OSError("network access in a test"))
    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)
    yield
    resolve_host.assert_not_called()


@pytest.mark.parametrize(
    ("extra", "module"), [("langchain", "langchain_neo4j"), ("llamaindex", "llama_index.core")]
)
def test_a_missing_library_names_its_extra(extra, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"triplefx.integrations.{extra}")
    with pytest.raises(TfxError, match=rf"\[{extra}\]"):
        importlib.import_module(f"triplefx.integrations.{extra}")


def test_a_graph_merges_on_names_and_keeps_the_best_evidence():
    named = SimpleNamespace(text="Venn", name="Tom Venn", start=40, end=44, type="ORG")
    city = Span("Ghent", 18, 23, "LOC")
    subjects = [Span("Tom\nVenn", 0, 8, "PER"), named, Span("Tom Venn", 60, 68, "PER")]
    graph = build_property_graph(
        Triple(subject, "born_in", city, score)
        for subject, score in zip(subjects, (0.6, 0.9, 0.7), strict=True)
    )
    assert graph.node_types == {"Tom Venn": "PER", "Ghent": "LOC"}
    (edge,) = graph.edges
    assert (edge.source, edge.relation, edge.target) == FACTS[0]
    assert (edge.properties["score"], edge.properties["subject_start"]) == (0.9, 40)


def create_pipeline(**options):
    nlp = spacy.blank("en")
    nlp.add_pipe("triplefx", config=OPTIONS | options)
    return nlp


@pytest.fixture(scope="module")
def nlp():
    return create_pipeline()


def test_spacy_finds_the_component_and_other_pipelines_are_unaffected():
    program = """if True:
        import sys, spacy
        nlp = spacy.blank("en")
        assert "numba" not in sys.modules and not spacy.tokens.Doc.has_extension("triples")
        nlp.add_pipe("triplefx")
        for triple in nlp("Ines Okoro was born in Lagos.")._.triples:
            print(triple.subject.text, triple.relation, triple.object.text)
    """
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "Ines Okoro place of birth Lagos" in output


def test_spacy_offsets_index_the_doc(nlp):
    doc = nlp(f"It rained 😀 all week.\n\n  {TEXT}")
    assert doc._.triples == nlp.get_pipe("triplefx").extractor.extract(doc.text)
    assert [doc.char_span(t.object.start, t.object.end).text for t in doc._.triples] == [
        "Ghent",
        "Norvale Rail",
    ]
    assert nlp("")._.triples == []
    assert nlp.make_doc(TEXT)._.triples is None


def test_spacy_pipe_extracts_in_batches(nlp):
    extractor = nlp.get_pipe("triplefx").extractor
    with patch.object(extractor, "extract", wraps=extractor.extract) as extract:
        docs = list(nlp.pipe([TEXT, "", TEXT_WITHOUT_FACTS, TEXT, TEXT], batch_size=3))
    assert [len(call.args[0]) for call in extract.call_args_list] == [3, 2]
    assert [get_facts(doc._.triples) for doc in docs] == [FACTS, [], [], FACTS, FACTS]


def test_spacy_runs_in_several_processes(nlp):
    docs = nlp.pipe([TEXT, TEXT_WITHOUT_FACTS, TEXT], n_process=2, batch_size=1)
    assert [get_facts(doc._.triples) for doc in docs] == [FACTS, [], FACTS]


def test_spacy_docs_keep_their_triples_when_serialised(nlp):
    doc = nlp(TEXT)
    doc_bin = DocBin().from_bytes(DocBin(docs=[doc], store_user_data=True).to_bytes())
    copies = [
        Doc(nlp.vocab).from_bytes(doc.to_bytes()),
        next(doc_bin.get_docs(nlp.vocab)),
        pickle.loads(pickle.dumps(doc)),
    ]
    assert get_facts(doc._.triples) == FACTS
    assert [copy._.triples for copy in copies] == [doc._.triples] * 3


def test_a_saved_spacy_pipeline_keeps_its_options(tmp_path):
    create_pipeline(relations=["works_for"]).to_disk(tmp_path / "pipeline")
    assert get_facts(spacy.load(tmp_path / "pipeline")(TEXT)._.triples) == FACTS[1:]


def test_another_spacy_extension_of_the_same_name_is_not_replaced():
    with patch.dict(spacy.tokens.underscore.Underscore.doc_extensions):
        Doc.set_extension("triples", default="other", force=True)
        with pytest.raises(TfxError, match="already defined"):
            create_pipeline()


@pytest.fixture(scope="module")
def transformer():
    return TriplefxGraphTransformer(**OPTIONS)


def test_langchain_gets_a_graph_document_for_each_document(transformer):
    documents = [LangChainDocument(""), LangChainDocument(f"{TEXT} {TEXT}", metadata={"id": "a"})]
    empty, graph = transformer.convert_to_graph_documents(iter(documents))
    assert (empty.nodes, empty.relationships, graph.source) == ([], [], documents[1])
    assert [(node.id, node.type) for node in graph.nodes] == [
        ("Tom Venn", "PER"),
        ("Ghent", "LOC"),
        ("Norvale Rail", "ORG"),
    ]
    assert [(r.source.id, r.properties["relation"], r.target.id) for r in graph.relationships] == (
        FACTS
    )
    assert asyncio.run(transformer.aconvert_to_graph_documents(documents)) == [empty, graph]
    assert asyncio.run(transformer.aprocess_response(documents[1], config={})) == graph


def test_langchains_neo4j_store_accepts_the_graph_documents():
    transformer = TriplefxGraphTransformer("bundled", threads=1, relations=["place of birth"])
    documents = [LangChainDocument("Ines Okoro was born in Lagos.")]
    store = Mock(spec=Neo4jGraph)
    Neo4jGraph.add_graph_documents(store, transformer.convert_to_graph_documents(documents), True)
    nodes, (edge,) = (call.args[1]["data"] for call in store.query.call_args_list)
    assert [node["id"] for node in nodes] == ["Ines Okoro", "Lagos"]
    assert (edge["source"], edge["type"], edge["target"]) == (
        "Ines Okoro",
        "PLACE_OF_BIRTH",
        "Lagos",
    )
    assert {type(value) for value in edge["properties"].values()} == {str, int, float}


@pytest.fixture(scope="module")
def path_extractor():
    return TriplefxPathExtractor(**OPTIONS)


@pytest.mark.parametrize("use_async", [True, False])
def test_llamaindex_builds_and_saves_a_property_graph(path_extractor, use_async):
    documents = [
        LlamaDocument(text=TEXT, metadata={"title": "Ada Venn was born in Porto."}),
        LlamaDocument(text=TEXT_WITHOUT_FACTS),
    ]
    index = PropertyGraphIndex.from_documents(
        documents,
        kg_extractors=[path_extractor],
        llm=MockLLM(),
        embed_kg_nodes=False,
        use_async=use_async,
    )
    index.property_graph_store.persist("graph.json")
    store = type(index.property_graph_store).from_persist_path("graph.json")
    triplets = sorted(store.graph.get_triplets(), key=lambda triplet: triplet[1].label)
    assert [(s.name, r.label, o.name) for s, r, o in triplets] == FACTS  # none from the metadata
    subject, relation, _ = triplets[0]
    assert (subject.label, relation.properties["title"]) == ("PER", "Ada Venn was born in Porto.")
    (chunk,) = store.get_llama_nodes([relation.properties["triplet_source_id"]])
    start, end = relation.properties["object_start"], relation.properties["object_end"]
    assert chunk.text[start:end] == "Ghent"


def test_llamaindex_keeps_the_output_of_earlier_extractors(path_extractor):
    (node,) = path_extractor([TextNode(text=TEXT, metadata={KG_NODES_KEY: [EntityNode(name="x")]})])
    names = [entity.name for entity in node.metadata[KG_NODES_KEY]]
    assert names == ["x", "Tom Venn", "Ghent", "Norvale Rail"]
    assert KG_NODES_KEY not in node.metadata[KG_RELATIONS_KEY][0].properties


def test_llamaindex_caches_and_pickles_by_the_options(path_extractor):
    filtered = TriplefxPathExtractor(**OPTIONS, relations=["born_in"])
    assert get_transformation_hash([], filtered) != get_transformation_hash([], path_extractor)
    for copy in (pickle.loads(pickle.dumps(filtered)), filtered.from_dict(filtered.to_dict())):
        (node,) = copy([TextNode(text=TEXT)])
        assert [relation.label for relation in node.metadata[KG_RELATIONS_KEY]] == ["born_in"]
    with pytest.raises(ValueError, match="treshold"):
        TriplefxPathExtractor(**OPTIONS, treshold=0.9)
