"""tfx eval"""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from triplefx.cli.findings import summarize_findings
from triplefx.cli.model import load_extractor
from triplefx.cli.output import create_progress_bar, logger, print_json, print_table
from triplefx.datasets.examples import Example, Fact
from triplefx.datasets.findings import find_label_cases, find_lookalikes, group_cases
from triplefx.datasets.labelled import read_examples
from triplefx.errors import UsageError
from triplefx.evaluation.breakdown import compute_breakdown
from triplefx.evaluation.evaluate import Evaluation, evaluate
from triplefx.evaluation.predictions import read_predictions
from triplefx.evaluation.scoring import compute_relation_scores
from triplefx.files import atomic_write, check_absent
from triplefx.records import Triple
from triplefx.runtime.json_writer import encode_json_text, to_json
from triplefx.runtime.relations import resolve_relations

Predictions = Sequence[Sequence[Triple | Fact]]


def run(options: Namespace) -> None:
    if options.errors:
        check_absent(options.errors, options.overwrite, "--errors")
    if options.predictions and options.threshold is not None:
        raise UsageError("--threshold applies to a model, so give it to serve-batch instead.")
    examples = read_examples(options.gold, options.text_field)
    if findings := group_cases(find_label_cases(examples)):
        logger.info(summarize_findings(findings))
    get_predictions = load_predictions if options.predictions else run_model
    predictions, relations = get_predictions(options, examples)
    gold_relations = sorted({fact.relation for example in examples for fact in example.facts})
    if not options.predictions and set(relations).isdisjoint(gold_relations):
        logger.info(f"tfx: warning: this model has no relation of {options.gold}. Check --model.")
    for relation, other in find_lookalikes(dict.fromkeys([*relations, *gold_relations])):
        logger.info(f"note: {relation!r} and {other!r} are scored as different relations")
    evaluation = evaluate(
        examples,
        predictions,
        match=options.match,
        relations=set(relations) if options.relations else None,
    )
    if options.errors:
        write_errors(options.errors, examples, evaluation)
    print_scores(options, evaluation)


def load_predictions(options: Namespace, examples: list[Example]) -> tuple[Predictions, list[str]]:
    """Return the triples of --predictions, and the relations that --relations selects."""
    predictions = read_predictions(options.predictions, examples, options.text_field)
    fact_lists = [*predictions, *(example.facts for example in examples)]
    names = sorted({fact.relation for facts in fact_lists for fact in facts})
    return predictions, resolve_relations(options.relations, names) if options.relations else names


def run_model(options: Namespace, examples: list[Example]) -> tuple[Predictions, list[str]]:
    """Return the triples of --model, and the relations that --relations selects."""
    extractor = load_extractor(options)
    predictions = []
    with create_progress_bar("records", len(examples)) as progress_bar:
        for triples in extractor.stream(example.text for example in examples):
            predictions.append(triples)
            progress_bar.update()
    return predictions, list(extractor.relations)


def write_errors(path: Path, examples: list[Example], evaluation: Evaluation) -> None:
    rows = zip(examples, evaluation.gold, evaluation.predicted, strict=True)
    with atomic_write(path) as file:
        for example, gold, predicted in rows:
            if gold != predicted:
                errors = {"missed": sorted(gold - predicted), "wrong": sorted(predicted - gold)}
                record = {"origin": example.origin, "text": example.text, **errors}
                file.write(encode_json_text(to_json(record) + "\n"))


def print_scores(options: Namespace, evaluation: Evaluation) -> None:
    gold, predicted = evaluation.gold, evaluation.predicted
    groups = {}
    if options.breakdown:
        groups["breakdown"] = compute_breakdown(gold, predicted)
    if options.by_relation:
        groups["relations"] = compute_relation_scores(gold, predicted)
    if options.json:
        summary = {
            "unjudged": evaluation.unjudged_count,
            "f1_interval": evaluation.f1_interval,
            "records": len(gold),
            "match": options.match,
        }
        details = {k: {name: s.to_dict() for name, s in v.items()} for k, v in groups.items()}
        print_json({**evaluation.score.to_dict(), **summary, **details})
        return
    group_scores = [item for group in groups.values() for item in group.items()]
    rows = [
        [name, *(f"{100 * x:.1f}" for x in (s.precision, s.recall, s.f1)), f"{s.gold:,}"]
        for name, s in [(f"{len(gold):,} records", evaluation.score), *group_scores]
    ]
    print_table([[f"{options.match} match", "precision", "recall", "F1", "gold"], *rows])
    lower, upper = evaluation.f1_interval
    print(f"95% interval of F1: {100 * lower:.1f} to {100 * upper:.1f}")
    if evaluation.unjudged_count:
        print(f"{evaluation.unjudged_count:,} predictions on unjudged pairs are not scored")
