"""Wall time, CPU time and peak memory of `tfx graph` on synthetic results.

Entity and relation frequencies are log-uniform: a few are very frequent, and most occur once.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

TRIPLES_PER_RECORD = 4
FORMATS = ("parquet", "neo4j", "graphml", "rdf")
SENTENCE_END = " in the course of last year, according to a statement by both parties. "


def write_results(path: Path, triple_count: int, include_text: bool) -> None:
    generator = random.Random(0)

    def create_span(start: int) -> dict:
        name = f"Entity number {int(1e8 ** generator.random())}"
        return {"text": name, "start": start, "end": start + len(name), "type": "ORG"}

    with path.open("w") as file:
        for index in range(triple_count // TRIPLES_PER_RECORD):
            text, triples = "", []
            for _ in range(TRIPLES_PER_RECORD):
                subject = create_span(len(text))
                relation = f"relation {int(96 ** generator.random())}"
                text += f"{subject['text']} has {relation} with "
                object_ = create_span(len(text))
                text += object_["text"] + SENTENCE_END
                triples.append(
                    {"subject": subject, "relation": relation, "object": object_, "score": 0.9}
                )
            record = {"id": f"document-{index}"} | ({"text": text} if include_text else {})
            file.write(json.dumps(record | {"triples": triples}) + "\n")


def measure_command(checkout: Path, arguments: list[object]) -> str:
    command = [sys.executable, "-m", "triplefx", *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, cwd=checkout, stderr=subprocess.PIPE, text=True)
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(messages)
    return (
        f"wall {time.perf_counter() - start_time:.1f} s, "
        f"CPU {usage.ru_utime + usage.ru_stime:.1f} s, peak {usage.ru_maxrss * 1024 / 1e6:,.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, default=10_000_000)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--text", action="store_true", help="include text, and so evidence")
    parser.add_argument("--baseline", type=Path, help="another checkout to measure as well")
    options = parser.parse_args()
    checkouts = {"current": Path(__file__).parent.parent, "baseline": options.baseline}
    with TemporaryDirectory() as directory:
        results = Path(directory, "results.jsonl")
        write_results(results, options.triples, options.text)
        for output_format in options.formats:
            for label, checkout in checkouts.items():
                if checkout:
                    with TemporaryDirectory(dir=directory) as output_directory:
                        output = Path(output_directory, "graph")
                        arguments = ["graph", results, "--format", output_format, "-o", output]
                        print(
                            output_format, label, measure_command(checkout, arguments), flush=True
                        )


if __name__ == "__main__":
    main()
