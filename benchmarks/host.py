"""The host's share of a GPU run: serve-batch from file to file, with the network replayed.

An untimed pass records the network's outputs. The timed pass then reads each text once, with a
new tokenizer and new worker processes, so every cache starts empty. Start-up is not timed.
"""

import gc
import json
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil

from benchmarks.common import create_parser, read_sample_texts, write_input
from triplefx import Extractor
from triplefx.artifacts.bundle import Bundle
from triplefx.artifacts.loader import find_model
from triplefx.batch.job import BatchStatistics, serve_chunk, serve_items
from triplefx.machine import configure_allocator, get_cpu_count
from triplefx.readers.dispatch import read_blocks
from triplefx.readers.row import Row
from triplefx.runtime.backends.gpu import GpuBackend
from triplefx.runtime.backends.onnx.cpu import OnnxCpuBackend
from triplefx.runtime.heads import create_head
from triplefx.runtime.heads.base import count_tokens
from triplefx.samples import SENTENCES
from triplefx.stage import Session, Stage
from triplefx.text.tokens import TextTokenizer

RECORDED_WINDOWS_PER_LENGTH = 8
KEY_VALUES = 1021


class ReplaySession:
    """Returns recorded outputs, and copies those that a GPU back end copies out of pinned memory.

    Running every window on a CPU would take minutes. So the fused encoder is recorded on the first
    few windows of each token count, and the others get those outputs in rotation. Every other
    stage is recorded exactly.
    """

    def __init__(self, network: Session) -> None:
        self.network = network
        self.windows: dict[int, list[dict[str, np.ndarray]]] = defaultdict(list)
        self.recorded: dict[Any, dict[str, Any]] = {}

    def run(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        key = stage.name, *(
            id(inputs[name]) if spec.stays_on_device else compute_key(inputs[name])
            for name, spec in stage.inputs.items()
        )  # fmt: skip
        if key not in self.recorded:
            record = (
                self.sample_rows if stage.is_fused and "input_ids" in inputs else self.network.run
            )
            self.recorded[key] = record(stage, **inputs)
        return {
            name: value if stage.is_fused or stage.outputs[name].stays_on_device else value.copy()
            for name, value in self.recorded[key].items()
        }

    def sample_rows(self, stage: Stage, /, **inputs: Any) -> dict[str, Any]:
        rows = []
        for row, count in enumerate(count_tokens(inputs["token_shapes"]).tolist()):
            recorded = self.windows[count]
            if len(recorded) < RECORDED_WINDOWS_PER_LENGTH:
                one_row = {
                    name: inputs[name][row : row + 1] if spec.axes[0] == "batch" else inputs[name]
                    for name, spec in stage.inputs.items()
                }
                recorded.append(self.network.run(stage, **one_row))
            rows.append(recorded[row % len(recorded)])
        return {name: np.concatenate([row[name] for row in rows]) for name in stage.outputs}


def compute_key(array: np.ndarray) -> tuple[Any, ...]:
    """From a sample of the values: hashing them all is work that a real back end does not do."""
    return array.shape, array.ravel()[:: 1 + array.size // KEY_VALUES].tobytes()


def get_cpu_seconds() -> float:
    """Of this process and its workers."""
    workers = (child.cpu_times() for child in psutil.Process().children())
    return time.process_time() + sum(times.user + times.system for times in workers)


def time_job(
    bundle: Bundle, session: Session, source: Path, threads: int
) -> tuple[float, float, BatchStatistics]:
    """Wall seconds, CPU seconds and the counts."""
    backend = GpuBackend(create_head(bundle.spec).stages, "fp32", 0, lambda: session)
    tokenizer, statistics = TextTokenizer(bundle.read_tokenizer()), BatchStatistics()
    with (
        Extractor(bundle.spec, tokenizer, backend, threads) as extractor,
        source.with_suffix(".out").open("wb") as output,
    ):
        extractor.start_workers()
        # One short record for each worker, which loads its modules and compiled kernels.
        task, rows = partial(serve_chunk, bundle.spec, "text"), [Row(1, {"text": SENTENCES[0]})]
        list(extractor.map(task, [rows] * threads, use_processes=True))
        configure_allocator()  # as serve-batch does
        gc.freeze()
        started, cpu_started = time.perf_counter(), get_cpu_seconds()
        serve_items(extractor, read_blocks(source), output, "text", statistics)
        return time.perf_counter() - started, get_cpu_seconds() - cpu_started, statistics


def time_library(bundle: Bundle, texts: list[str]) -> float:
    """The CPU seconds of `tokenizers` alone, on one thread, without reading its results."""
    tokenizer, started = TextTokenizer(bundle.read_tokenizer()).backend, time.process_time()
    for text in texts:
        tokenizer.encode(text, add_special_tokens=False)
    return time.process_time() - started


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--threads", type=int, default=get_cpu_count())
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    bundle, texts = Bundle.open(find_model(options.model)), read_sample_texts(options.input)
    session = ReplaySession(OnnxCpuBackend(bundle, create_head(bundle.spec).stages, "fp32", 1))
    with TemporaryDirectory() as directory:
        source = write_input(Path(directory, "input.jsonl"), texts, len(texts))
        time_job(bundle, session, source, 1)
        seconds, cpu_seconds, statistics = time_job(bundle, session, source, options.threads)
    library_seconds = time_library(bundle, texts)
    figures = {
        "texts": len(texts),
        "threads": options.threads,
        "triples_per_text": statistics.triples / len(texts),
        "texts_per_second": len(texts) / seconds,
        "cpu_microseconds_per_text": 1e6 * cpu_seconds / len(texts),
        "tokenizers_cpu_microseconds_per_text": 1e6 * library_seconds / len(texts),
        "cpu_time_ratio": cpu_seconds / library_seconds,
    }
    lines = (f"{name}: {round(value, 2):,}" for name, value in figures.items())
    print(json.dumps(figures) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
