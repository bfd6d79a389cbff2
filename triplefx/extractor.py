"""The Python API."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import lru_cache, partial
from typing import Any, Self, overload

import numpy as np

from triplefx.artifacts.loader import ModelName, get_portable_name, open_model
from triplefx.artifacts.stored_model import StoredModel
from triplefx.errors import TfxError, UsageError
from triplefx.machine import get_cpu_count
from triplefx.records import Document, Triple
from triplefx.runtime.backends.base import Backend
from triplefx.runtime.backends.selection import BackendOptions, open_backend
from triplefx.runtime.extraction import Extraction
from triplefx.runtime.pipeline import HostPipeline, compute_logit_thresholds
from triplefx.runtime.relations import resolve_relations
from triplefx.runtime.scheduler import Scheduler
from triplefx.runtime.sources import (
    Source,
    check_iterable,
    check_source,
    get_model_text,
    group_sources,
    read_source,
    set_pages,
)
from triplefx.runtime.tables import FilledTable, fill_tables
from triplefx.runtime.triple_table import build_triple_table, check_rows
from triplefx.runtime.workers import Extract, Task
from triplefx.spec import ModelSpec
from triplefx.text.tokens import TextTokenizer

Relations = Iterable[str] | None
_shared_model_lock = threading.Lock()  # Dask unpickles in several threads at once


class Extractor:
    """Finds triples in text. Create one with `Extractor.load()`. Threads may share it."""

    def __init__(
        self,
        spec: ModelSpec,
        tokenizer: TextTokenizer,
        backend: Backend,
        threads: int | None = None,
    ) -> None:
        """Wrap a back end that is already open. Most callers need `load` instead."""
        self.spec, self.backend = spec, backend
        self.model: StoredModel | None = None
        self._skip_reasons: list[str] = []
        self._load_options: dict[str, Any] = {}
        self._is_shared = False  # whether other unpickled copies use the same scheduler
        pipeline = HostPipeline(spec, tokenizer, backend.policy)
        self._scheduler = Scheduler(pipeline, backend, threads or get_cpu_count())
        # Cached, since requests share batches only if they have the same array.
        self._compute_thresholds = lru_cache(64)(partial(_compute_thresholds, spec))
        self._threshold, self._relations = spec.threshold, list(spec.relations)

    @classmethod
    def load(
        cls,
        model: ModelName = None,
        backend: str = "auto",
        *,
        precision: str | None = None,
        device: str | None = None,
        threads: int | None = None,
        batch_tokens: int | None = None,
        threshold: float | None = None,
        relations: Relations = None,
    ) -> Self:
        """Open a model.

        Args:
            model: A bundle, a checkpoint, "bundled", or "hf://OWNER/NAME". The default is
                $TFX_MODEL, else ./tfx-model, else the bundled model.
            backend: "auto", "cpu", "cuda", "tensorrt" or "torch".
            precision: "int8", "fp16", "bf16" or "fp32". The default depends on the back end.
            device: "cpu", "cuda" or "cuda:N".
            threads: How many CPU cores to use. The default is all that are available.
            batch_tokens: The most tokens in one batch.
            threshold: The lowest score that is kept, unless a call gives another.
            relations: The relations that are kept, unless a call gives others.

        Raises:
            TfxError: The model cannot be opened or run with these options.
        """
        for name, value in (("threads", threads), ("batch_tokens", batch_tokens)):
            if value is not None and value < 1:
                raise UsageError(f"`{name}` must be at least 1, not {value}.")
        stored, options = open_model(model), BackendOptions(backend, precision, device, threads)
        opened, skip_reasons = open_backend(stored, options)
        opened.policy.batch_tokens = batch_tokens or opened.policy.batch_tokens
        extractor = cls(stored.spec, TextTokenizer(stored.read_tokenizer()), opened, threads)
        extractor.model, extractor._skip_reasons = stored, skip_reasons
        extractor._load_options = {
            "model": get_portable_name(model),
            "batch_tokens": batch_tokens,
            **vars(options),
        }
        if threshold is not None:
            extractor.threshold = threshold
        extractor.relations = relations
        return extractor

    @property
    def threshold(self) -> float:
        """The lowest score that is kept, unless a call gives another. It can be assigned."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._get_thresholds(value, None)
        self._threshold = value

    @property
    def relations(self) -> list[str]:
        """The relations that are kept, unless a call gives others. Assign None for all."""
        return self._relations

    @relations.setter
    def relations(self, names: Relations) -> None:
        known = self.spec.relations
        self._relations = list(known) if names is None else resolve_relations(names, known)

    @overload
    def extract(  # type: ignore[overload-overlap]
        self, texts: Source, *, threshold: float | None = None, relations: Relations = None
    ) -> list[Triple]: ...

    @overload
    def extract(
        self,
        texts: Iterable[Source],
        *,
        threshold: float | None = None,
        relations: Relations = None,
    ) -> list[list[Triple]]: ...

    def extract(
        self, texts: Any, *, threshold: float | None = None, relations: Relations = None
    ) -> Any:
        """The triples of one text, or a list of them for each of several texts.

        A `Path` stands for the text of that file: plain text, Markdown, HTML, Word or PDF.
        """
        if not isinstance(texts, str | os.PathLike):
            check_rows(texts)
            return list(self.stream(texts, threshold=threshold, relations=relations))
        thresholds = self._get_thresholds(threshold, relations)
        extract = partial(self._scheduler.run, logit_thresholds=thresholds)
        return self._extract_triples([texts], extract)[0]

    def stream(
        self,
        texts: Iterable[Source],
        *,
        threshold: float | None = None,
        relations: Relations = None,
    ) -> Iterator[list[Triple]]:
        """Each text's triples, in order. It reads a bounded number of texts ahead."""
        check_iterable(texts)
        chunks = group_sources(texts, self.chunk_characters)
        results = self.map(self._extract_triples, chunks, threshold=threshold, relations=relations)
        return (triples for chunk in results for triples in chunk)

    def extract_table(
        self,
        texts: Source | Iterable[Source],
        *,
        threshold: float | None = None,
        relations: Relations = None,
    ) -> dict[str, Any]:
        """All the triples as columns, for `pandas.DataFrame` or `polars.DataFrame`."""
        stream = partial(self.stream, threshold=threshold, relations=relations)
        return build_triple_table(texts, stream)

    def annotate(
        self, text: Source, *, threshold: float | None = None, relations: Relations = None
    ) -> Document:
        """One text with its entities, each with all its mentions, and its triples."""
        row = read_source(check_source(text, "`text`"))
        texts, thresholds = [row.fields["text"]], self._get_thresholds(threshold, relations)
        extraction = self._scheduler.run([get_model_text(row, texts[0])], thresholds)
        (document,) = extraction.build_documents(self.spec, texts)
        set_pages([row], extraction, [document.triples])
        return document

    def submit(
        self, texts: Sequence[str], *, threshold: float | None = None, relations: Relations = None
    ) -> Future[Extraction]:
        """For servers: extract in the background, in batches shared with concurrent calls.
        Cancelling the future drops the remaining work."""
        return self._scheduler.submit(texts, self._get_thresholds(threshold, relations))

    def map(
        self,
        task: Task,
        items: Iterable[Any],
        *,
        threshold: float | None = None,
        relations: Relations = None,
        use_processes: bool = False,
    ) -> Iterator[Any]:
        """For bulk jobs: `task(item, extract)` for each item, concurrently and in order.

        `extract` maps texts to an `Extraction`. An item should hold about `chunk_characters`.
        With `use_processes`, tasks may run in worker processes, and must be picklable.
        """
        thresholds = self._get_thresholds(threshold, relations)
        return self._scheduler.map(task, items, thresholds, use_processes)

    @property
    def chunk_characters(self) -> int:
        return self.backend.policy.chunk_characters

    def start_workers(self) -> None:
        """Start the worker processes of `map` and wait for them. They otherwise start on demand."""
        self._scheduler.workers.wait_until_ready()

    def observe_shared_batches(self, callback: Callable[[int], object]) -> None:
        """Call `callback` with the number of texts, whenever submitted ones run together."""
        self._scheduler.on_request_chunk = callback

    def fill_tables(self, text: str) -> Iterator[FilledTable]:
        """The network's table for each window of a text."""
        scheduler = self._scheduler
        return fill_tables(scheduler.pipeline.tokenizer, scheduler.head, self.backend, text)

    def describe(self) -> str:
        backend, name = self.backend, self.model.name if self.model else "in memory"
        model = "the bundled model" if name == "bundled" else f"model {name}"
        device = "" if backend.device == backend.name else f" on {backend.device}"
        line = f"{model}, back end {backend.name}{device}, {backend.precision}"
        return f"{line} ({'; '.join(self._skip_reasons)})" if self._skip_reasons else line

    def close(self) -> None:
        """Finish the submitted work, and release the threads, processes and device memory."""
        if not self._is_shared:
            self._scheduler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., "Extractor"], tuple[Any, ...]]:
        """A pickle holds the options, not the weights, so the model's path must exist there."""
        if not self._load_options or not self.model:
            raise TfxError("only an Extractor from `Extractor.load` can be pickled.")
        key = type(self), self.model.fingerprint, tuple(self._load_options.items())
        return _restore_extractor, (key, self.threshold, self.relations)

    def _get_thresholds(self, threshold: float | None, relations: Relations) -> np.ndarray:
        names = self._relations if relations is None else relations
        return self._compute_thresholds(
            self._threshold if threshold is None else threshold,
            (names,) if isinstance(names, str) else tuple(names),
        )

    def _extract_triples(self, sources: Sequence[Source], extract: Extract) -> list[list[Triple]]:
        rows = list(map(read_source, sources))
        texts = [row.fields["text"] for row in rows]
        extraction = extract(map(get_model_text, rows, texts))
        triples = extraction.build_triples(self.spec, texts)
        set_pages(rows, extraction, triples)
        return triples


def _restore_extractor(key: tuple[Any, ...], threshold: float, relations: list[str]) -> Extractor:
    """Pools unpickle once for each task, so the copies in a process share one loaded model."""
    with _shared_model_lock:
        shared = _load_shared_model(*key)
    extractor = object.__new__(type(shared))
    vars(extractor).update(vars(shared), _is_shared=True)
    extractor.threshold, extractor.relations = threshold, relations
    return extractor


@lru_cache(2)
def _load_shared_model(
    cls: type[Extractor], fingerprint: str | int, options: tuple[tuple[str, Any], ...]
) -> Extractor:
    """`fingerprint` is only a cache key, so that a model replaced on disk is loaded again."""
    return cls.load(**dict(options))


def _compute_thresholds(spec: ModelSpec, threshold: float, names: tuple[str, ...]) -> np.ndarray:
    if not 0 <= threshold <= 1:
        raise UsageError(f"`threshold` must be from 0 to 1, not {threshold}.")
    return compute_logit_thresholds(spec, threshold, set(resolve_relations(names, spec.relations)))
