"""tfx serve-batch"""

import gc
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from itertools import chain, islice

from triplefx.batch.job import BatchStatistics, mark_idle_periods, serve_items
from triplefx.batch.resume import describe_job, open_output
from triplefx.cli.model import load_extractor
from triplefx.cli.output import (
    create_progress_bar,
    escape_control_characters,
    format_duration,
    logger,
)
from triplefx.errors import TfxError, UsageError
from triplefx.machine import configure_allocator
from triplefx.readers.dispatch import STDIN, list_skipped_files, read_blocks

SOME_REFUSED = 3


def run(options: Namespace) -> int:
    if options.output == STDIN:
        options.output = None
    if options.resume and not options.output:
        raise UsageError("--resume needs an output file. Give one with -o.")
    source = options.input
    if source.is_dir() and (skipped := list_skipped_files(source)):
        logger.info(
            escape_control_characters(
                f"tfx: skipping {len(skipped):,} files of other kinds, such as {skipped[0]}"
            )
        )
    if options.ray or options.ray_address or options.actors:
        from triplefx.cli.serve_ray import run_on_ray

        started, done = time.monotonic(), 0
        statistics = run_on_ray(options)
    else:
        statistics, started, done = run_locally(options)
    seconds, count = time.monotonic() - started, statistics.records - done
    rate = f" ({count / seconds:,.0f} records a second)" if count >= 100 else ""
    earlier = f", after {done:,} earlier" if done else ""
    logger.info(
        f"tfx: {count:,} records, {statistics.triples:,} triples "
        f"in {format_duration(seconds)}{rate}{earlier}"
    )
    if row := statistics.first_refusal:
        location = row.format_location(source)
        logger.info(
            escape_control_characters(
                f"tfx: {statistics.refused:,} refused, first {location}: {row.error}"
            )
        )
        return SOME_REFUSED
    return 0


def run_locally(options: Namespace) -> tuple[BatchStatistics, float, int]:
    """The statistics, the start time, and how many records an earlier run had written."""
    source, output = options.input, options.output
    if output and output.suffix.lower() in (".gz", ".parquet", ".csv", ".tsv"):
        raise UsageError(
            f"the output is plain JSON Lines. Give -o a name such as {output.stem}.jsonl."
        )
    if output and output.is_file() and not (options.resume or options.overwrite):
        raise TfxError(f"{output} exists. Add --resume to go on, or --overwrite to start again.")
    statistics, file = BatchStatistics(), sys.stdout.buffer
    with ExitStack() as stack:
        extractor = stack.enter_context(load_extractor(options))
        configure_allocator()
        gc.freeze()  # the collector would rescan every loaded module, again and again
        items = read_blocks(source, options.text_field, options.format)
        items = chain(list(islice(items, 1)), items)  # bad input fails before the output is opened
        if output:
            job = describe_job(extractor, source, options.text_field, options.format)
            file, items = stack.enter_context(
                open_output(output, job, options.resume, items, statistics)
            )
        done, started = statistics.records, time.monotonic()
        bar = stack.enter_context(create_progress_bar("records", None, done, file.isatty()))
        is_pipe = not (source.is_file() or source.is_dir())
        paced = mark_idle_periods(items) if is_pipe else items
        serve_items(extractor, paced, file, options.text_field, statistics, bar.update)
    return statistics, started, done
