"""Every GPU test and benchmark that runs on this machine. The figures go to a JSON file."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.common import build_command, create_parser, read_sample_texts, write_input
from triplefx.runtime.backends.driver import find_driver
from triplefx.runtime.backends.selection import GPU_BACKENDS

ROOT = Path(__file__).parent.parent


def run_command(command: list[str]) -> subprocess.CompletedProcess[str]:
    """The source need not be installed, so subprocesses get its directory."""
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": paths}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    print(result.stderr, result.stdout, sep="", flush=True)
    return result


def read_json(result: subprocess.CompletedProcess[str]) -> Any:
    return {"error": result.stderr} if result.returncode else json.loads(result.stdout)


def time_serve_batch(source: Path, record_count: int, *options: object) -> dict[str, Any]:
    output, started = source.with_suffix(".out"), time.perf_counter()
    result = run_command(build_command("serve-batch", source, "-o", output, *options))
    seconds = time.perf_counter() - started
    output.unlink(missing_ok=True)
    if not (rate := re.search(r"([\d,]+) records a second", result.stderr)):
        return {"error": result.stderr}
    return {
        "texts_per_second": int(rate[1].replace(",", "")),
        "texts_per_second_with_start_up": record_count / seconds,
    }


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-report.json"))
    options = parser.parse_args()
    if problem := find_driver().problem:
        sys.exit(f"cannot run the GPU tests and benchmarks: {problem}")
    model = "--model", options.model, "--device", "cuda"
    report: dict[str, Any] = {}

    def record(name: str, figures: Any) -> None:
        report[name] = figures
        options.output.write_text(json.dumps(report, indent=2) + "\n")

    record("machine", read_json(run_command(build_command("info", "--json", *model[:2]))))
    tests = run_command(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu", str(ROOT / "tests/gpu")]
    )
    record("tests", {"exit_code": tests.returncode, "summary": tests.stdout.splitlines()[-1:]})
    with TemporaryDirectory() as directory:
        texts = read_sample_texts(options.input)
        source = write_input(Path(directory, "input.jsonl"), texts, options.records)
        bench = build_command("bench", "--json", "--input", source, *model)
        record("bench", read_json(run_command(bench)))
        for backend in GPU_BACKENDS:
            figures = time_serve_batch(source, options.records, "--backend", backend, *model)
            record(f"serve-batch {backend}", figures)
    print(f"wrote {options.output}")
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
