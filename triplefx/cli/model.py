"""Opening the model that a command's options name."""

from argparse import Namespace
from typing import Any

from triplefx.cli.output import logger
from triplefx.extractor import Extractor

SETTINGS = ("precision", "device", "threads", "batch_tokens", "threshold", "relations")


def get_model_settings(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in SETTINGS}


def load_extractor(options: Namespace) -> Extractor:
    extractor = Extractor.load(options.model, options.backend, **get_model_settings(options))
    logger.info(f"tfx: {extractor.describe()}")
    return extractor
