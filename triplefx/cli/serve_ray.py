"""tfx serve-batch --ray"""

from argparse import Namespace
from importlib import util

from triplefx.artifacts.loader import get_portable_name
from triplefx.batch.job import BatchStatistics
from triplefx.batch.resume import describe_job
from triplefx.cli.model import get_model_settings
from triplefx.cli.output import create_progress_bar, logger
from triplefx.errors import UsageError, import_optional
from triplefx.extractor import Extractor

import_optional("pyarrow", "ray", "--ray")

from triplefx.batch.cluster.connection import connect_to_ray  # noqa: E402
from triplefx.batch.cluster.job import ActorConfig, list_pending_shards, serve_shards  # noqa: E402


def run_on_ray(options: Namespace) -> BatchStatistics:
    source, output_directory = options.input, options.output
    if output_directory is None or output_directory.is_file():
        raise UsageError("--ray writes a directory of files. Name one with -o.")
    if not util.find_spec("ray"):  # importing it has to wait until it has been set up
        import_optional("ray", "ray", "--ray")
    # This machine may have no GPU, but it can check the model and the options.
    local = Extractor.load(
        options.model, device="cpu", threshold=options.threshold, relations=options.relations
    )
    settings = {**get_model_settings(options), "threads": options.threads or 1}
    model = get_portable_name(options.model)
    config = ActorConfig(
        model, options.backend, settings, output_directory.absolute(), options.text_field
    )
    job = describe_job(local, source, options.text_field, options.format)
    with list_pending_shards(
        source, options.format, output_directory.resolve(), job, options.resume, options.overwrite
    ) as shards:
        kind = "GPU" if config.uses_gpu else "CPU"
        logger.info(
            f"tfx: model {config.model}, back end {options.backend} on Ray's {kind} actors, "
            f"{len(shards):,} shards to do"
        )
        if not shards:
            return BatchStatistics()
        with (
            connect_to_ray(options.ray_address) as ray,
            create_progress_bar("shards", len(shards)) as bar,
        ):
            return serve_shards(ray, shards, config, options.actors, bar.update)
