"""Whole documents: accuracy when labelled texts are joined into pages, and time by size."""

import argparse
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import build_command, measure_time_and_memory
from triplefx import Extractor
from triplefx.datasets.examples import Example
from triplefx.datasets.labelled import read_examples
from triplefx.evaluation.scoring import Score, compute_score, get_fact_keys, get_triple_keys


def score_in_pages(extractor: Extractor, examples: list[Example], size: int) -> Score:
    """A triple counts only for the text that its subject lies in."""
    predicted = []
    for first in range(0, len(examples), size):
        texts = [example.text for example in examples[first : first + size]]
        triples, start = extractor.extract(" ".join(texts)), 0
        for text in texts:
            predicted.append(
                get_triple_keys(t for t in triples if 0 <= t.subject.start - start < len(text))
            )
            start += len(text) + 1
    return compute_score(map(get_fact_keys, examples), predicted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--megabytes", type=int, nargs="*", default=[1, 10])
    parser.add_argument("--page", type=int, default=25, help="texts in a page")
    options = parser.parse_args()
    examples = read_examples(options.labelled)
    for megabytes in options.megabytes:
        with TemporaryDirectory() as directory:
            source, sentences = Path(directory, "document.txt"), cycle(examples)
            with source.open("wb") as file:
                while file.tell() < megabytes * 1e6:
                    file.write(next(sentences).text.encode() + b" ")
            command = build_command(
                "serve-batch", source, "-o", Path(directory, "out"), "--model", options.model
            )
            print(f"one text of {megabytes} MB: {measure_time_and_memory(command)}")
    extractor = Extractor.load(options.model)
    for size in (1, options.page):
        result = score_in_pages(extractor, examples, size)
        print(f"in pages of {size}: recall {100 * result.recall:.1f}, F1 {100 * result.f1:.1f}")


if __name__ == "__main__":
    main()
