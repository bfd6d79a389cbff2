"""Ordering, worker processes, cancellation and the pipeline's picklable values."""

import json
import os
import pickle
import threading
from functools import cache, partial
from io import BytesIO
from pathlib import Path

import psutil
import pytest

from tests.support import generate_examples, write_lines
from triplefx import Extractor, TfxError
from triplefx.batch.job import BatchStatistics, serve_items
from triplefx.batch.resume import describe_job, open_output
from triplefx.readers.dispatch import read_blocks
from triplefx.runtime import scheduler
from triplefx.runtime.heads import create_head
from triplefx.runtime.pipeline import HostPipeline, compute_logit_thresholds, infer, postprocess
from triplefx.text.tokens import TextTokenizer

MODEL = Path(__file__).parent / "version3" / "bundle"
TEXTS = [record["text"] for record in generate_examples(12_000, seed=8)]


@pytest.fixture
def with_workers(monkeypatch):
    monkeypatch.setattr(scheduler, "CORES_PER_CPU_WORKER", 1)
    with Extractor.load(MODEL, "cpu", threads=2) as extractor:
        extractor.backend.policy.chunk_characters = 30_000
        yield extractor


def list_workers():
    return [p for p in psutil.Process().children() if "spawn_main" in " ".join(p.cmdline())]


def get_process_id(item, extract):
    return item, os.getpid(), len(extract([TEXTS[item]]).triples)


def serve(extractor, source, output, resume=False, **options):
    statistics, job = BatchStatistics(), describe_job(extractor, source, "text", "auto")
    with open_output(output, job, resume, read_blocks(source), statistics) as (file, items):
        serve_items(extractor, items, file, "text", statistics, **options)
    return output.read_bytes()


def test_the_values_between_the_three_steps_are_picklable():
    def copy(value):
        return pickle.loads(pickle.dumps(value))

    extractor = Extractor.load(MODEL, "cpu")
    spec, backend, texts = extractor.spec, extractor.backend, TEXTS[:30]
    tokenizer = TextTokenizer(extractor.model.read_tokenizer())
    pipeline = copy(HostPipeline(spec, tokenizer, backend.policy))
    chunk = copy(pipeline.preprocess(list(pipeline.split_texts(texts))))
    thresholds = compute_logit_thresholds(spec, spec.threshold)
    predictions = copy(infer(create_head(spec), backend, thresholds, map, chunk.batches))
    results = copy(postprocess(chunk, predictions)).build_triples(spec, texts)
    assert any(results) and list(map(set, results)) == list(map(set, extractor.extract(texts)))


def test_workers_run_tasks_in_order_and_read_a_bounded_way_ahead(with_workers):
    with_workers.start_workers()
    source = iter(range(200))
    results = with_workers.map(get_process_id, source, use_processes=True)
    first = next(results)
    assert next(source) <= 4
    items, process_ids, counts = zip(first, *results, strict=True)
    assert list(items) == sorted(items) and len(items) == 199
    assert (
        set(process_ids) == {worker.pid for worker in list_workers()} and len(set(process_ids)) == 2
    )
    assert list(counts) == [len(with_workers.extract(TEXTS[item])) for item in items]
    with_workers.close()
    assert not list_workers()


def test_a_dead_worker_is_an_error_and_resume_is_exact(with_workers):
    records = [{"id": index, "text": text} for index, text in enumerate(TEXTS)]
    source, output = write_lines(Path("in.jsonl"), [*records, {"no": "text"}]), Path("out.jsonl")
    expected = serve(with_workers, source, Path("expected.jsonl"), use_processes=False)
    assert not list_workers()
    with_workers.start_workers()
    assert serve(with_workers, source, Path("whole.jsonl")) == expected
    kill_once = cache(list_workers()[0].kill)
    with pytest.raises(TfxError, match="worker process died with exit code -9"):
        serve(with_workers, source, output, on_records=lambda _: kill_once())
    assert output.read_bytes().endswith(b"\n") and len(output.read_bytes()) < len(expected)
    with Extractor.load(MODEL, "cpu", threads=2) as restarted:
        assert serve(restarted, source, output, resume=True) == expected


def test_a_device_error_reaches_the_caller_through_a_worker(with_workers, monkeypatch):
    def fail(*_, **__):
        raise TfxError("the device failed")

    with_workers.start_workers()
    with monkeypatch.context() as patch, pytest.raises(TfxError, match="the device failed"):
        patch.setattr(with_workers.backend, "run", fail)
        list(with_workers.map(get_process_id, range(5), use_processes=True))
    assert len(list(with_workers.map(get_process_id, range(5), use_processes=True))) == 5


def test_submitted_requests_share_chunks_and_can_be_cancelled():
    extractor, sizes, released = Extractor.load(MODEL, "cpu", threads=1), [], threading.Event()
    extractor.observe_shared_batches(lambda size: (released.wait(), sizes.append(size)))
    cancelled = extractor.submit(TEXTS)
    strict = extractor.submit(TEXTS[:3], threshold=1)
    futures = [extractor.submit(TEXTS[index : index + 2]) for index in range(20)]
    assert cancelled.cancel()
    released.set()
    for index, future in enumerate(futures):
        texts = TEXTS[index : index + 2]
        assert future.result().build_triples(extractor.spec, texts) == extractor.extract(texts)
    assert not len(strict.result().triples) and not len(extractor.submit([]).result().triples)
    extractor.close()
    assert len(sizes) < 10 and sum(sizes) < 300
    with pytest.raises(TfxError, match="closed"):
        extractor.extract("x")


def test_lines_come_out_while_the_input_is_idle():
    extractor, output = Extractor.load(MODEL, "cpu"), BytesIO()
    read = partial(read_blocks, write_lines(Path("in.jsonl"), [{"text": TEXTS[0]}]))

    def generate_items():
        yield from read()
        yield None
        assert json.loads(output.getvalue())["text"] == TEXTS[0]
        yield from read()

    serve_items(extractor, generate_items(), output, "text", BatchStatistics())
    assert output.getvalue().count(b"\n") == 2
