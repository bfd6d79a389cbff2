"""Train, export and score the two papers' models. An interrupted run resumes when repeated.

    python recipes/reproduce.py DATA_DIRECTORY WORK_DIRECTORY [--published] [--only PATTERN]

DATA_DIRECTORY has a directory for each data set, with train.json, dev.json and test.json.
The default experiments suit two cores. --published selects the papers' settings, for a GPU.
"""

import argparse
import json
import logging
import time
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

from triplefx import Extractor
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.cli.train import train
from triplefx.datasets.examples import Example
from triplefx.datasets.labelled import read_examples
from triplefx.evaluation.breakdown import compute_breakdown
from triplefx.evaluation.evaluate import evaluate
from triplefx.export.bundle import export
from triplefx.presets import PRESETS
from triplefx.spec import ABLATIONS
from triplefx.train.session import create_trainer
from triplefx.train.settings import Settings

MINILM = PRESETS["small"].encoder
NYT_SMALL_TRAIN = 4500  # of NYT's dev set. The rest is NYT-small's dev set
# Fewer than the preset would choose, so that a run takes at most an hour on one core.
PAPER_EPOCHS = {"webnlg": 7, "webnlg_star": 7, "nyt_small": 8, "conll04": 10}
NO_JOINING = {"joined_share": 0}  # as in both papers
# Where the single-table paper departs from its WebNLG settings, which are the preset's.
NYT_SETTINGS = {
    "encoder_rate": 3e-5,
    "head_rate": 3e-5,
    "batch_windows": 32,
    "focal_alpha": 0.5,
    "threshold": 0.53,
}
PAPER_SETTINGS = {
    "webnlg": {},
    "webnlg_star": {"focal_alpha": 0.75},
    "nyt": NYT_SETTINGS,
    "nyt_star": NYT_SETTINGS,
}


@dataclass(frozen=True)
class Experiment:
    data: str
    settings: Settings

    @property
    def name(self) -> str:
        encoder = "minilm" if self.settings.encoder else "bert"
        return "-".join([str(self.settings.preset), encoder, self.data, *self.settings.ablations])


def list_ablations(experiment: Experiment) -> list[Experiment]:
    return [
        Experiment(experiment.data, replace(experiment.settings, ablations=[name]))
        for name in ABLATIONS
    ]


def list_experiments(published: bool) -> list[Experiment]:
    if published:
        paper = {
            data: Experiment(data, Settings("paper", recipe=NO_JOINING | changes))
            for data, changes in PAPER_SETTINGS.items()
        }
        cascade = [Experiment(data, Settings("cascade", recipe=NO_JOINING)) for data in paper]
        return [*paper.values(), *cascade, *list_ablations(paper["nyt"])]
    datasets = "webnlg", "webnlg_star", "nyt_small"
    conll04 = Experiment("conll04", Settings("paper", epochs=PAPER_EPOCHS["conll04"]))
    return [
        *(Experiment(data, Settings("cascade", MINILM)) for data in datasets),
        *(Experiment(data, Settings("paper", MINILM, PAPER_EPOCHS[data])) for data in datasets),
        conll04,
        *list_ablations(conll04),
    ]


def read_splits(data_directory: Path, data: str) -> list[list[Example]]:
    if data == "nyt_small":
        dev, test = (
            read_examples(data_directory / "nyt" / f"{part}.json") for part in ("dev", "test")
        )
        return [dev[:NYT_SMALL_TRAIN], dev[NYT_SMALL_TRAIN:], test]
    return [
        read_examples(data_directory / data / f"{part}.json") for part in ("train", "dev", "test")
    ]


def run_experiment(experiment: Experiment, data_directory: Path, work: Path) -> dict[str, object]:
    examples, dev, test = read_splits(data_directory, experiment.data)
    path, bundle = work / f"{experiment.name}.pt", work / experiment.name
    trainer, _ = create_trainer(examples, dev, path, experiment.settings, resume=True)
    started, remaining_fraction = time.monotonic(), 1 - trainer.step / trainer.steps
    train(trainer)
    minutes = (time.monotonic() - started) / 60
    checkpoint = Checkpoint.load(path)
    export(checkpoint, bundle, [e.text for e in dev[:100]], print, overwrite=True)
    with Extractor.load(bundle, "cpu") as extractor:
        evaluation = evaluate(test, extractor.stream(example.text for example in test))
    breakdown = compute_breakdown(evaluation.gold, evaluation.predicted)
    return {
        "epochs": trainer.epochs,
        "device": trainer.device.type,
        "minutes": round(minutes, 1) if remaining_fraction == 1 else None,
        "dev_f1": checkpoint.training["dev_f1"],
        **evaluation.score.to_dict(),
        "f1_interval": evaluation.f1_interval,
        "breakdown": {name: part.f1 for name, part in breakdown.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="such as 'cascade-*'")
    parser.add_argument("--epochs", type=int, help="instead of each experiment's own")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("triplefx").setLevel(logging.INFO)
    options.work.mkdir(parents=True, exist_ok=True)
    for experiment in list_experiments(options.published):
        if fnmatch(experiment.name, options.only):
            result = options.work / f"{experiment.name}.json"
            if not result.exists():
                settings = replace(
                    experiment.settings, epochs=options.epochs or experiment.settings.epochs
                )
                scores = run_experiment(
                    Experiment(experiment.data, settings), options.data, options.work
                )
                result.write_text(json.dumps(scores))
            print(experiment.name, result.read_text(), flush=True)


if __name__ == "__main__":
    main()
