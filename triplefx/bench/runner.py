"""Timing benchmark cases in interleaved rounds, so that drift affects them equally."""

import logging
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from triplefx.bench.worker import BenchmarkCase, call_worker, export_temporary_bundle, start_worker
from triplefx.errors import TfxError
from triplefx.runtime.backends.driver import find_driver
from triplefx.runtime.backends.selection import PRECISIONS, get_default_precision

logger = logging.getLogger(__name__)

ROUNDS = 3
LATENCY_SHARE = 0.25


@dataclass(frozen=True)
class BenchmarkResult:
    name: str
    texts_per_second: float
    p50_ms: float
    p95_ms: float
    peak_mb: float  # of host memory
    stage_ms: dict[str, float]


def list_cases(backend: str, precision: str | None, device: str | None) -> list[BenchmarkCase]:
    """Eager PyTorch, then the back end that was asked for, or else all that may run here."""
    gpu = None if device == "cpu" or (not device and find_driver().problem) else device or "cuda"
    baselines = [BenchmarkCase("eager", p, gpu or "cpu") for p in ("fp32", "bf16")]
    if backend != "auto":
        target_device = device or (
            "cpu" if backend == "cpu" or (backend == "torch" and not gpu) else "cuda"
        )
        default_precision = get_default_precision(backend, target_device)
        return [*baselines, BenchmarkCase(backend, precision or default_precision, target_device)]
    others = [] if device and gpu else [BenchmarkCase("cpu", p, "cpu") for p in ("fp32", "int8")]
    others += [BenchmarkCase(name, "fp16", gpu) for name in ("torch", "cuda", "tensorrt") if gpu]
    if precision:
        others = [
            BenchmarkCase(name, precision, target_device)
            for name, target_device in dict.fromkeys((c.backend, c.device) for c in others)
            if precision in PRECISIONS[name]
        ]
    return baselines + others


def run_benchmark(
    model: Path,
    cases: list[BenchmarkCase],
    settings: dict[str, Any],
    texts: list[str],
    seconds: float,
) -> tuple[list[BenchmarkResult], dict[str, str]]:
    """The results, and why each of the others could not run."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        if not model.is_dir():
            logger.info("exporting %s to a temporary bundle", model)
            checkpoint, model = model, Path(stack.enter_context(TemporaryDirectory())) / "model"
            with ProcessPoolExecutor(1, spawn) as exporter:
                exporter.submit(export_temporary_bundle, checkpoint, model, texts[:50]).result()
        running, skipped = {}, {}
        for case in cases:
            logger.info("loading %s", case.name)
            process = stack.enter_context(ProcessPoolExecutor(1, spawn))
            try:
                process.submit(start_worker, case, model, settings, texts).result()
                running[case.name] = process
            except TfxError as error:
                skipped[case.name] = str(error)

        rates: dict[str, list[float]] = {name: [] for name in running}
        latencies: dict[str, list[float]] = {name: [] for name in running}
        for number in range(1, ROUNDS + 1):
            logger.info("round %d of %d", number, ROUNDS)
            for name, process in running.items():
                share = seconds / ROUNDS * LATENCY_SHARE
                latencies[name] += process.submit(call_worker, "measure_latencies", share).result()
                count, elapsed = process.submit(
                    call_worker, "measure_throughput", seconds / ROUNDS - share
                ).result()
                rates[name].append(count / elapsed)
        results = []
        for name, process in running.items():
            peak = process.submit(call_worker, "get_peak_bytes").result() / 1e6
            stages = {
                k: 1e3 * v
                for k, v in process.submit(call_worker, "measure_stages").result().items()
            }
            cuts = statistics.quantiles(latencies[name], n=20, method="inclusive")
            rate = statistics.median(rates[name])
            results.append(BenchmarkResult(name, rate, 1e3 * cuts[9], 1e3 * cuts[18], peak, stages))
        return results, skipped
