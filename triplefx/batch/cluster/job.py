"""Handing shards to Ray Data, which schedules them and runs a lost one again."""

import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from triplefx.batch.cluster.shards import Shard, plan_shards, serve_shard
from triplefx.batch.job import BatchStatistics
from triplefx.batch.resume import check_same_job, list_input_files, write_job_file
from triplefx.errors import TfxError
from triplefx.extractor import Extractor
from triplefx.files import lock_output

JOB_FILE = ".job"
OUTPUT_PATTERNS = [f"*.{'[0-9]' * 5}.{kind}" for kind in ("jsonl", "parquet")]


@dataclass(frozen=True)
class ActorConfig:
    """What each actor needs. Every path must be the same on all machines."""

    model: str
    backend: str
    settings: dict[str, Any]
    output_directory: Path
    text_field: str

    @property
    def uses_gpu(self) -> bool:
        return self.backend in ("cuda", "tensorrt") or self.settings["device"] not in (None, "cpu")


class Actor:
    def __init__(self, config: ActorConfig) -> None:
        self.config = config
        self.extractor: Extractor | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        config = self.config
        outcome: BatchStatistics | Exception
        try:  # loaded here, not in __init__, so that a failure reaches the user as a message
            if self.extractor is None:
                # Ray gives a GPU actor its own GPU, as cuda:0.
                settings = {**config.settings, "device": "cuda" if config.uses_gpu else "cpu"}
                self.extractor = Extractor.load(config.model, config.backend, **settings)
            outcome = serve_shard(
                self.extractor,
                pickle.loads(row["item"]),
                config.output_directory,
                config.text_field,
            )
        except (TfxError, OSError) as error:
            outcome = error
        return {"outcome": pickle.dumps(outcome)}


@contextmanager
def list_pending_shards(
    source: Path,
    form: str,
    output_directory: Path,
    job: dict[str, Any],
    resume: bool,
    overwrite: bool,
) -> Iterator[list[Shard]]:
    """Lock the output directory, and list the shards that have no output in it."""
    files = list_input_files(source)
    if not files:
        raise TfxError(f"{source} has no file to read. Give --ray a file or a directory of them.")
    shards = [shard for file, name in files for shard in plan_shards(file.absolute(), name, form)]
    with lock_output(output_directory):
        output_directory.mkdir(exist_ok=True)
        has_job_file = (output_directory / JOB_FILE).exists()
        if any(output_directory.iterdir()) and not (has_job_file and (resume or overwrite)):
            remedy = (
                "Add --resume or --overwrite"
                if has_job_file
                else "Give `output` a new or empty directory"
            )
            raise TfxError(f"{output_directory} is not empty. {remedy}.")
        if resume and has_job_file:
            check_same_job(output_directory, output_directory / JOB_FILE, job)
        else:
            for earlier in [
                path for pattern in OUTPUT_PATTERNS for path in output_directory.rglob(pattern)
            ]:
                earlier.unlink()
            write_job_file(output_directory / JOB_FILE, job)
        try:
            yield [shard for shard in shards if not (output_directory / shard.output_name).exists()]
        finally:
            for temporary_file in output_directory.glob(".*.partial"):
                temporary_file.unlink()


def serve_shards(
    ray: Any,
    shards: list[Shard],
    config: ActorConfig,
    actors: int | None,
    on_shard: Callable[[], object],
) -> BatchStatistics:
    resources, total = ray.cluster_resources(), BatchStatistics()
    threads = config.settings["threads"]
    if config.uses_gpu and not resources.get("GPU"):
        raise TfxError("Ray has no GPU. Join a cluster that has one, or use --backend cpu.")
    capacity = int(resources["GPU"] if config.uses_gpu else resources.get("CPU", 0) // threads)
    if not capacity and not actors:
        raise TfxError(
            f"Ray has fewer than {threads} cores. Lower --threads, or give --actors to wait."
        )
    max_actors = min(len(shards), actors or capacity)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    items = ray.data.from_items(list(map(pickle.dumps, shards)), override_num_blocks=len(shards))
    served = items.map(
        Actor,
        fn_constructor_args=[config],
        compute=ray.data.ActorPoolStrategy(
            min_size=max(1, min(max_actors, capacity)),
            max_size=max_actors,
            max_tasks_in_flight_per_actor=1,
        ),
        num_cpus=0 if config.uses_gpu else threads,
        num_gpus=int(config.uses_gpu),
    )
    try:
        for row in served.iter_rows():
            outcome = pickle.loads(row["outcome"])
            if isinstance(outcome, Exception):
                raise outcome
            total.add(outcome)
            on_shard()
    except ray.exceptions.RayError as error:
        raise TfxError(f"Ray gave up: {error}\nFinished shards are kept; add --resume.") from error
    return total
