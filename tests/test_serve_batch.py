import json
import random
import subprocess
import time
from pathlib import Path

import pytest

from tests.support import (
    build_command,
    generate_examples,
    get_keys,
    read_lines,
    run_process,
    write_lines,
)
from triplefx.files import lock_output

TEXT = "Norvale Rail is based in Porto."


@pytest.fixture(autouse=True)
def model(bundle, monkeypatch, isolate_environment):
    monkeypatch.setenv("TFX_MODEL", str(bundle))


def generate_records(count):
    return [
        {"id": i, "text": record["text"]}
        for i, record in enumerate(generate_examples(count, seed=5))
    ]


def test_the_record_layout(tfx):
    result = tfx("serve-batch", write_lines(Path("in.jsonl"), [{"id": 7, "text": TEXT}]))
    (record,) = read_lines(result.out)
    assert 0.5 < record["triples"][0].pop("score") <= 1
    subject = {"text": "Norvale Rail", "start": 0, "end": 12, "type": "ORG"}
    object_ = {"text": "Porto", "start": 25, "end": 30, "type": "LOC"}
    triple = {"subject": subject, "relation": "based_in", "object": object_}
    assert (result.code, record) == (0, {"id": 7, "text": TEXT, "triples": [triple]})
    assert "back end" in result.err.splitlines()[0]


def test_bad_lines_get_errors_in_place_and_the_rest_is_served(tfx):
    good = json.dumps({"text": TEXT}).encode()
    bad = [b"{oops", b'{"id": 1, "body": "x"}', b'{"text": null}', b"[1]", b'{"text": "\xff"}']
    Path("in.jsonl").write_bytes(b"\n".join([good, b" ", *bad, b'{"a":' * 100_000, good]))
    result = tfx("serve-batch", "in.jsonl")
    first, *errors, last = read_lines(result.out)
    assert result.code == 3 and first == last and first["triples"]
    assert [error["line"] for error in errors] == [3, 4, 5, 6, 7, 8]
    causes = [
        "not JSON",
        "id, body. Use --text-field",
        "null",
        "not a JSON object",
        "UTF-8",
        "nested",
    ]
    assert all(cause in error["error"] for cause, error in zip(causes, errors, strict=True))


def test_other_fields_pass_through_as_written(tfx):
    fields = '"n": 123456789012345678901234567890, "x": 1.10, "nan": NaN, "s": "\\ud83d"'
    own = {"text": "\ud83d\u2028" + TEXT, "triples": 1, "error": 2, "input_triples": 3}
    Path("in.jsonl").write_text(f'{{{fields}, "text": ""}}\n{json.dumps(own)}\n')
    first, second = tfx("serve-batch", "in.jsonl").out.splitlines()
    assert first == f'{{{fields}, "text": "", "triples": []}}'
    record = json.loads(second)
    assert record.pop("triples")[0]["subject"]["start"] == 2
    moved = {"input_triples": 1, "input_error": 2, "input_input_triples": 3}
    assert record == {"text": own["text"], **moved}


def test_output_is_a_training_layout_and_can_be_scored(tfx, data_directory):
    assert tfx("serve-batch", data_directory / "dev.jsonl", "-o", "out.jsonl").code == 0
    assert json.loads(tfx("check", "out.jsonl", "--json").out)["ceiling"]["f1"] == 1
    direct = tfx("eval", data_directory / "dev.jsonl", "--json").out
    assert (
        tfx("eval", data_directory / "dev.jsonl", "--json", "--predictions", "out.jsonl").out
        == direct
    )


def test_a_document_with_thousands_of_triples_is_one_line(tfx, extractor):
    Path("book.txt").write_text(text := f"{TEXT} " * 2100)
    (record,) = read_lines(tfx("serve-batch", "book.txt", "--backend", "cpu").out)
    assert len(record["triples"]) == 2100
    assert record["triples"] == [triple.to_dict() for triple in extractor.extract(text)]


def test_results_do_not_depend_on_other_texts(tfx):
    records = generate_records(2500)
    ordered = tfx("serve-batch", write_lines(Path("a.jsonl"), records), "--backend", "cpu").out
    random.Random(0).shuffle(records)
    options = "--backend", "cpu", "--batch-tokens", 40, "--threads", 3
    shuffled = read_lines(tfx("serve-batch", write_lines(Path("b.jsonl"), records), *options).out)
    assert [record["id"] for record in shuffled] == [record["id"] for record in records]
    assert sorted(shuffled, key=lambda record: record["id"]) == read_lines(ordered)


def test_nothing_is_overwritten_without_a_flag(tfx):
    source = write_lines(Path("in.jsonl"), generate_records(3))
    Path("out.jsonl").write_text("mine\n")
    for arguments in (
        [source, "-o", "out.jsonl"],
        [source, "-o", "out.jsonl", "--resume"],
        ["absent.jsonl", "-o", "out.jsonl", "--overwrite"],
        ["out.jsonl", "-o", "out.jsonl", "--overwrite"],
        [".", "-o", "out.jsonl", "--overwrite"],
    ):
        assert tfx("serve-batch", *arguments).code == 1
        assert Path("out.jsonl").read_text() == "mine\n"
    with lock_output(Path("out.jsonl")):
        assert "another job" in tfx("serve-batch", source, "-o", "out.jsonl", "--overwrite").err
    assert tfx("serve-batch", source, "-o", "out.jsonl", "--overwrite").code == 0
    assert len(read_lines(Path("out.jsonl").read_text())) == 3
    assert tfx("serve-batch", source, "--resume").code == 2


def test_resume_from_any_byte(tfx):
    source, output = (
        write_lines(Path("in.jsonl"), [*generate_records(20), {}, *generate_records(20)]),
        Path("out.jsonl"),
    )
    assert tfx("serve-batch", source, "-o", output, "--resume").code == 3
    whole = output.read_bytes()
    line = whole.index(b"\n")
    for cut in [0, line, line + 1, len(whole), *random.Random(0).sample(range(len(whole)), 6)]:
        output.write_bytes(whole[:cut])
        assert tfx("serve-batch", source, "-o", output, "--resume").code == 3
        assert output.read_bytes() == whole


def test_resume_after_a_real_kill(tfx):
    source, output = write_lines(Path("in.jsonl"), generate_records(20_000)), Path("out.jsonl")
    with subprocess.Popen(
        build_command("serve-batch", source, "-o", output, "--threads", 1)
    ) as process:
        while process.poll() is None and not (output.exists() and output.stat().st_size):
            time.sleep(0.005)
        process.kill()
    assert 0 < output.read_text().count("\n") < 20_000
    assert tfx("serve-batch", source, "-o", output, "--resume").code == 0
    assert [record["id"] for record in read_lines(output.read_text())] == list(range(20_000))


def test_resume_refuses_another_job(tfx, checkpoint):
    job = (
        "serve-batch",
        write_lines(Path("in.jsonl"), generate_records(5)),
        "-o",
        "out.jsonl",
        "--resume",
    )
    assert tfx(*job).code == 0
    assert "another model" in tfx(*job, "--model", checkpoint).err
    assert "another threshold" in tfx(*job, "--threshold", 0.123).err
    write_lines(Path("in.jsonl"), generate_records(6))
    assert "another input" in tfx(*job).err


def test_resume_from_stdin_matches_the_lines():
    job = "serve-batch", "-", "-o", "out.jsonl", "--resume"
    assert run_process(*job, input=b'{"text": "a"}\n').returncode == 0
    assert b"another input" in run_process(*job, input=b'{"text": "b"}\n').stderr


def test_a_pipe_gets_each_result_before_it_sends_more():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(build_command("serve-batch", "-"), **pipes) as process:
        for _ in range(2):
            print(json.dumps({"text": TEXT}), file=process.stdin, flush=True)
            triples = json.loads(process.stdout.readline())["triples"]
            assert get_keys(triples) == {("Norvale Rail", "based_in", "Porto")}
    assert process.returncode == 0


def test_a_closed_pipe_is_no_traceback():
    job = build_command("serve-batch", write_lines(Path("in.jsonl"), generate_records(5000)))
    with subprocess.Popen(job, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert len(process.stderr.read().splitlines()) == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_an_error(tfx):
    result = tfx(
        "serve-batch", write_lines(Path("in.jsonl"), generate_records(5)), "-o", "/dev/full"
    )
    assert result.code == 1 and "No space left" in result.err


def test_records_before_a_break_in_the_input_are_written(tfx):
    Path("in.json").write_text(json.dumps(generate_records(5))[:-10])
    result = tfx("serve-batch", "in.json")
    assert (result.code, len(read_lines(result.out))) == (1, 4)
    assert "truncated" in result.err
