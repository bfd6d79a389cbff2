"""The command line. Nothing heavy is imported here, so that `--help` is quick."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from triplefx import __version__
from triplefx.presets import PRESETS
from triplefx.spec import ABLATIONS, BACKENDS, PRECISIONS

Parser = argparse.ArgumentParser
CHECKPOINT = Path("checkpoint.pt")


def create_number_parser(kind: type, low: float, high: float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if low <= (value := kind(text)) <= high:
                return value
        except ValueError:
            pass
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"give {noun} from {low:,} to {high:,}, not {text!r}")

    return parse


def add_machine(parser: Any) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N")
    parser.add_argument(
        "--threads", type=create_number_parser(int, 1, 1024), help="default: all usable cores"
    )


def add_model_path(parser: Any) -> None:
    parser.add_argument(
        "--model",
        help="a bundle, a checkpoint, 'bundled', or hf://OWNER/NAME. "
        "Default: $TFX_MODEL, else ./tfx-model, else the bundled model",
    )


def add_model(parser: Parser) -> None:
    group = parser.add_argument_group("model")
    add_model_path(group)
    group.add_argument("--backend", choices=("auto", *BACKENDS), default="auto")
    group.add_argument("--precision", choices=PRECISIONS, help="default: the back end's usual one")
    add_machine(group)
    group.add_argument(
        "--batch-tokens", type=create_number_parser(int, 1, 1 << 20), help="tokens in one batch"
    )
    group.add_argument(
        "--threshold", type=create_number_parser(float, 0, 1), help="default: chosen in training"
    )
    group.add_argument(
        "--relations",
        action="append",
        metavar="NAMES",
        help="keep only these: separate them with commas, or repeat the option",
    )


def add_text_field(parser: Parser) -> None:
    parser.add_argument("--text-field", default="text", metavar="NAME", help="default: text")


def add_input(parser: Parser) -> None:
    add_text_field(parser)
    parser.add_argument(
        "--format",
        choices=("auto", "json", "table", "text", "lines"),
        default="auto",
        help="'text' takes a file as one document, 'lines' each line. Default: by the file's name",
    )


def add_overwrite(parser: Any) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output")


def add_resume(parser: Parser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--resume", action="store_true", help="go on where an earlier run stopped")
    add_overwrite(group)


def add_json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_labelled(parser: Parser) -> None:
    parser.add_argument("data", type=Path, nargs="+", metavar="DATA", help="labelled files")
    parser.add_argument("--dev", type=Path, help="labelled file for choosing epoch and threshold")
    parser.add_argument("--preset", choices=PRESETS, help="default: small")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--encoder", metavar="NAME", help="a Hugging Face model name or directory")
    start.add_argument("--init", metavar="MODEL", help="a checkpoint, bundle or 'bundled'")
    parser.add_argument(
        "--unit",
        choices=("sentence", "passage"),
        help="what the model reads at once. Default: passage, if triples cross sentences",
    )
    add_text_field(parser)


def build_parser() -> Parser:
    root = Parser("tfx", description="Turn text into (subject, relation, object) triples.")
    root.add_argument("--version", action="version", version=f"triplefx {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str) -> Parser:
        return commands.add_parser(name, help=summary, description=summary)

    parser = add_command("extract", "show the triples of one text")
    parser.add_argument("text", help="the text, a document such as report.pdf, or - for stdin")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the filled table: .png, .svg or .pdf"
    )
    add_overwrite(parser)
    add_json(parser)
    add_model(parser)

    parser = add_command("serve-batch", "extract from a file or directory, into JSON Lines")
    parser.add_argument(
        "input", type=Path, help="JSONL, JSON, CSV, TSV, text, Parquet, a directory, or -"
    )
    parser.add_argument("-o", "--output", type=Path, help="default: stdout")
    add_resume(parser)
    add_input(parser)
    add_model(parser)
    group = parser.add_argument_group("many machines")
    group.add_argument("--ray", action="store_true", help="run on Ray; -o names a directory")
    group.add_argument("--ray-address", metavar="ADDRESS", help="default: start a local Ray")
    group.add_argument(
        "--actors",
        type=create_number_parser(int, 1, 100_000),
        help="default: one for each core, or GPU",
    )

    parser = add_command("serve", "serve HTTP requests and a web page")
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument(
        "--port", type=create_number_parser(int, 0, 65535), default=8000, help="default: 8000"
    )
    parser.add_argument("--api-key", help="require this key from clients. Default: $TFX_API_KEY")
    parser.add_argument(
        "--allowed-host",
        action="append",
        default=[],
        metavar="NAME",
        help="accept this name in Host and Origin, as for a proxy. Repeat the option for more",
    )
    parser.add_argument(
        "--max-body-mb", type=create_number_parser(float, 0.001, 64), default=2, help="default: 2"
    )
    parser.add_argument(
        "--max-requests",
        type=create_number_parser(int, 1, 100_000),
        default=256,
        help="in flight at once. Default: 256",
    )
    add_model(parser)

    parser = add_command("graph", "merge serve-batch's results into a graph file")
    parser.add_argument(
        "results", type=Path, nargs="+", metavar="RESULTS", help="files or directories"
    )
    parser.add_argument("-o", "--output", type=Path, help="default: graph.graphml")
    parser.add_argument(
        "--format",
        choices=("graphml", "rdf", "parquet", "neo4j"),
        help="default: from the output's suffix",
    )
    parser.add_argument(
        "--min-score", type=create_number_parser(float, 0, 1), default=0, help="of a triple"
    )
    parser.add_argument(
        "--min-count", type=create_number_parser(int, 1, 10**9), default=1, help="of an edge"
    )
    parser.add_argument(
        "--aliases", type=Path, metavar="FILE", help="names to merge: fields name and alias"
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="FIELD",
        help="copy a record's field, such as date or url, to its edges' sources. Repeatable",
    )
    parser.add_argument(
        "--normalize",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="merge spelling variants and abbreviations of a name. Default: on",
    )
    add_overwrite(parser)

    add_json(parser := add_command("check", "say what would go wrong in training on some data"))
    add_labelled(parser)

    parser = add_command("train", "train a model on labelled text")
    add_labelled(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=CHECKPOINT, help="default: %(default)s"
    )
    parser.add_argument(
        "--epochs", type=create_number_parser(int, 1, 10_000), help="default: to suit the data"
    )
    parser.add_argument(
        "--ablation",
        dest="ablations",
        action="append",
        choices=ABLATIONS,
        default=[],
        help="change a part of --preset paper; may be repeated",
    )
    group = parser.add_argument_group("a faster model")
    group.add_argument(
        "--layers", type=create_number_parser(int, 1, 1000), help="keep the encoder's lowest"
    )
    group.add_argument(
        "--inner-width",
        type=create_number_parser(int, 1, 1 << 20),
        metavar="UNITS",
        help="prune each layer's feed-forward part",
    )
    group.add_argument("--teacher", metavar="MODEL", help="a checkpoint or bundle to learn from")
    group.add_argument(
        "--unlabelled",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="texts for the teacher to label; may be repeated",
    )
    parser.add_argument("--seed", type=create_number_parser(int, 0, 2**32), default=0)
    add_resume(parser)
    add_machine(parser)

    parser = add_command("export", "turn a checkpoint into a verified ONNX bundle")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("tfx-model"), help="default: %(default)s"
    )
    parser.add_argument("--verify", type=Path, metavar="FILE", help="texts to check the graphs on")
    parser.add_argument("--compact", action="store_true", help="keep only 8-bit weights")
    add_overwrite(parser)
    add_text_field(parser)

    parser = add_command("eval", "score a model, or its saved output, against labels")
    parser.add_argument("gold", type=Path)
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="output of serve-batch")
    parser.add_argument("--match", choices=("exact", "last-word"), default="exact")
    parser.add_argument(
        "--breakdown", action="store_true", help="add rows by kind of overlap and number of triples"
    )
    parser.add_argument(
        "--errors", type=Path, metavar="FILE", help="write each record's missed and wrong triples"
    )
    add_overwrite(parser)
    parser.add_argument("--by-relation", action="store_true", help="add a row for each relation")
    add_json(parser)
    add_text_field(parser)
    add_model(parser)

    parser = add_command("bench", "time eager PyTorch beside each back end")
    parser.add_argument("checkpoint", nargs="?", help="default: the same as --model")
    parser.add_argument("--input", type=Path, metavar="FILE", help="default: built-in sentences")
    parser.add_argument(
        "--seconds", type=create_number_parser(float, 0, 3600), default=6.0, help="for each row"
    )
    add_json(parser)
    add_input(parser)
    add_model(parser)

    parser = add_command("build-engines", "build a bundle's TensorRT engines ahead of time")
    add_model_path(parser)
    parser.add_argument("--precision", choices=("fp16", "fp32"))
    parser.add_argument("--device", help="cuda or cuda:N")

    parser = add_command("info", "describe the model, and which back ends work here")
    add_model_path(parser)
    add_json(parser)
    return root


def list_flags() -> set[str]:
    """The flags of all commands."""
    actions = build_parser()._actions
    commands = next(a for a in actions if isinstance(a, argparse._SubParsersAction))
    return {flag for parser in commands.choices.values() for flag in parser._option_string_actions}
