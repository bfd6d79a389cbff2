"""tfx bench"""

from argparse import Namespace
from dataclasses import asdict

from triplefx.artifacts.loader import find_model
from triplefx.bench.runner import list_cases, run_benchmark
from triplefx.cli.model import get_model_settings
from triplefx.cli.output import logger, print_json, print_table
from triplefx.datasets.texts import read_texts
from triplefx.errors import TfxError
from triplefx.machine import get_cpu_count
from triplefx.samples import SENTENCES

MAX_TEXTS = 1000


def run(options: Namespace) -> None:
    model = find_model(options.checkpoint or options.model)
    texts = list(SENTENCES) * 16
    if options.input:
        texts = read_texts(options.input, MAX_TEXTS, options.text_field, options.format)
    cases = list_cases(options.backend, options.precision, options.device)
    threads = options.threads or get_cpu_count()
    logger.info(f"tfx: model {model}, {len(texts):,} texts, {threads} threads")
    results, skipped = run_benchmark(
        model, cases, get_model_settings(options), texts, options.seconds
    )
    if cases[-1].name in skipped and (options.backend != "auto" or not results):
        raise TfxError(skipped[cases[-1].name])
    for name, reason in skipped.items():
        logger.info(f"skipped {name}: {reason}")
    if options.json:
        rows = [asdict(result) for result in results]
        print_json({"texts": len(texts), "threads": threads, "results": rows, "skipped": skipped})
        return
    names = dict.fromkeys(name for result in results for name in result.stage_ms)
    table = [["", "texts/s", "speed-up", "p50 ms", "p95 ms", "peak MB", *names]]
    for r in results:
        speed = (
            f"{r.texts_per_second:,.0f}",
            f"{r.texts_per_second / results[0].texts_per_second:.1f}x",
        )
        stages = (f"{r.stage_ms.get(stage, 0):.3f}" for stage in names)
        table.append(
            [r.name, *speed, f"{r.p50_ms:.2f}", f"{r.p95_ms:.2f}", f"{r.peak_mb:,.0f}", *stages]
        )
    print_table(table)
    print("p50 and p95 are for one text at a time. Stages are ms a text, with one worker.")
