"""Aligning saved predictions with gold examples."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from triplefx.datasets.examples import Example, Fact
from triplefx.datasets.formats import parse_record
from triplefx.datasets.labelled import merge_examples
from triplefx.datasets.mentions import normalize_text
from triplefx.datasets.sources import read_records
from triplefx.errors import TfxError
from triplefx.records import is_failed_record


def read_predictions(
    path: Path, examples: Sequence[Example], text_field: str = "text"
) -> list[list[Fact]]:
    """Return the saved triples of each example, matched by text and spelled as they were saved.

    An example whose record failed in `serve-batch` has no triples.
    """
    parsed, failed_count = [], 0
    for origin, record in read_records(path, text_field):
        if is_failed_record(record):
            failed_count += 1
        elif result := parse_record(record, origin, text_field, is_prediction=True):
            parsed.append(result)
    saved: dict[str, list[list[Fact]]] = defaultdict(list)
    for prediction in reversed(merge_examples(parsed)):
        saved[normalize_text(prediction.text)].append(prediction.facts)
    texts = [normalize_text(example.text) for example in examples]
    missing = [example for example, text in zip(examples, texts, strict=True) if text not in saved]
    if len(missing) > failed_count:
        raise TfxError(
            f"{path} has no record for {len(missing):,} gold texts, such as {missing[0].origin}. "
            "Run serve-batch to completion on the same texts."
        )
    # Examples with the same text consume its records in order, and the last one is reused.
    stacks = (saved.get(text, [[]]) for text in texts)
    return [stack.pop() if len(stack) > 1 else stack[0] for stack in stacks]
