"""Oracle decoding: the training targets as network outputs, which bounds any model's score."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np

from triplefx.records import Triple
from triplefx.registry import load_component
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.extraction import Extraction
from triplefx.runtime.heads import create_head
from triplefx.runtime.heads.base import count_tokens
from triplefx.runtime.pipeline import Chunk, postprocess
from triplefx.runtime.predictions import Predictions
from triplefx.spec import ModelSpec
from triplefx.stage import Session, Stage
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import get_window_lengths, group_by_length, make_batch
from triplefx.train.targets import UNRESOLVED, Cell, Corpus, DocumentTarget, Target

CERTAIN_LOGIT = np.float32(20)

SpansByQuery = dict[tuple[int, ...], list[Cell]]


def build_gold_tables(
    targets: Sequence[Target], relations: dict[str, int], lengths: np.ndarray, size: int
) -> np.ndarray:
    """The single-table paper's labels, (rows, size, size)."""
    tables = np.zeros((len(targets), size, size), np.bool_)
    for table, target, length in zip(tables, targets, lengths.tolist(), strict=True):
        for (start, last), relation, (object_start, object_last) in target.triples:
            prompt = length + relations[relation]
            table[last, object_last] = table[object_last, last] = True
            table[start : last + 1, prompt] = table[prompt, object_start : object_last + 1] = True
    return tables


def group_cascade_spans(
    rows: Sequence[set[tuple[Cell, str, Cell]]], relations: dict[str, int]
) -> SpansByQuery:
    """The heads of each (row, relation), and the tails of each (row, relation, *head)."""
    spans_by_query: SpansByQuery = {}
    for row, triples in enumerate(rows):
        for head, relation, tail in sorted(triples):
            spans_by_query.setdefault((row, relations[relation]), []).append(head)
            spans_by_query.setdefault((row, relations[relation], *head), []).append(tail)
    return spans_by_query


def build_gold_tags(
    spans_by_query: SpansByQuery, queries: Sequence[Sequence[int]], length: int
) -> np.ndarray:
    tags = np.zeros((len(queries), length, 2), np.bool_)
    for row, query in enumerate(queries):
        for start, last in spans_by_query.get(tuple(query), ()):
            tags[row, start, 0] = tags[row, last, 1] = True
    return tags


def _to_logits(is_positive: np.ndarray) -> np.ndarray:
    return np.where(is_positive, CERTAIN_LOGIT, -CERTAIN_LOGIT)


class OracleSession(ABC):
    """Replaces the network for one batch, and answers from its targets."""

    def __init__(self, spec: ModelSpec, targets: Sequence[Target]) -> None:
        self.spec, self.targets = spec, targets
        self.relations = {name: index for index, name in enumerate(spec.relations)}

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        method = self.score if "states" in inputs else self.encode
        outputs = method(*(inputs[name] for name in stage.inputs))
        return dict(zip(stage.outputs, outputs, strict=True))

    @abstractmethod
    def encode(self, ids: np.ndarray, features: np.ndarray) -> Sequence[Any]:
        """The encoder stage. Its states are whatever `score` needs."""

    @abstractmethod
    def score(self, states: Any, *inputs: np.ndarray) -> Sequence[Any]:
        """Any later stage."""


class TableOracle(OracleSession):
    def encode(self, ids: np.ndarray, features: np.ndarray) -> Sequence[Any]:
        plane = np.zeros((*ids.shape, ids.shape[1]), np.bool_)
        for row, target in enumerate(self.targets):
            for start, last in target.spans:
                plane[row, start, last] = True
        return _to_logits(plane), np.zeros(plane.shape, np.float32), ids.shape[1]

    def score(self, states: Any, *inputs: np.ndarray) -> Sequence[Any]:
        length, (ends, pairs) = states, inputs
        span_indices = {
            (a // length, (a % length, b % length)): i for i, (a, b) in enumerate(ends.tolist())
        }
        pair_indices = {
            (subject, object_): i for i, (subject, object_, _) in enumerate(pairs.tolist())
        }
        is_positive = np.zeros((len(pairs), len(self.relations)), np.bool_)
        types = np.zeros((len(ends), max(1, len(self.spec.entity_types))), np.bool_)
        for (row, cell), span in span_indices.items():
            if (name := self.targets[row].spans[cell]) is not None:
                types[span, self.spec.entity_types.index(name)] = True
        for row, target in enumerate(self.targets):
            for subject, relation, object_ in target.triples:
                key = span_indices.get((row, subject)), span_indices.get((row, object_))
                if key in pair_indices:
                    is_positive[pair_indices[key], self.relations[relation]] = True
        return _to_logits(is_positive), _to_logits(types)


class PaperOracle(OracleSession):
    def encode(self, ids: np.ndarray, features: np.ndarray) -> Sequence[Any]:
        lengths = count_tokens(features) - len(self.relations)
        tables = _to_logits(build_gold_tables(self.targets, self.relations, lengths, ids.shape[1]))
        return tables, tables

    def score(self, states: Any, *inputs: np.ndarray) -> Sequence[Any]:
        return (states,)


class CascadeOracle(OracleSession):
    def encode(self, ids: np.ndarray, features: np.ndarray) -> Sequence[Any]:
        spans_by_query = group_cascade_spans(
            [target.triples for target in self.targets], self.relations
        )
        is_positive = np.zeros((len(ids), len(self.relations)), np.bool_)
        for query in spans_by_query:
            is_positive[query[:2]] = True
        return _to_logits(is_positive), spans_by_query

    def score(self, states: Any, *inputs: np.ndarray) -> Sequence[Any]:
        spans_by_query, (state_indices, _, relations, *heads) = states, inputs
        length = state_indices.shape[1]
        queries = np.column_stack(
            [state_indices[:, 0] // length, relations, *(h % length for h in heads)]
        )
        return (_to_logits(build_gold_tags(spans_by_query, queries.tolist(), length)),)


class DocumentOracle(TableOracle):
    """A span's vector starts with its text's index and its entity."""

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        if "vectors" not in inputs:
            return super().run(stage, **inputs)
        return dict(zip(stage.outputs, self.score_mentions(inputs["vectors"]), strict=True))

    def score(self, states: Any, *inputs: np.ndarray) -> Sequence[Any]:
        vectors = np.zeros((len(inputs[0]), 1 + self.spec.architecture.pair_width), np.float32)
        for vector, (first, last) in zip(vectors, inputs[0].tolist(), strict=True):
            target, cell = self.targets[first // states], (first % states, last % states)
            vector[:3] = (
                cell in target.references,
                target.document.text_index,
                target.entities[cell],
            )
        return *super().score(states, *inputs), vectors

    def score_mentions(self, vectors: np.ndarray) -> Sequence[Any]:
        entities, length = vectors[:, :, 1].astype(np.int64), vectors.shape[1]
        is_positive = np.zeros((len(vectors), length, length, len(self.relations)), np.bool_)
        for row, text_index in enumerate(vectors[:, 0, 0].astype(np.int64).tolist()):
            for subject, relation, object_ in self.documents[text_index].facts:
                cells = np.outer(entities[row] == subject, entities[row] == object_)
                is_positive[row, :, :, self.relations[relation]] |= cells
        is_same = (entities[:, :, None] == entities[:, None]) & (entities != UNRESOLVED)[:, None]
        return _to_logits(is_positive), _to_logits(is_same) * (1 - np.eye(length, dtype=np.float32))

    @cached_property
    def documents(self) -> dict[int, DocumentTarget]:
        return {target.document.text_index: target.document for target in self.targets}


class OracleBackend(Backend):
    name, precision = "oracle", "fp32"

    def __init__(self, session: Session) -> None:
        self.session = session

    def acquire_session(self) -> AbstractContextManager[Session]:
        return nullcontext(self.session)

    def close(self) -> None:
        pass


def decode_gold(corpus: Corpus, tokenizer: TextTokenizer, spec: ModelSpec) -> list[list[Triple]]:
    head, lengths = create_head(spec), get_window_lengths(corpus.windows)
    create_session = partial(load_component(spec.kind, "oracle"), spec)
    thresholds, parts = np.zeros(len(spec.relations), np.float32), []
    for group in group_by_length(lengths + spec.prompt_count, 4096) if spec.relations else []:
        batch = make_batch(tokenizer, corpus.tokens, corpus.windows[group], int(lengths[group[0]]))
        session = create_session([corpus.targets[i] for i in group])
        parts.append(head.decode(session, batch, thresholds))
    texts = [example.text for example in corpus.examples]
    chunk = Chunk(range(len(texts)), [0] * len(texts), corpus.tokens, [])
    backend = OracleBackend(create_session(corpus.targets))
    predictions = head.decode_chunk(backend, map, Predictions.concatenate(parts), thresholds)
    extraction = Extraction.merge([postprocess(chunk, predictions)])
    return extraction.build_triples(spec, texts)
