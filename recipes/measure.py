"""Measure a model as docs/model-card.md reports it.

python -m recipes.measure DATA_DIRECTORY [--model bundled] [--split dev]
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recipes.editing import map_entities, split_sentences
from recipes.rewriting import find_main_clause, rewrite_clause
from recipes.sources import CEO, NEW_RELATIONS, clean_mentions, read_core, read_knowledgenet
from triplefx import Extractor
from triplefx.datasets.examples import Example
from triplefx.datasets.labelled import read_examples
from triplefx.evaluation.evaluate import Evaluation, evaluate
from triplefx.evaluation.scoring import LOWEST_THRESHOLD, Score, compute_relation_scores
from triplefx.text.pronouns import PRONOUNS

BIN_COUNT = 10
REWRITES_PER_CLAUSE = 3


def format_score(score: Score) -> str:
    figures = (100 * value for value in (score.precision, score.recall, score.f1))
    return "P {:.1f}  R {:.1f}  F1 {:.1f}".format(*figures) + f"  ({score.gold} facts)"


def run_evaluation(
    extractor: Extractor, examples: Sequence[Example], relations: Sequence[str]
) -> Evaluation:
    predictions = extractor.extract([e.text for e in examples], threshold=LOWEST_THRESHOLD)
    return evaluate(examples, predictions, threshold=extractor.threshold, relations=relations)


def compute_calibration_error(evaluation: Evaluation, threshold: float) -> float:
    """The expected calibration error of the facts that reach `threshold`, in bins of 0.1."""
    scores, labels = np.transpose(
        [
            (score, key in gold)
            for gold, found in zip(evaluation.gold, evaluation.scores, strict=True)
            for key, score in found.items()
            if score >= threshold
        ]
    )
    bins = (scores * BIN_COUNT).astype(int).clip(max=BIN_COUNT - 1)
    return float(np.abs(np.bincount(bins, scores - labels)).sum() / len(scores))


def convert_case(example: Example, name: str) -> Example:
    """Labels and predictions are then compared by the converted text."""

    def convert(text: str) -> str:
        return "".join(d if len(d := getattr(c, name)()) == 1 else c for c in text)

    converted = map_entities(example, lambda entity: replace(entity, text=convert(entity.text)))
    return replace(converted, text=convert(example.text))


def measure_denials(extractor: Extractor, documents: Sequence[Example]) -> Iterator[str]:
    """The share of a clause's facts that are reported, after each kind of rewrite."""
    sentences = [sentence for document in documents for sentence in split_sentences(document)]
    clauses = [clause for sentence in sentences if (clause := find_main_clause(sentence))]
    clauses, generator = clauses * REWRITES_PER_CLAUSE, random.Random(0)
    for name, is_factual, is_held_out in (
        ("asserted", True, False),
        ("denied, in trained wording", False, False),
        ("denied, in held-out wording", False, True),
    ):
        found = extractor.extract(
            rewrite_clause(*clause, generator, is_factual, is_held_out).text for clause in clauses
        )
        reported = [
            any(
                triple.relation == fact.relation
                and all(
                    span.text in {clause.text[slice(*m)] for m in entity.mentions}
                    for span, entity in (
                        (triple.subject, fact.subject),
                        (triple.object, fact.object),
                    )
                )
                for triple in triples
            )
            for (clause, _, facts), triples in zip(clauses, found, strict=True)
            for fact in facts
        ]
        yield f"{name}: {100 * np.mean(reported):.1f}% of {len(reported)} facts reported"


def measure_new_relations(extractor: Extractor, data_directory: Path, split: str) -> Iterator[str]:
    """CORE is scored on its judged pairs, and KnowledgeNet on whole sentences. Those in which an
    argument is a pronoun or a description are left out, as no name resolves it."""
    core = [replace(clean_mentions(e), complete=False) for e in read_core(data_directory, split)]
    ceo = [e for e in read_knowledgenet(data_directory, split) if CEO not in e.unknown_relations]
    for examples, relations in ((core, sorted(NEW_RELATIONS - {CEO})), (ceo, [CEO])):
        named = [
            example
            for example in examples
            if not example.references and not any(e.text in PRONOUNS for e in example.entities)
        ]
        result = run_evaluation(extractor, named, relations)
        for relation, score in compute_relation_scores(result.gold, result.predicted).items():
            yield f"{relation}: {format_score(score)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--split", choices=("dev", "test"), default="dev")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    wiki = options.data_directory / "wiki"
    extractor = Extractor.load(options.model, threads=options.threads)
    relations = [name for name in extractor.spec.relations if name not in NEW_RELATIONS]

    documents = read_examples(wiki / f"documents-{options.split}.json.gz")
    result = run_evaluation(extractor, documents, relations)
    print(f"documents: {format_score(result.score)}")
    for threshold in (extractor.threshold, LOWEST_THRESHOLD):
        error = compute_calibration_error(result, threshold)
        print(f"expected calibration error from {threshold}: {error:.3f}")
    sentences = read_examples(wiki / f"{options.split}.jsonl")
    print(f"sentences: {format_score(run_evaluation(extractor, sentences, relations).score)}")
    for name in ("lower", "upper"):
        converted = [convert_case(example, name) for example in sentences]
        print(f"{name} case: {format_score(run_evaluation(extractor, converted, relations).score)}")
    print(*measure_denials(extractor, documents), sep="\n")
    print(*measure_new_relations(extractor, options.data_directory, options.split), sep="\n")


if __name__ == "__main__":
    main()
