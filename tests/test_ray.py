import datetime
import ipaddress
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import build_command, generate_examples, get_keys, read_lines, write_lines
from triplefx.batch.cluster import shards


def list_descendants(pid):
    """Each descendant, with its command line, open files and connections."""
    descendants = []
    for p in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):  # Ray's helpers come and go
            descendants.append((p, " ".join(p.cmdline()), p.open_files(), p.net_connections("tcp")))
    return descendants


def test_a_killed_actor_loses_and_repeats_nothing(tfx, bundle):
    Path("in").mkdir()
    for part in range(8):
        records = [
            {"id": [part, i], "text": r["text"]}
            for i, r in enumerate(generate_examples(5000, part))
        ]
        write_lines(Path(f"in/{part}.jsonl"), [*records, {"no": "text"}])
    job = ["serve-batch", "in", "--model", bundle, "--backend", "cpu"]
    on_ray = [*job, "--ray", "--actors", 2, "-o", "out"]
    with subprocess.Popen(build_command(*on_ray)) as process:
        victim = None
        while victim is None:
            assert process.poll() is None
            time.sleep(0.02)
            descendants = list_descendants(process.pid) if any(Path("out").glob("*.jsonl")) else []
            writers = (
                p for p, _, files, _ in descendants if any(".partial" in f.path for f in files)
            )
            victim = next(writers, None)
        victim.kill()
    for _, command_line, _, connections in descendants:
        assert "dashboard.py" not in command_line  # it would query cloud metadata services
        for connection in connections:
            peer = ipaddress.ip_address((connection.raddr or connection.laddr).ip)
            assert (getattr(peer, "ipv4_mapped", None) or peer).is_loopback, connection
    assert process.returncode == 3
    outputs = sorted(path for path in Path("out").iterdir() if path.name != ".job")
    assert "".join(path.read_text() for path in outputs) == tfx(*job).out

    assert "not empty" in tfx(*on_ray).err
    assert "0 shards to do" in tfx(*on_ray, "--resume").err
    assert "another threshold" in tfx(*on_ray, "--resume", "--threshold", 0.123).err
    assert "another format" in tfx(*on_ray, "--resume", "--format", "lines").err
    Path("in/z").mkdir()
    Path("in/7.jsonl").rename("in/z/7.jsonl")  # it would be served again, under its new name
    assert "another input" in tfx(*on_ray, "--resume").err


def serve_all(extractor, source):
    Path("out").mkdir()
    planned = list(shards.plan_shards(source, source.name, "auto"))
    for shard in planned:
        shards.serve_shard(extractor, shard, Path("out"), "text")
    assert len(planned) > 2
    return sorted(Path("out").iterdir())


def test_a_large_file_is_divided_between_lines(tfx, extractor, bundle, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 500)
    Path("in").mkdir()
    source = write_lines(
        Path("in/a.jsonl"), [*generate_examples(30, 0), [], *generate_examples(5, 1)]
    )
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n\r\n"))
    served = "".join(path.read_text() for path in serve_all(extractor, source))
    assert served == tfx("serve-batch", "in", "--model", bundle, "--backend", "cpu").out


def test_parquet_keeps_its_columns(tfx, extractor, bundle, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1)
    texts = ["Ember is based in Oslo.", None, "It rained all week."]
    table = pa.table({"day": [datetime.date(2020, 1, 2)] * 3, "text": texts, "error": [1, 2, 3]})
    pq.write_table(table, "a.parquet", row_group_size=1)
    served = pa.concat_tables(map(pq.read_table, serve_all(extractor, Path("a.parquet"))))
    assert served.select(["day", "text", "input_error"]).rename_columns(table.column_names) == table
    actual, refused, empty = served.to_pylist()
    assert get_keys(actual["triples"]) == {("Ember", "based_in", "Oslo")}
    assert refused["triples"] is None and "null" in refused["error"] and empty["triples"] == []
    here = read_lines(tfx("serve-batch", "a.parquet", "--model", bundle, "--backend", "cpu").out)
    for span in (triple[role] for triple in actual["triples"] for role in ("subject", "object")):
        assert span.pop("name") is None  # Parquet has every field, and JSON only those with a value
    assert here[0]["triples"] == actual["triples"]
    assert "1 edges" in tfx("graph", "out").err
