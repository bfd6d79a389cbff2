"""Full disks, signals, forks and damaged files: each ends in the right result or a clear error."""

import json
import random
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import build_command, generate_examples, run_process, write_lines
from triplefx.artifacts.bundle import Bundle
from triplefx.files import lock_output

TEXT = "Ada Venn works for Ember, which is based in Oslo."
OTHER_BUNDLE = Path(__file__).parent / "version3" / "bundle"  # not from `checkpoint`


@pytest.fixture
def jobs(data_directory, checkpoint, bundle):
    data = write_lines(Path("data.jsonl"), generate_examples(1000, seed=2))
    encoder = "--encoder", data_directory / "encoder", "--threads", 1, "--device", "cpu"
    return {
        "train": ["train", data, *encoder, "--epochs", 4, "-o", "out", "--resume"],
        "export": ["export", checkpoint, "-o", "out", "--overwrite"],
        "serve-batch": ["serve-batch", data, "--model", bundle, "-o", "out", "--resume"],
    }


each_job = pytest.mark.parametrize("job", ["train", "export", "serve-batch"])


@each_job
def test_a_job_that_runs_out_of_disk_space_reports_it_and_can_be_rerun(tfx, jobs, job):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    failed = run_process(*jobs[job], preexec_fn=limit_file_size, text=True)
    assert failed.returncode == 1 and "Free some space" in failed.stderr.splitlines()[-1]
    assert "Traceback" not in failed.stderr and not list(Path().glob("*.partial"))
    assert tfx(*jobs[job]).code == 0
    if job == "serve-batch":
        assert Path("out").read_text() == tfx(*jobs[job][:4]).out


@each_job
def test_a_second_job_on_one_output_is_refused(tfx, jobs, job):
    with lock_output(Path("out").resolve()):
        second = tfx(*jobs[job])
    assert second.code == 1 and "another job is writing" in second.err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_export_leaves_the_old_bundle(tfx, jobs, bundle, stop):
    shutil.copytree(OTHER_BUNDLE, "out")
    with subprocess.Popen(
        build_command(*jobs["export"]),
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job, which pytest may be, passes on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any("fp32:" in line for line in process.stderr)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    old, new = (Bundle.open(path).fingerprint for path in (OTHER_BUNDLE, bundle))
    assert Bundle.open(Path("out")).fingerprint == old != new
    assert "works_for" in tfx("extract", TEXT, "--model", "out").out
    assert tfx(*jobs["export"]).code == 0
    assert (
        Bundle.open(Path("out")).spec == Bundle.open(bundle).spec != Bundle.open(OTHER_BUNDLE).spec
    )
    assert {path.name for path in Path().iterdir()} == {"data.jsonl", "out"}


@pytest.mark.parametrize("name", ["checkpoint.pt", "model/manifest.json", "model/pairs-int8.onnx"])
def test_a_flipped_bit_never_changes_the_triples(tfx, checkpoint, bundle, name):
    shutil.copy(checkpoint, "checkpoint.pt")
    shutil.copytree(bundle, "model")
    path, generator = Path(name), random.Random(0)
    extract = "extract", TEXT, "--model", path.parts[0], "--device", "cpu"
    original, expected, refused = path.read_bytes(), tfx(*extract).out, 0
    for _ in range(40):
        damaged = bytearray(original)
        offset_limit = generator.choice([900, len(original)])  # the metadata comes first
        damaged[generator.randrange(offset_limit)] ^= 1 << generator.randrange(8)
        path.write_bytes(damaged)
        result = tfx(*extract)
        assert result.out == expected or "damaged" in result.err or "newer" in result.err
        refused += result.code
    assert refused >= 20


MASKED_INTERRUPT_SCRIPT = """
import signal, sys, time
from triplefx.cli import info, main
class Dropping:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)
def dropped(_):
    Dropping()
    for _ in range(500):
        time.sleep(0.01)
def converted(_):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None
signal.signal(signal.SIGINT, signal.default_int_handler)
info.run, sys.argv[1] = globals()[sys.argv[1]], "info"
main.run()
"""


@pytest.mark.parametrize("handler", ["dropped", "converted"])
def test_ctrl_c_stops_a_command_if_a_library_drops_or_converts_it(handler):
    result = subprocess.run(
        [sys.executable, "-c", MASKED_INTERRUPT_SCRIPT, handler], capture_output=True
    )
    assert (result.returncode, result.stderr) == (130, b"tfx: stopped.\n")


FORK_SCRIPT = """
import multiprocessing, sys
from triplefx import Extractor
extractor = Extractor.load("bundled", sys.argv[1], device="cpu", threads=2)
texts = ["Ines Okoro was born in Lagos.", "Ines Okoro left Lagos in 1990, " * 9] * 3
def work(_=None):
    results = [extractor.extract(texts[1]), *extractor.extract(texts)]
    return [[(t.subject, t.relation, t.object) for t in triples] for triples in results]
expected = work()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(work, range(4)).get(30) == [expected] * 4 and bool(expected[1]))
"""


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_an_extractor_works_after_a_fork(backend):
    assert subprocess.check_output([sys.executable, "-c", FORK_SCRIPT, backend]) == b"True\n"


@pytest.mark.parametrize("preset", ["small", "paper", "cascade"])
def test_unusual_texts_give_exact_offsets_and_affect_no_other_record(tfx, trained, preset):
    unusual = ["", " ", "x" * 1_000_000, "?!.,;" * 2000, "Ember \ud800 Oslo \udfff", "\0", "\u0301"]
    source = write_lines(Path("odd.jsonl"), ({"text": text} for text in [TEXT, *unusual, TEXT]))
    result = tfx("serve-batch", source, "--model", trained(preset)[1])
    records = [json.loads(line) for line in result.out.splitlines()]
    assert [record["text"] for record in records] == [TEXT, *unusual, TEXT]
    assert records[0] == records[-1] and len(records[0]["triples"]) == 2
    for record in records:
        for span in (t[role] for t in record["triples"] for role in ("subject", "object")):
            assert record["text"][span["start"] : span["end"]] == span["text"] != ""
