"""tfx graph"""

from argparse import Namespace
from pathlib import Path

from triplefx.cli.output import create_progress_bar, logger
from triplefx.errors import TfxError, UsageError, import_optional
from triplefx.files import check_absent, lock_output

for module in ("duckdb", "pyarrow"):
    import_optional(module, "graph", "tfx graph")

from triplefx.graph.merge import merge_results  # noqa: E402
from triplefx.graph.writers import WRITERS  # noqa: E402
from triplefx.graph.writers.neo4j import NEO4J_FILES  # noqa: E402

SUFFIXES = {"graphml": ".graphml", "rdf": ".ttl", "parquet": ".parquet", "neo4j": ""}
FORMATS = {suffix: name for name, suffix in SUFFIXES.items()}


def run(options: Namespace) -> None:
    output = options.output or Path("graph" + SUFFIXES[options.format or "graphml"])
    output_format = options.format or FORMATS.get(output.suffix.lower())
    if output_format is None:
        raise UsageError(
            f"cannot infer the format of {output}. Use the suffix .graphml, .ttl or .parquet, "
            "no suffix for a Neo4j directory, or --format."
        )
    _check_output(output, output_format, options.overwrite)
    with (
        lock_output(output.resolve()),
        create_progress_bar("triples") as progress_bar,
        merge_results(
            options.results,
            output.parent,
            min_score=options.min_score,
            min_count=options.min_count,
            normalize=options.normalize,
            aliases=options.aliases,
            keep=options.keep,
            on_triples=progress_bar.update,
        ) as graph,
    ):
        progress_bar.set_description("writing")
        WRITERS[output_format](graph, output)
    logger.info(
        f"tfx: wrote {output}: {graph.edge_count:,} edges from {graph.triple_count:,} triples"
    )


def _check_output(output: Path, output_format: str, overwrite: bool) -> None:
    is_directory = output_format == "neo4j"
    if output.exists() and output.is_dir() != is_directory:
        expected = "a directory" if is_directory else "a file"
        raise TfxError(f"{output} is not {expected}. Choose another output with -o.")
    for file in [output / name for name in NEO4J_FILES] if is_directory else [output]:
        if file.exists():
            check_absent(file, overwrite)
