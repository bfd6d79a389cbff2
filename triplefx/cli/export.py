"""tfx export"""

from argparse import Namespace
from pathlib import Path

from triplefx.artifacts.loader import DEFAULT_BUNDLE, open_model
from triplefx.cli.output import logger
from triplefx.datasets.texts import read_texts
from triplefx.errors import TfxError, import_optional
from triplefx.samples import SENTENCES

for module in ("torch", "onnx", "safetensors"):
    import_optional(module, "train", "export")

from triplefx.export.bundle import export  # noqa: E402
from triplefx.export.verify import Agreement  # noqa: E402

VERIFY_TEXTS = 500


def run(options: Namespace) -> None:
    checkpoint = open_model(options.checkpoint).load_checkpoint()
    texts: list[str] = []
    source = None
    if options.verify:
        texts = read_texts(options.verify, VERIFY_TEXTS, options.text_field)
        source = options.verify.name
    elif (dev := checkpoint.training.get("dev_file")) and Path(dev).exists():
        try:
            texts = read_texts(Path(dev), VERIFY_TEXTS, options.text_field)
            source = Path(dev).name
        except TfxError:
            logger.info(f"{dev} can no longer be read; --verify takes another file")
    user_texts = f"{len(texts)} texts of {source} and " if source else ""
    logger.info(
        "checking each graph against the checkpoint on "
        f"{user_texts}{len(SENTENCES)} built-in sentences"
    )
    export(checkpoint, options.output, texts, log_agreement, options.overwrite, options.compact)
    megabytes = sum(file.stat().st_size for file in options.output.iterdir()) / 1e6
    model = "" if options.output == DEFAULT_BUNDLE else f" --model {options.output}"
    logger.info(
        f"wrote {options.output} ({megabytes:.0f} MB)\nnext: tfx serve-batch input.jsonl{model}"
    )


def log_agreement(result: Agreement) -> None:
    triples = f"{result.f1:.1%} agreement on {result.triples:,} triples"
    found = triples if result.triples else "neither finds a triple"
    logger.info(f"  {result.precision}: {found}; raw output within {result.output_error:.2%}")
