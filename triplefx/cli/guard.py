"""The one guard against a command that would overwrite its input, or read its own output."""

import os
import stat
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from triplefx.errors import TfxError

# The options, of any command, that name what is read and what is written.
DATA_OPTIONS = (
    "input", "text", "data", "dev", "gold", "predictions", "results", "unlabelled", "verify",
    "aliases",
)  # fmt: skip
MODEL_OPTIONS = ("model", "checkpoint", "init", "teacher", "encoder")
OUTPUT_OPTIONS = ("output", "errors", "plot")
STDIN_DESCRIPTOR, STDOUT_DESCRIPTOR = 0, 1
# These replace a whole output directory. `graph` only adds files to one.
DIRECTORY_WRITERS = ("serve-batch", "export")

Identity = tuple[int, int]


def check_outputs(options: Namespace) -> None:
    """Files are compared by device and inode, so links and redirections are seen through."""
    outputs = [path for path in _get_paths(options, OUTPUT_OPTIONS) if path != Path("-")]
    if options.command == "graph" and options.output and options.output.is_dir():
        outputs += [options.output / name for name in ("nodes.csv", "relationships.csv")]
    if options.command == "train":
        outputs.append(Path(f"{options.output}.state"))
    written = {identity: str(path) for path in outputs for identity in _identify_files(path)}
    written |= dict.fromkeys(_identify_files(STDOUT_DESCRIPTOR), "the standard output")
    if not outputs and not written:
        return
    data = list(_get_paths(options, DATA_OPTIONS))
    models = list(_get_paths(options, MODEL_OPTIONS))
    if "model" in options and not options.model and os.environ.get("TFX_MODEL"):
        models.append(Path(os.environ["TFX_MODEL"]))
    for source in data + models:
        for file in _list_read_files(source, source in data) if written else ():
            for identity in _identify_files(file):
                if identity in written:
                    name = "the standard input" if file == STDIN_DESCRIPTOR else f"the input {file}"
                    raise TfxError(f"{written[identity]} is {name}. Choose another output.")
        for output in outputs:
            _check_nesting(options, source, source in data, output)


def _check_nesting(options: Namespace, source: Path, is_data: bool, output: Path) -> None:
    if options.command in DIRECTORY_WRITERS and output.is_dir() and _contains(output, source):
        raise TfxError(f"{output} holds the input {source}. Choose another output.")
    if is_data and source.is_dir():
        from triplefx.readers.dispatch import KNOWN_SUFFIXES, get_suffix, list_files

        if get_suffix(output) not in ("", *KNOWN_SUFFIXES) and not output.is_dir():
            return  # it is never read
        directories = {source, *(file.parent for file in list_files(source))}  # some are symlinks
        if any(_contains(directory, output) for directory in directories):
            raise TfxError(f"{output} would be read as part of {source}. Choose a path outside it.")


def _contains(directory: Path, path: Path) -> bool:
    return os.path.exists(path.parent) and path.resolve().is_relative_to(directory.resolve())


def _get_paths(options: Namespace, names: tuple[str, ...]) -> Iterator[Path]:
    for name in names:
        value: Any = getattr(options, name, None) or []
        for path in map(Path, value if isinstance(value, list) else [value]):
            # `text` is a path only if there is such a file. It may be too long to be one.
            if name != "text" or path == Path("-") or os.path.isfile(path):
                yield path


def _list_read_files(source: Path, is_data: bool) -> list[Path | int]:
    if source == Path("-"):
        return [STDIN_DESCRIPTOR]
    if not source.is_dir():
        return [source]
    if not is_data:
        return list(source.iterdir())
    from triplefx.readers.dispatch import KNOWN_SUFFIXES, list_files

    return list(list_files(source, (*KNOWN_SUFFIXES, ".ann")))


def _identify_files(target: Path | int) -> Iterator[Identity]:
    """The identity of `target`, a path or a descriptor, if it is a regular file."""
    with suppress(OSError):
        status = os.stat(target)
        if stat.S_ISREG(status.st_mode):
            yield status.st_dev, status.st_ino
