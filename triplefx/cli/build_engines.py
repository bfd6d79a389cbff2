"""tfx build-engines"""

from argparse import Namespace
from typing import cast

from triplefx.cli.output import logger
from triplefx.extractor import Extractor
from triplefx.runtime.backends.tensorrt.backend import TensorRtBackend


def run(options: Namespace) -> None:
    extractor = Extractor.load(
        options.model, "tensorrt", precision=options.precision, device=options.device
    )
    logger.info(f"tfx: {extractor.describe()}: the engines are built and checked")
    for path in cast(TensorRtBackend, extractor.backend).engine_paths:
        print(path)
