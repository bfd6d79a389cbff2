import json
from pathlib import Path

import pytest

from tests.support import read_lines, write_lines
from triplefx.datasets.labelled import read_examples
from triplefx.evaluation.breakdown import categorize_record, compute_breakdown
from triplefx.evaluation.evaluate import evaluate
from triplefx.evaluation.scoring import compute_f1_interval
from triplefx.records import Span, Triple

TEXT = "Ada Venn left Oslo for Faro."
LABEL = ["Ada Venn", "left", "Oslo"]
WRONG_TRIPLE = {"subject": "Ada Venn", "relation": "left", "object": "Faro", "score": 0.9}
DOCUMENT = {
    "sents": [["Ada", "Venn", "wed", "Tom", "Venn", "."], ["Venn", "left", "Oslo", "."], ["Venn"]],
    "vertexSet": [
        [{"sent_id": 0, "pos": [0, 2]}, {"sent_id": 1, "pos": [0, 1]}],
        [{"sent_id": 0, "pos": [3, 5]}, {"sent_id": 2, "pos": [0, 1]}],
        [{"sent_id": 1, "pos": [2, 3]}],
    ],
    "labels": [{"h": 0, "t": 2, "r": "left"}],
}
PAIRS = [
    {"text": TEXT, "h": {"pos": [0, 8]}, "t": {"pos": [14, 18]}, "relation": "left"},
    {"text": TEXT, "h": {"pos": [14, 18]}, "t": {"pos": [23, 27]}, "relation": "NA"},
]


def create_triple(subject, relation, object_, score=1.0):
    return Triple(Span(subject, 0, 1), relation, Span(object_, 0, 1), score)


def load_examples(records):
    return read_examples(write_lines(Path("gold.jsonl"), records))


def run_eval(tfx, gold, predictions, *options):
    write_lines(Path("gold.jsonl"), gold)
    write_lines(Path("predictions.jsonl"), predictions)
    result = tfx("eval", "gold.jsonl", "--predictions", "predictions.jsonl", "--json", *options)
    assert result.code == 0, result.err
    return json.loads(result.out)


def get_counts(report):
    return report["correct"], report["predicted"], report["gold"]


def test_eval_scores_sets_and_last_words(tfx):
    text = "Ada Venn and Tom Ilk live in New Harbour."
    gold = [["Ada Venn", "in", "New Harbour"]] * 2 + [["Tom Ilk", "in", "New Harbour"]]
    predicted = [gold[0], ["Ilk", "in", "Harbour"], ["Tom Ilk", "near", "Ada Venn"]]
    write_lines(Path("gold.jsonl"), [{"text": text, "triple_list": gold}])
    write_lines(Path("predicted.jsonl"), [{"text": text, "triple_list": predicted}])

    def get_scores(*options):
        result = json.loads(
            tfx("eval", "gold.jsonl", "--predictions", "predicted.jsonl", "--json", *options).out
        )
        return [result[name] for name in ("precision", "recall", "f1")]

    assert get_scores() == pytest.approx([1 / 3, 1 / 2, 2 / 5])
    assert get_scores("--match", "last-word") == pytest.approx([2 / 3, 1, 4 / 5])
    assert get_scores("--relations", "in") == pytest.approx([1 / 2] * 3)
    get_scores("--errors", "errors.jsonl")
    (errors,) = read_lines(Path("errors.jsonl").read_text())
    assert (errors["missed"], errors["wrong"]) == (gold[2:], predicted[1:])
    assert "--overwrite" in tfx("eval", "gold.jsonl", "--errors", "errors.jsonl").err
    write_lines(Path("predicted.jsonl"), [{"text": "Another text.", "triples": []}])
    assert (
        "no record for 1 gold" in tfx("eval", "gold.jsonl", "--predictions", "predicted.jsonl").err
    )


@pytest.mark.parametrize(
    ("gold", "categories"),
    [
        ([], ["N = 0"]),
        (["arb", "crd"], ["Normal", "N = 2"]),
        (["arb", "arc"], ["SEO", "N = 2"]),
        (["arb", "asb"], ["EPO", "N = 2"]),
        ([("Faro Bank", "r", "Faro")], ["SOO", "N = 1"]),
        ([f"ar{n}" for n in range(6)], ["SEO", "N >= 5"]),
    ],
)
def test_record_categories(gold, categories):
    assert categorize_record(set(map(tuple, gold))) == categories


def test_a_wrong_relation_still_finds_the_pair():
    scores = compute_breakdown([{tuple("arb")}, {tuple("arb")}], [{tuple("asb")}, {tuple("arb")}])
    assert {name: s.f1 for name, s in scores.items()} == {
        "Normal": 0.5,
        "N = 1": 0.5,
        "entity pairs": 1,
        "relations": 0.5,
    }


def test_the_interval_matches_the_binomial_interval():
    interval = compute_f1_interval([{tuple("arb")}] * 400, [{tuple("arb")}, {tuple("asb")}] * 200)
    assert interval == pytest.approx([0.451, 0.549], abs=0.01)


def test_the_interval_of_five_correct_records_has_width():
    keys = [{tuple("arb")}] * 5
    # Wilson's lower bound for 5 of 5 is 0.566, as a Jaccard index.
    assert compute_f1_interval(keys, keys) == pytest.approx([0.722, 1], abs=0.001)


def test_the_threshold_separates_correct_from_wrong_triples():
    examples = load_examples([{"text": TEXT, "triple_list": [LABEL]}])
    triples = [create_triple(*LABEL, 0.32), create_triple("Ada Venn", "left", "Faro", 0.17)]
    evaluation = evaluate(examples, [triples], threshold="best")
    assert (evaluation.threshold, evaluation.score.f1) == (0.25, 1)
    assert evaluate(examples, [triples], threshold=0.1).score.precision == 0.5


def test_partial_labels_do_not_lower_the_threshold():
    evaluation = evaluate(load_examples(PAIRS), [[create_triple(*LABEL, 0.1)]], threshold="best")
    assert evaluation.threshold == 0.5


@pytest.mark.parametrize("label_field", ["triple_list", "input_triples"])
def test_predictions_beside_labels_are_not_gold(tfx, label_field):
    records = [{"text": TEXT, label_field: [LABEL], "triples": [WRONG_TRIPLE]}]
    assert get_counts(run_eval(tfx, records, records)) == (0, 1, 1)


def test_labels_beside_predictions_are_not_predictions(tfx):
    mention = {"em1Text": "Ada Venn", "label": "left", "em2Text": "Oslo"}
    records = [{"sentText": TEXT, "relationMentions": [mention], "triples": [WRONG_TRIPLE]}]
    assert get_counts(run_eval(tfx, records, records, "--text-field", "sentText")) == (0, 1, 1)
    result = tfx("eval", "gold.jsonl", "--predictions", "predictions.jsonl")
    assert result.code == 1 and "sentText" in result.err


@pytest.mark.parametrize("triple", [["adavenn", "left", "Oslo"], ["Ada Venn", "left", "OSLO"]])
def test_exact_match_does_not_respell_predictions(tfx, triple):
    gold, predictions = ([{"text": TEXT, "triples": [t]}] for t in (LABEL, triple))
    assert get_counts(run_eval(tfx, gold, predictions)) == (0, 1, 1)


def test_a_failed_record_counts_as_no_predictions(tfx):
    gold = [{"text": text, "triples": [LABEL]} for text in (TEXT, f"Then {TEXT}")]
    assert get_counts(run_eval(tfx, gold, [gold[0], {"line": 2, "error": "x"}])) == (1, 1, 2)


def test_only_judged_pairs_are_scored(tfx):
    wrong = [["Ada Venn", "visited", "Oslo"], ["Oslo", "near", "Faro"]]
    report = run_eval(tfx, PAIRS, [{"text": TEXT, "triples": [LABEL, *wrong, WRONG_TRIPLE]}])
    assert (get_counts(report), report["unjudged"]) == ((1, 3, 1), 1)


@pytest.mark.parametrize(
    ("subjects", "correct", "predicted"),
    [
        (["Ada Venn"], 1, 1),
        (["Venn"], 1, 1),
        (["Ada Venn", "Venn"], 1, 1),
        (["Tom Venn"], 0, 1),
        (["Ada", "Ada Venn"], 1, 2),
    ],
)
def test_a_document_fact_counts_once_at_any_mention(subjects, correct, predicted):
    triples = [create_triple(subject, "left", "Oslo") for subject in subjects]
    score = evaluate(load_examples([DOCUMENT]), [triples]).score
    assert (score.correct, score.predicted, score.gold) == (correct, predicted, 1)


def test_entities_with_the_same_text_stay_distinct():
    document = {
        "sents": [["Venn", "and", "Venn", "left", "Oslo"]],
        "vertexSet": [[{"sent_id": 0, "pos": [start, start + 1]}] for start in (0, 2, 4)],
        "labels": [{"h": head, "t": 2, "r": "left"} for head in (0, 1)],
    }
    assert evaluate(load_examples([document]), [[]]).score.gold == 2


@pytest.mark.parametrize(("text", "correct"), [("Venn", 1), ("Oslo", 0)])
def test_a_name_is_used_only_if_the_text_is_no_entity(tfx, text, correct):
    triple = {"subject": {"text": text, "name": "Ada Venn"}, "relation": "left", "object": "Oslo"}
    gold, predictions = ([{"text": TEXT, "triples": [t]}] for t in (LABEL, triple))
    assert get_counts(run_eval(tfx, gold, predictions)) == (correct, 1, 1)


def test_eval_notes_relations_that_differ_only_in_case(tfx):
    write_lines(Path("gold.jsonl"), [{"text": TEXT, "triples": [LABEL]}])
    write_lines(
        Path("saved.jsonl"), [{"text": TEXT, "triples": [{**WRONG_TRIPLE, "relation": "Left"}]}]
    )
    assert "'left' and 'Left'" in tfx("eval", "gold.jsonl", "--predictions", "saved.jsonl").err


def test_a_no_break_space_matches_a_space(tfx):
    gold = [{"text": TEXT.replace(" ", "\xa0"), "triples": [LABEL]}]
    assert get_counts(run_eval(tfx, gold, [{"text": TEXT, "triples": [LABEL]}])) == (1, 1, 1)
