"""`tfx serve` against `tfx serve-batch`, then under overload. Needs `wrk`; uses only loopback."""

import json
import re
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import psutil

from benchmarks.common import (
    build_command,
    create_parser,
    measure_interleaved,
    read_sample_texts,
    serve_batch,
    write_input,
)

WRK_SCRIPT = """
local requests, index, threads = {}, 0, {}
statuses = {}
function setup(thread) table.insert(threads, thread) end
function init(args)
  for body in io.lines(args[1]) do table.insert(requests, wrk.format("POST", nil, nil, body)) end
end
function request() index = index % #requests + 1; return requests[index] end
function response(status) statuses[status] = (statuses[status] or 0) + 1 end
function done(summary, latency)
  for status, count in pairs(threads[1]:get("statuses")) do print("status", status, count) end
  local p50, p95 = latency:percentile(50), latency:percentile(95)
  print("summary", summary.duration / 1e6, p50 / 1e3, p95 / 1e3)
end
"""


@contextmanager
def run_server(model: str) -> Iterator[tuple[psutil.Process, str]]:
    """Yield the process and the URL of a `tfx serve` on a free port."""
    command = build_command("serve", "--port", 0, "--model", model)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if "serving on" in line).split()[-1]
            yield psutil.Process(server.pid), url
        finally:
            server.terminate()


def generate_load(
    directory: Path, url: str, duration_seconds: int, client_count: int
) -> tuple[dict[int, int], list[float]]:
    """Return the count of each status, and [seconds, p50 in ms, p95 in ms]."""
    options = ["-t1", f"-c{client_count}", f"-d{duration_seconds}s", "--timeout", "10s"]
    command = ["wrk", *options, "-s", directory / "load.lua", url, "--", directory / "bodies"]
    output = subprocess.check_output(command, text=True)
    statuses = {int(s): int(n) for s, n in re.findall(r"^status\t(\d+)\t(\d+)", output, re.M)}
    return statuses, [float(value) for value in output.split("summary")[-1].split()]


def count_equal_results(url: str, records: list[dict]) -> int:
    equal_count = 0
    for record in records:
        with urlopen(Request(url, json.dumps({"texts": [record["text"]]}).encode())) as response:
            equal_count += json.load(response)["results"][0]["triples"] == record["triples"]
    return equal_count


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="of each load")
    parser.add_argument("--records", type=int, default=20_000, help="of each serve-batch run")
    options = parser.parse_args()
    texts = read_sample_texts(options.input)
    with TemporaryDirectory() as name, run_server(options.model) as (process, server_url):
        directory, url = Path(name), f"{server_url}/extract"
        (directory / "load.lua").write_text(WRK_SCRIPT)
        (directory / "bodies").write_text("".join(json.dumps({"texts": [t]}) + "\n" for t in texts))
        source = write_input(directory / "input.jsonl", texts, options.records)
        run_batch = partial(serve_batch, source, "--model", options.model)
        run_load = partial(generate_load, directory, url, options.seconds)
        batch_rates, http_rates = [], []
        for _ in range(options.rounds):
            batch_rates += measure_interleaved({"": (options.records, run_batch)}, 1).values()
            statuses, (seconds, p50, p95) = run_load(32)
            http_rates.append(statuses[200] / seconds)
        rate, reference = statistics.median(http_rates), statistics.median(batch_rates)
        print(f"serve-batch {reference:,.0f}/s; 32 clients {rate:,.0f}/s ({rate / reference:.0%})")
        print(f"latency with 32 clients: p50 {p50:.0f} ms, p95 {p95:.0f} ms")

        lines = source.with_suffix(".out").read_text().splitlines()[: min(len(texts), 1000)]
        equal_count = count_equal_results(url, list(map(json.loads, lines)))
        print(f"the same triples and scores for {equal_count} of {len(lines)} texts")
        for _ in range(options.rounds):
            statuses, _ = run_load(900)
            print(f"900 clients: statuses {statuses}, {process.memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
