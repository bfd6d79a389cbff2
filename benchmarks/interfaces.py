"""One model through each interface: start-up, one text, sentences, documents, and peak memory."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import (
    build_command,
    create_parser,
    measure_interleaved,
    measure_time_and_memory,
    read_sample_texts,
    serve_batch,
    write_input,
)
from triplefx import Extractor
from triplefx.text.tokens import TextTokenizer

PAGE_TEXTS = 50


def measure_start_up(model: str, text: str, directory: Path) -> None:
    run_quietly = partial(subprocess.run, check=True, capture_output=True)
    extract = build_command("extract", text, "--model", model)
    commands = {
        "import numpy": [sys.executable, "-c", "import numpy"],
        "tfx --help": build_command("--help"),
        "import torch and BERT": [
            sys.executable,
            "-c",
            "import torch; from transformers import BertModel",
        ],
        "tfx extract": extract,
    }
    rates = measure_interleaved(
        {name: (1, partial(run_quietly, command)) for name, command in commands.items()}
    )
    empty = {
        "NUMBA_CACHE_DIR": str(directory / "numba"),
        "PYTHONPYCACHEPREFIX": str(directory / "pyc"),
    }
    first = partial(run_quietly, extract, env=os.environ | empty)
    rates |= measure_interleaved({"tfx extract, nothing compiled": (1, first)}, rounds=1)
    for name, rate in rates.items():
        print(f"{name:32} {1 / rate:8.2f} s")


def measure_throughput(model: str, texts: list[str], count: int, directory: Path) -> None:
    texts = [texts[index % len(texts)] for index in range(count)]
    pages = [" ".join(texts[start : start + PAGE_TEXTS]) for start in range(0, count, PAGE_TEXTS)]
    extractor = Extractor.load(model)
    tokenizer = TextTokenizer(extractor.model.read_tokenizer())
    tokens, singles = len(tokenizer(texts).ids), texts[: count // 20]
    sources = (write_input(directory / f"{len(t)}.jsonl", t, len(t)) for t in (texts, pages))
    sentences, documents = (partial(serve_batch, source, "--model", model) for source in sources)
    rates = measure_interleaved(
        {
            "serve-batch, sentences": (tokens, sentences),
            "serve-batch, documents": (tokens, documents),
            "Python, sentences": (tokens, partial(extractor.extract, texts)),
            "Python, a document at a time": (tokens, lambda: list(map(extractor.extract, pages))),
            "Python, a sentence at a time": (
                len(tokenizer(singles).ids),
                lambda: list(map(extractor.extract, singles)),
            ),
        }
    )
    for name, rate in rates.items():
        print(f"{name:32} {rate:8,.0f} tokens/s {rate / rates['serve-batch, sentences']:5.0%}")


def measure_memory(model: str, texts: list[str], count: int, directory: Path) -> None:
    for records in (count, 10 * count):
        with (source := directory / "wide.jsonl").open("w") as file:
            for number in range(records):
                print(
                    json.dumps({"text": texts[number % len(texts)], "x": "x" * 10_000}), file=file
                )
        command = build_command("serve-batch", source, "-o", os.devnull, "--model", model)
        print(f"{records:,} records with 10 KB of other fields: {measure_time_and_memory(command)}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--records", type=int, default=6000)
    options = parser.parse_args()
    texts = read_sample_texts(options.input)
    with TemporaryDirectory() as directory:
        measure_memory(options.model, texts, options.records // 2, Path(directory))
        measure_start_up(options.model, texts[0], Path(directory))
        measure_throughput(options.model, texts, options.records, Path(directory))


if __name__ == "__main__":
    main()
