"""tfx train"""

import sys
import time
from argparse import Namespace
from dataclasses import fields

from triplefx.cli.check import format_report, read_data
from triplefx.cli.output import create_progress_bar, format_duration, logger
from triplefx.datasets.texts import read_texts
from triplefx.errors import TfxError, UsageError, import_optional
from triplefx.files import lock_output

import_optional("torch", "train", "training")
import_optional("transformers", "train", "training")

from triplefx.artifacts.checkpoint import Checkpoint  # noqa: E402
from triplefx.train.loop import Epoch, Trainer  # noqa: E402
from triplefx.train.session import create_trainer, get_state_path  # noqa: E402
from triplefx.train.settings import Settings  # noqa: E402


def run(options: Namespace) -> None:
    output, state = options.output, get_state_path(options.output)
    if options.unlabelled and not options.teacher:
        raise UsageError("--unlabelled text needs a --teacher to label it.")
    if output.is_dir():
        raise TfxError(f"{output} is a directory. Give -o a file name, such as checkpoint.pt.")
    with lock_output(output):
        if (output.exists() or state.exists()) and not (options.resume or options.overwrite):
            raise TfxError(
                f"{output if output.exists() else state} exists. Add --resume to continue training "
                "or --overwrite to start again, or choose another output with -o."
            )
        examples, dev = read_data(options)
        texts = [
            t
            for path in options.unlabelled
            for t in read_texts(path, sys.maxsize, options.text_field)
        ]
        settings = Settings(
            **{f.name: getattr(options, f.name) for f in fields(Settings) if f.name in options}
        )
        trainer, report = create_trainer(
            examples, dev, output, settings, options.dev, options.resume, texts
        )
        logger.info(format_report(report, in_full=False))
        if dev is None:
            logger.info(f"no --dev, so {len(trainer.dev):,} records are held out")
        train(trainer)
    best = Checkpoint.load(output)
    sample = f"{len(trainer.dev):,} record{'s' * (len(trainer.dev) != 1)}"
    if interval := best.training.get("dev_f1_interval"):  # older checkpoints have none
        sample += f", 95% interval {100 * interval[0]:.1f} to {100 * interval[1]:.1f}"
    logger.info(
        f"kept epoch {best.training['epoch']} in {output}: dev F1 "
        f"{100 * best.training['dev_f1']:.1f} at threshold {best.spec.threshold} ({sample})"
    )
    if not best.training["dev_f1"]:
        logger.info("warning: no triple is correct on dev. `tfx check DATA --dev DEV` may say why")
    logger.info(f"next: tfx export {output}")


def train(trainer: Trainer) -> None:
    first_step, started = trainer.step, time.monotonic()
    if first_step == trainer.steps:
        logger.info("training had already finished")
    else:
        resumed = f", from step {first_step:,}" if first_step else ""
        description = f"{trainer.device} in {trainer.precision}{resumed}"
        logger.info(f"training {trainer.spec.encoder} for {trainer.epochs} epochs on {description}")

    first, total = trainer.count_passes(first_step), trainer.count_passes(trainer.steps)

    def log_epoch(epoch: Epoch) -> None:
        elapsed, done = time.monotonic() - started, trainer.count_passes(trainer.step)
        remaining = elapsed / (done - first) * (total - done)
        bar.clear()
        logger.info(
            f"epoch {epoch.number}/{trainer.epochs}  loss {epoch.loss:.3f}  "
            f"dev F1 {100 * epoch.dev.f1:.1f}{'*' if epoch.is_best else ' '}  "
            + (
                f"{format_duration(remaining)} left"
                if remaining
                else f"took {format_duration(elapsed)}"
            )
        )

    with create_progress_bar("batches", total, first) as bar:
        trainer.run(bar.update, log_epoch)
