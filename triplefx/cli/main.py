"""Runs one command, and turns what goes wrong into a message and an exit code."""

import errno
import gc
import importlib
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence

from triplefx.cli import interrupts
from triplefx.cli.arguments import build_parser, list_flags
from triplefx.cli.guard import check_outputs
from triplefx.errors import TfxError, UsageError

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


# A Python parameter as library errors name it: `name`, `name=True` or `name="value"`.
PARAMETER = re.compile(r'`(\w+)(?:=(?:True|"([^"`]*)"))?`')


def name_flags(message: str) -> str:
    """Replace each Python parameter in a message with its command-line flag."""

    def format_flag(match: re.Match[str]) -> str:
        flag = "-o" if match[1] == "output" else f"--{match[1].replace('_', '-')}"
        if flag not in list_flags():
            return match[0]
        return flag if match[2] is None else f"{flag} {match[2]}"

    return PARAMETER.sub(format_flag, message)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(name_flags(record.getMessage()), file=sys.stderr, flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    logger = logging.getLogger("triplefx")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)
    resumable = hasattr(options, "resume") and options.output
    resume = " Add --resume to go on from here." if resumable else ""
    try:
        with interrupts.restore_keyboard_interrupt():
            check_outputs(options)
            command = importlib.import_module(f"triplefx.cli.{options.command.replace('-', '_')}")
            code: int = command.run(options) or 0
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # the reader, such as `head`, needs no more output
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except TfxError as error:
        logger.error("tfx: %s", error)
        return WRONG_USAGE if isinstance(error, UsageError) else FAILED
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space." if is_full else "Check the path and its permissions."
        subject = f"{error.filename}: " if error.filename else ""
        logger.error("tfx: %s%s. %s", subject, error.strerror or error, remedy + resume * is_full)
        return FAILED
    except KeyboardInterrupt:
        logger.error("tfx: stopped.%s", resume)
        return INTERRUPTED


def run() -> None:
    """The entry point. It sets up what belongs to the whole process."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start threads we never use
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(50_000)  # collections during imports take a tenth of the start-up time
    interrupts.install_handler()
    code = main()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # all is written, and exit handlers only tidy up
    if "triton" not in sys.modules:  # it would report every frozen object as a leak
        gc.freeze()  # spares the final collection, which takes 0.2 s
    sys.exit(code)
