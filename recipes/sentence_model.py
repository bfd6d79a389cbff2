"""Train the sentence model that `bundled_model.py` starts from. It resumes after a kill.

    python -m recipes.sentence_model WIKI_DIRECTORY WORK_DIRECTORY

It writes the bundle WORK_DIRECTORY/bundle. docs/model-card.md lists the files of WIKI_DIRECTORY.
"""

import argparse
import logging
import random
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from triplefx import Extractor
from triplefx.cli.main import main as tfx
from triplefx.cli.train import train
from triplefx.datasets.examples import Example, Fact
from triplefx.datasets.labelled import read_examples
from triplefx.presets import PRESETS
from triplefx.train.session import create_trainer, get_state_path
from triplefx.train.settings import Settings

WIKI80_RECORDS = 8000
NON_ADVERSARIAL = {"adversarial_share": 0}  # for all but the last stage, to save time


def is_finished(output: Path) -> bool:
    return output.exists() and not get_state_path(output).exists()


def train_stage(
    output: Path, examples: list[Example], dev: list[Example], settings: Settings
) -> Path:
    if is_finished(output):
        return output
    print(f"{output.stem}: {len(examples):,} records", flush=True)
    train(create_trainer(examples, dev, output, replace(settings, unit="sentence"), resume=True)[0])
    return output


def complete_labels(examples: list[Example], model: Path) -> list[Example]:
    """Add model-labelled triples between the labelled entities, and trust the result."""
    extractor = Extractor.load(model, device="cpu", precision="bf16", threshold=0.5)
    result = []
    for example, triples in zip(examples, extractor.stream(e.text for e in examples), strict=True):
        by_mention = {mention: entity for entity in example.entities for mention in entity.mentions}
        added = [
            Fact(subject, triple.relation, object_)
            for triple in triples
            if (subject := by_mention.get((triple.subject.start, triple.subject.end)))
            and (object_ := by_mention.get((triple.object.start, triple.object.end)))
            and subject is not object_
        ]
        result.append(replace(example, facts=example.facts + added, complete=True))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wiki", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    wiki, work = options.wiki, options.work
    logging.basicConfig(format="%(message)s")
    logging.getLogger("triplefx").setLevel(logging.INFO)
    work.mkdir(parents=True, exist_ok=True)

    dev = read_examples(wiki / "dev.jsonl")
    revised = read_examples(wiki / "redocred-train.json")
    relations = {fact.relation for example in revised for fact in example.facts}
    # Over half of DocRED's true triples have no label.
    docred = [replace(e, complete=False) for e in read_examples(wiki / "docred-train.json.gz")]
    wiki80 = [
        replace(example, facts=facts)
        for example in read_examples(wiki / "wiki80.jsonl.gz")
        if (facts := [fact for fact in example.facts if fact.relation in relations])
    ]
    samples = [random.Random(seed).sample(wiki80, WIKI80_RECORDS) for seed in range(3)]

    def run_self_training(
        name: str, start: Path, sample: list[Example], recipe: dict[str, Any]
    ) -> Path:
        if is_finished(path := work / f"{name}-self-trained.pt"):
            return path
        mixed = 2 * revised + complete_labels(docred, start) + sample
        return train_stage(path, mixed, dev, Settings(epochs=3, init=start, recipe=recipe))

    uncut = Settings(encoder=PRESETS["small"].encoder, epochs=3, recipe=NON_ADVERSARIAL)
    broad = train_stage(work / "broad.pt", revised + docred + samples[0], dev, uncut)
    tuned = train_stage(
        work / "tuned.pt", revised, dev, Settings(epochs=4, init=broad, recipe=NON_ADVERSARIAL)
    )
    again = run_self_training("whole", tuned, samples[1], NON_ADVERSARIAL)
    whole = train_stage(
        work / "whole.pt", revised, dev, Settings(epochs=2, init=again, recipe=NON_ADVERSARIAL)
    )
    cut = run_self_training(
        "cut", whole, samples[2], asdict(PRESETS["small"].tuned) | NON_ADVERSARIAL
    )
    final = train_stage(work / "cut.pt", revised, dev, Settings(epochs=3, init=cut))
    checks = ["--verify", str(wiki / "dev.jsonl")]
    sys.exit(
        tfx(["export", str(final), "--compact", "-o", str(work / "bundle"), "--overwrite", *checks])
    )


if __name__ == "__main__":
    main()
