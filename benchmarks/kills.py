"""Stop a job at random moments, resume it each time, and compare with an uninterrupted run."""

import argparse
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import build_command


def read_output(path: Path) -> object:
    if path.is_dir():
        return {file.name: file.read_bytes() for file in path.iterdir()}
    return path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--signal", choices=("KILL", "INT"), default="KILL")
    parser.add_argument("job", nargs=argparse.REMAINDER, help="a tfx command without its -o")
    options = parser.parse_args()
    generator, retry_flag = (
        random.Random(0),
        "--overwrite" if options.job[0] == "export" else "--resume",
    )
    with TemporaryDirectory() as directory:
        reference, output = Path(directory, "whole"), Path(directory, "stopped")
        started = time.perf_counter()
        subprocess.run(
            build_command(*options.job, "-o", reference), check=True, capture_output=True
        )
        seconds, kills, finished = time.perf_counter() - started, 0, 0
        while True:
            command = build_command(*options.job, "-o", output, retry_flag)
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
                try:
                    process.wait(
                        generator.uniform(0.15, seconds) if kills < options.kills else None
                    )
                except subprocess.TimeoutExpired:
                    process.send_signal(signal.Signals[f"SIG{options.signal}"])
                messages = process.communicate()[1]
            assert process.returncode in (0, 130, -2, -9) and "Traceback" not in messages, messages
            if process.returncode:
                kills += 1
                continue
            assert read_output(output) == read_output(reference), "the outputs differ"
            finished += 1
            if kills >= options.kills:
                break
            (shutil.rmtree if output.is_dir() else Path.unlink)(output)
    print(f"{kills} stops in {finished} jobs, and each job's output is the same, byte for byte")


if __name__ == "__main__":
    main()
