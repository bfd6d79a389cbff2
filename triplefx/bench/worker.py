"""One benchmark case, in a process of its own so that its peak memory is its own."""

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from triplefx.artifacts.loader import open_model
from triplefx.errors import import_optional
from triplefx.extractor import Extractor
from triplefx.runtime.heads import create_head
from triplefx.runtime.pipeline import HostPipeline, compute_logit_thresholds, infer, postprocess
from triplefx.stage import Stage
from triplefx.text.tokens import TextTokenizer

LATENCY_TEXT_COUNT = 20  # texts that are timed one at a time


@dataclass(frozen=True)
class BenchmarkCase:
    backend: str  # or "eager"
    precision: str | None
    device: str | None

    @property
    def name(self) -> str:
        backend = "eager PyTorch" if self.backend == "eager" else self.backend
        target_device = (
            " on GPU" if self.backend in ("eager", "torch") and self.device != "cpu" else ""
        )
        return f"{backend} {self.precision}{target_device}"


class Worker:
    current: "Worker"  # this process's

    def __init__(
        self, case: BenchmarkCase, model: Path, settings: dict[str, Any], texts: list[str]
    ) -> None:
        settings = {**settings, "precision": case.precision, "device": case.device}
        is_eager = case.backend == "eager"
        self.extractor = Extractor.load(model, "torch" if is_eager else case.backend, **settings)
        self.tokenizer = TextTokenizer(open_model(model).read_tokenizer())
        if is_eager and case.device != "cpu":  # without CUDA graphs, streams or fused stages
            from triplefx.runtime.backends.torch.eager import TorchBackend

            network = open_model(model).load_checkpoint().build_model().to(case.device)
            backend = TorchBackend(network, str(case.precision))
            backend.policy, loaded = self.extractor.backend.policy, self.extractor
            self.extractor = Extractor(loaded.spec, self.tokenizer, backend)
            self.extractor.threshold, self.extractor.relations = loaded.threshold, loaded.relations
            loaded.close()
        by_length, self.texts = sorted(texts, key=len), texts
        self.latency_texts = [
            by_length[int((n + 0.5) * len(texts) / LATENCY_TEXT_COUNT)]
            for n in range(LATENCY_TEXT_COUNT)
        ]
        self.extractor.extract(texts)
        self.measure_stages()
        self.measure_latencies(0.0)

    def measure_latencies(self, seconds: float) -> list[float]:
        """The time of single texts, in whole passes so that every case reads the same."""
        times: list[float] = []
        while sum(times) < seconds or not times:
            for text in self.latency_texts:
                started = time.perf_counter()
                self.extractor.extract(text)
                times.append(time.perf_counter() - started)
        return times

    def measure_throughput(self, seconds: float) -> tuple[int, float]:
        """Texts and seconds, over whole passes so that every case reads the same mix."""
        started = time.perf_counter()

        def passes() -> Iterator[str]:
            yield from self.texts
            while time.perf_counter() - started < seconds:
                yield from self.texts

        return sum(1 for _ in self.extractor.stream(passes())), time.perf_counter() - started

    def measure_stages(self) -> dict[str, float]:
        """Each stage's seconds for a text, on one thread with nothing overlapping."""
        extractor, seconds = self.extractor, defaultdict[str, float](float)
        spec, backend, texts = extractor.spec, extractor.backend, self.texts[:512]

        @contextmanager
        def measure(name: str) -> Iterator[None]:
            started = time.perf_counter()
            yield
            seconds[name] += time.perf_counter() - started

        @contextmanager
        def acquire_session() -> Iterator[Any]:
            with backend.acquire_session() as session:

                def run(stage: Stage, /, **inputs: Any) -> Any:
                    with measure("pair check" if stage.name == "pairs" else stage.name):
                        return session.run(stage, **inputs)

                yield SimpleNamespace(run=run)

        timed: Any = copy(backend)
        timed.acquire_session = acquire_session
        pipeline, started = HostPipeline(spec, self.tokenizer, backend.policy), time.perf_counter()
        thresholds = compute_logit_thresholds(spec, extractor.threshold, extractor.relations)
        with measure("tokenise"):
            chunk = pipeline.preprocess(list(pipeline.split_texts(texts)))
        postprocess(chunk, infer(create_head(spec), timed, thresholds, map, chunk.batches))
        seconds["decode"] = time.perf_counter() - started - sum(seconds.values())
        return {name: total / len(texts) for name, total in seconds.items()}

    def get_peak_bytes(self) -> int:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


def start_worker(*arguments: Any) -> None:
    Worker.current = Worker(*arguments)


def call_worker(method: str, *arguments: Any) -> Any:
    return getattr(Worker.current, method)(*arguments)


def export_temporary_bundle(checkpoint: Path, directory: Path, texts: list[str]) -> None:
    for module in ("torch", "onnx", "safetensors"):
        import_optional(module, "train", "timing a checkpoint")
    from triplefx.artifacts.checkpoint import Checkpoint
    from triplefx.export.bundle import export

    export(Checkpoint.load(checkpoint), directory, texts, lambda _: None)
