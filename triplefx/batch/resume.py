"""Opening a job's output file, and finding where an earlier run of the job stopped.

The output itself is the record of progress: its whole lines are matched against the input, so
no kill can leave the two inconsistent. A hidden job file next to it says which job wrote it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from triplefx.batch.job import BatchStatistics, Item
from triplefx.batch.serialization import format_line_prefix, get_text
from triplefx.errors import TfxError
from triplefx.extractor import Extractor
from triplefx.files import atomic_write, compute_checksum, is_special_file, lock_output
from triplefx.readers.dispatch import list_files, parse_blocks

RESTART = "Start again with `overwrite=True`, or choose another `output`."


def list_input_files(source: Path) -> list[tuple[Path, str | None]]:
    """Each file, with its relative path if `source` is a directory. A pipe has none."""
    if source.is_dir():
        return [(file, file.relative_to(source).as_posix()) for file in list_files(source)]
    return [(source, None)] if source.is_file() else []


def describe_job(extractor: Extractor, source: Path, text_field: str, form: str) -> dict[str, Any]:
    """All that determines the output. The keys are stored data."""
    return {
        "input": [[name, compute_checksum(file)] for file, name in list_input_files(source)],
        "format": form,
        "model": extractor.model and extractor.model.fingerprint,
        "text field": text_field,
        "threshold": extractor.threshold,
        "choice of relations": extractor.relations,
    }


@contextmanager
def open_output(
    output: Path,
    job: dict[str, Any],
    resume: bool,
    items: Iterator[Item],
    statistics: BatchStatistics,
) -> Iterator[tuple[BinaryIO, Iterator[Item]]]:
    """The file to append to, and the items that it does not have yet."""
    if is_special_file(output):
        with output.open("wb") as stream:
            yield stream, items
        return
    job_file = output.with_name(f".{output.name}.job")
    with lock_output(output), output.open("a+b") as file:
        if resume and file.tell():
            check_same_job(output, job_file, job)
            items = _skip_written_rows(output, file, items, job["text field"], statistics)
        else:
            file.truncate(0)
            write_job_file(job_file, job)
        yield file, items


def write_job_file(job_file: Path, job: dict[str, Any]) -> None:
    with atomic_write(job_file) as file:
        file.write(json.dumps(job).encode())


def check_same_job(output: Path, job_file: Path, job: dict[str, Any]) -> None:
    try:
        earlier = json.loads(job_file.read_bytes())
    except (FileNotFoundError, ValueError):
        raise TfxError(
            f"cannot resume {output}: {job_file.name}, which says what wrote it, is gone. {RESTART}"
        ) from None
    if changed := [key for key in job if job[key] != earlier.get(key)]:
        raise TfxError(f"cannot resume {output}: it was made with another {changed[0]}. {RESTART}")


def _skip_written_rows(
    output: Path,
    file: BinaryIO,
    items: Iterator[Item],
    text_field: str,
    statistics: BatchStatistics,
) -> Iterator[Item]:
    """Truncate the output to its whole lines, and return the items after them."""
    file.seek(0)
    length = 0
    block_rows: Iterator[Any] = iter(())
    for number, line in enumerate(file, 1):
        if not line.endswith(b"\n"):
            break
        while (row := next(block_rows, None)) is None and (item := next(items, None)):
            block_rows = parse_blocks([item])
        if row is not None:
            get_text(row, text_field)
        if row is None or not line.startswith(format_line_prefix(row)):
            raise TfxError(
                f"cannot resume {output}: line {number} is from another input. {RESTART}"
            )
        statistics.count(row)
        length += len(line)
    file.truncate(length)
    return chain(block_rows, items)
