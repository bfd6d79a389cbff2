"""Accuracy and CPU time of sentence splitting, against each comparable library that is installed.

    python -m benchmarks.segmentation --docred docred-train.json.gz --texts texts-0.jsonl.gz

--docred has gold sentences in the DocRED layout. --texts is JSONL with `text` and `title`, and
blank lines between paragraphs.
"""

import argparse
import gzip
import importlib
import importlib.util
import json
import random
import re
import textwrap
import time
from collections.abc import Callable, Iterable
from itertools import accumulate, islice
from pathlib import Path

from triplefx.text.layout import normalize_layout
from triplefx.text.sentences import find_sentence_starts

type Splitter = Callable[[str], list[str]]
type Document = tuple[str, list[str]]  # the text and its gold sentences

LIBRARIES = {
    "sentencex": lambda module: lambda text: module.segment("en", text),
    "blingfire": lambda module: lambda text: module.text_to_sentences(text).split("\n"),
    "nupunkt": lambda module: module.sent_tokenize,
    "pysbd": lambda module: module.Segmenter(language="en").segment,
}


def split_sentences(text: str) -> list[str]:
    normalized = normalize_layout(text)
    starts = [0, *find_sentence_starts(normalized), len(text)]
    return [text[start:end] for start, end in zip(starts, starts[1:], strict=False)]


def get_boundaries(sentences: list[str]) -> set[int]:
    """Boundaries as counts of preceding letters and digits, which ignores stray punctuation."""
    counts = list(accumulate(sum(map(str.isalnum, sentence)) for sentence in sentences))
    return set(counts) - {0, *counts[-1:]}


def score_boundaries(split: Splitter, documents: Iterable[Document]) -> tuple[float, float]:
    """Return precision and recall, in percent."""
    correct_count = predicted_count = gold_count = 0
    for text, sentences in documents:
        predicted, gold = get_boundaries(split(text)), get_boundaries(sentences)
        correct_count += len(predicted & gold)
        predicted_count += len(predicted)
        gold_count += len(gold)
    return 100 * correct_count / predicted_count, 100 * correct_count / gold_count


def measure_nanoseconds_per_character(function: Callable[[str], object], texts: list[str]) -> float:
    durations = []
    for _ in range(3):
        started = time.process_time()
        for text in texts:
            function(text)
        durations.append(time.process_time() - started)
    return 1e9 * min(durations) / sum(map(len, texts))


def detokenize(tokens: list[str]) -> str:
    sentence = re.sub(r'" ([^"]*) "', r'"\1"', " ".join(tokens))
    return re.sub(r" (?=[.,;:!?)\]”]|'s\b)|(?<=[(\[“]) ", "", sentence)


def build_layouts(documents: list[list[str]], titles: list[str]) -> dict[str, list[Document]]:
    """The same sentences as wrapped prose, under a heading, and one to a line without periods."""
    generator = random.Random(0)
    layouts: dict[str, list[Document]] = {"wrapped": [], "heading, wrapped": [], "lines": []}
    for sentences, title in zip(documents, titles, strict=True):
        width = generator.randint(30, 100)
        wrapped = textwrap.fill(" ".join(sentences), width, break_long_words=False)
        layouts["wrapped"].append((wrapped, sentences))
        layouts["heading, wrapped"].append((f"{title}\n{wrapped}", [title, *sentences]))
        layouts["lines"].append(("\n".join(line.rstrip(".") for line in sentences), sentences))
    return layouts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docred", type=Path, required=True)
    parser.add_argument("--texts", type=Path, required=True)
    parser.add_argument(
        "--count", type=int, default=1000, help="documents from the end of --docred"
    )
    arguments = parser.parse_args()
    with gzip.open(arguments.docred) as file:
        docred = json.load(file)[-arguments.count :]
    with gzip.open(arguments.texts) as file:
        texts = [json.loads(line)["text"] for line in islice(file, 5 * arguments.count)]
    tokenized = [[" ".join(tokens) for tokens in document["sents"]] for document in docred]
    detokenized = [list(map(detokenize, document["sents"])) for document in docred]
    paragraphs = [re.findall(r".*[.!?][\"”)]?$", text, re.MULTILINE) for text in texts]
    tokenized_set, detokenized_set, paragraph_set = (
        [(" ".join(parts), parts) for parts in documents if len(parts) > 1]
        for documents in (tokenized, detokenized, paragraphs)
    )
    splitters = {"triplefx": split_sentences} | {
        name: create_splitter(importlib.import_module(name))
        for name, create_splitter in LIBRARIES.items()
        if importlib.util.find_spec(name)
    }
    print("splitter   tokenised P, R   detokenised P, R   paragraph ends R   ns/character")
    for name, split in splitters.items():
        print(
            "{:10} {:8.1f} {:5.1f} {:12.1f} {:5.1f} {:18.1f} {:14.0f}".format(
                name,
                *score_boundaries(split, tokenized_set),
                *score_boundaries(split, detokenized_set),
                score_boundaries(split, paragraph_set)[1],
                measure_nanoseconds_per_character(split, texts[:300]),
            )
        )
    titles = [document["title"] for document in docred]
    for name, documents in build_layouts(detokenized, titles).items():
        precision, recall = score_boundaries(split_sentences, documents)
        cost = measure_nanoseconds_per_character(split_sentences, [text for text, _ in documents])
        print(f"{name}: precision {precision:.1f}, recall {recall:.1f}, {cost:.0f} ns/character")
    sentences = [sentence for document in detokenized for sentence in document]
    for name, samples in {"documents": texts, "single sentences": sentences}.items():
        cost = measure_nanoseconds_per_character(
            lambda text: find_sentence_starts(normalize_layout(text)), samples
        )
        microseconds = cost * sum(map(len, samples)) / len(samples) / 1000
        print(f"{name}: {cost:.1f} ns/character, {microseconds:.1f} µs/text")


if __name__ == "__main__":
    main()
