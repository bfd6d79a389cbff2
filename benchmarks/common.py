"""What the benchmark scripts share."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

from triplefx.datasets.texts import read_texts
from triplefx.samples import SENTENCES


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--input", type=Path)
    return parser


def read_sample_texts(path: Path | None) -> list[str]:
    return read_texts(path, 100_000) if path else list(SENTENCES)


def write_input(path: Path, texts: list[str], count: int) -> Path:
    """`count` records, cycling through the texts. Only tokenising gains from repeated words."""
    with path.open("w", encoding="utf-8") as file:
        for number, text in enumerate(islice(cycle(texts), count)):
            file.write(json.dumps({"id": number, "text": text}) + "\n")
    return path


def build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "triplefx", *map(str, arguments)]


def serve_batch(source: Path, *options: object) -> None:
    command = build_command(
        "serve-batch", source, "-o", source.with_suffix(".out"), "--overwrite", *options
    )
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)


def measure_time_and_memory(command: list[str]) -> str:
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    return f"{time.perf_counter() - started:.1f} s, peak {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"


def measure_interleaved(
    jobs: dict[str, tuple[int, Callable[[], object]]], rounds: int = 3
) -> dict[str, float]:
    """Each job's median rate. A job is how many items it handles, and how to run it."""
    rates: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, (count, job) in jobs.items():
            started = time.perf_counter()
            job()
            rates[name].append(count / (time.perf_counter() - started))
    return {name: statistics.median(values) for name, values in rates.items()}
