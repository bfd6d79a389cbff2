"""Speed by the length of the texts and by the number of relations, through the INT8 graphs.

Relations are removed, or added with a bias that suppresses them, so the spans stay the same.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.common import create_parser, measure_interleaved, read_sample_texts
from triplefx import Extractor
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.artifacts.loader import open_model
from triplefx.export.bundle import export
from triplefx.model.table import TableModel
from triplefx.text.tokens import TextTokenizer

LENGTHS, RELATIONS = (10, 40, 200), (5, 216, 1000)
TOKENS_TIMED = 60_000


def resize_relations(source: Checkpoint, count: int) -> Checkpoint:
    known, weights = len(source.spec.relations), dict(source.weights)
    for name, tensor in source.weights.items():
        if name.split(".")[0] in TableModel.relation_layers:
            weights[name] = tensor[torch.arange(count) % known]
    weights["check.bias"][known:] -= 50
    spec = replace(source.spec, relations=[str(number) for number in range(count)])
    return replace(source, spec=spec, weights=weights)


def build_texts(length: int, texts: list[str], tokenizer: TextTokenizer) -> list[str]:
    """Runs of `length` tokens, each from the start of a text on."""
    count, joined = TOKENS_TIMED // length, texts * (1 + TOKENS_TIMED // len(texts))
    runs = [" ".join(joined[start : start + length // 4]) for start in range(count)]
    tokens = tokenizer(runs)
    ends = tokens.offsets[tokens.bounds[:-1] + length - 1, 1]
    return [run[:end] for run, end in zip(runs, ends.tolist(), strict=True)]


def main() -> None:
    options = create_parser(__doc__).parse_args()
    source, texts = open_model(options.model).load_checkpoint(), read_sample_texts(options.input)
    inputs = {n: build_texts(n, texts, TextTokenizer(source.tokenizer)) for n in LENGTHS}
    jobs = {}
    with TemporaryDirectory() as directory:
        for count in RELATIONS:
            export(
                resize_relations(source, count), path := Path(directory, str(count)), texts[:20], id
            )
            extractor = Extractor.load(path, "cpu")
            for length, subset in inputs.items():
                name = f"{length:3} tokens, {count:4} relations"
                jobs[name] = len(subset), partial(extractor.extract, subset)
        for name, rate in measure_interleaved(jobs).items():
            print(f"{name} {rate:8,.0f} texts/s")


if __name__ == "__main__":
    main()
