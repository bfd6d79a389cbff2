"""An Extractor sent to other processes, as multiprocessing, Spark and Dask send it."""

import multiprocessing
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle

from tests.python_api_fixtures import BUNDLE, FACTS, TEXT, TEXT_WITHOUT_FACTS, get_facts
from triplefx import Extractor


def test_a_spawned_process_keeps_the_assigned_options():
    extractor = Extractor.load(BUNDLE, threads=1)
    extractor.relations = ["works_for"]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.map_async(extractor.extract, [TEXT, TEXT_WITHOUT_FACTS]).get(timeout=300)
    assert list(map(get_facts, results)) == [FACTS[1:], []]


def test_a_cloudpickled_closure_runs_in_another_directory(tmp_path):
    extractor = Extractor.load(shutil.copytree(BUNDLE, Path("relative-model")), threads=1)
    payload = cloudpickle.dumps(lambda: extractor.annotate(TEXT))
    assert len(payload) < 5_000  # no weights
    program = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"
    (tmp_path / "worker").mkdir()
    output = subprocess.check_output([sys.executable, "-c", program], input=payload, cwd="worker")
    assert pickle.loads(output) == extractor.annotate(TEXT)


def test_unpickled_copies_share_a_model_but_are_independent():
    payload = pickle.dumps(Extractor.load(BUNDLE, threads=1, threshold=0.6))
    first, second = pickle.loads(payload), pickle.loads(payload)
    assert first.backend is second.backend
    first.threshold = 1
    first.close()
    for extractor in (second, pickle.loads(payload)):
        assert extractor.threshold == 0.6
        assert get_facts(extractor.extract(TEXT)) == FACTS
