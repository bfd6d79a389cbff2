"""Rebuild the bundled model. Run it again after a kill, and it resumes.

    python -m recipes.bundled_model DATA_DIRECTORY WORK_DIRECTORY --start SENTENCE_MODEL

SENTENCE_MODEL is what `recipes/sentence_model.py` trains, or the `triplefx/bundled` directory of
triplefx 0.3. docs/model-card.md lists the files of DATA_DIRECTORY. A GPU is used if there is one.
"""

import argparse
import logging
import pickle
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from recipes.coreference import read_gap, read_tne
from recipes.editing import (
    add_references,
    change_case,
    get_topic,
    join_examples,
    splice_text,
    split_sentences,
)
from recipes.rewriting import find_main_clause, rewrite_clause
from recipes.sources import (
    CEO,
    NEW_RELATIONS,
    clean_mentions,
    label_text,
    read_core,
    read_knowledgenet,
    read_wikipedia,
)
from recipes.templates import TemplateWriter
from triplefx import Extractor
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.artifacts.stored_model import BUNDLED
from triplefx.cli.main import main as tfx
from triplefx.cli.train import train
from triplefx.datasets.examples import Entity, Example
from triplefx.datasets.labelled import read_examples
from triplefx.files import atomic_write
from triplefx.text.sentences import find_sentence_starts
from triplefx.train.loop import Trainer
from triplefx.train.losses.document import DocumentLoss
from triplefx.train.session import create_trainer, get_state_path
from triplefx.train.settings import Settings

KNOWLEDGENET_SENTENCES = 1500  # besides those that are judged for CEO
TNE_ARTICLES, GAP_PASSAGES = 900, 1000
FACTUAL_REWRITE_SHARE = 0.35
JOINT = {"encoder_rate": 1.6e-4, "layer_decay": 0.9, "head_rate": 7e-4, "batch_windows": 28}
FROZEN = {"freezes_sentence_model": True, "head_rate": 1e-3, "batch_windows": 40}
FINISHING = FROZEN | {"head_rate": 5e-4}
MAX_FILLER_CHARACTERS = 90
TEACHER_LOGIT = 0.0
THRESHOLD = 0.3  # chosen on the dev documents and the dev sentences together


@dataclass
class Run:
    data_directory: Path
    work_directory: Path
    start: Path
    threads: int | None
    cached_spans: dict[Hashable, Tensor] = field(default_factory=dict)  # of the frozen encoder

    def load_cached(self, name: str, build: Callable[[], Any]) -> Any:
        if not (path := self.work_directory / f"{name}.pickle").exists():
            content = pickle.dumps(build())
            with atomic_write(path) as file:
                file.write(content)
        return pickle.loads(path.read_bytes())

    def train_stage(
        self,
        name: str,
        init: Path,
        build: Callable[[], list[Example]],
        epochs: int,
        recipe: dict[str, Any],
        is_self_trained: bool = False,
    ) -> Path:
        output = self.work_directory / f"{name}.pt"
        if output.exists() and not get_state_path(output).exists():
            return output
        examples = build()
        print(f"{name}: {len(examples):,} records", flush=True)
        dev = read_examples(self.data_directory / "wiki/documents-dev.json.gz")
        settings = Settings(epochs=epochs, init=init, threads=self.threads, recipe=recipe)
        trainer = create_trainer(examples, dev, output, settings, resume=True)[0]
        cast(DocumentLoss, trainer.losses).cached_spans = self.cached_spans
        if is_self_trained:
            complete_labels(trainer, init, self.cached_spans)
        train(trainer)
        return output

    @cached_property
    def revised(self) -> list[Example]:
        return read_wikipedia(self.data_directory / "wiki/redocred-train.json", True)

    @cached_property
    def docred(self) -> list[Example]:
        """Over half of its true triples have no label."""
        return read_wikipedia(self.data_directory / "wiki/docred-train.json.gz", False)

    @cached_property
    def web(self) -> list[list[Example]]:
        """CORE, the sentences of KnowledgeNet that are judged for CEO, and some of its others."""

        def build() -> list[list[Example]]:
            sentences = read_knowledgenet(self.data_directory, "train")
            others = [e for e in sentences if CEO in e.unknown_relations and e.facts]
            random.Random(0).shuffle(others)
            parts = (
                read_core(self.data_directory, "train"),
                [example for example in sentences if CEO not in example.unknown_relations],
                others[:KNOWLEDGENET_SENTENCES],
            )
            with Extractor.load(self.start, threads=self.threads) as extractor:
                return [[add_references(label_text(e, extractor)) for e in part] for part in parts]

        return [list(map(clean_mentions, part)) for part in self.load_cached("web", build)]

    @cached_property
    def coreference(self) -> list[Example]:
        def build() -> list[Example]:
            with Extractor.load(self.start, threads=self.threads) as extractor:
                return [
                    *read_tne(self.data_directory, extractor, TNE_ARTICLES),
                    *read_gap(self.data_directory, extractor, GAP_PASSAGES),
                ]

        examples = self.load_cached("coreference", build)
        return [replace(example, unknown_relations=NEW_RELATIONS) for example in examples]

    def write_synthetic(self, seed: int, rewrite_count: int, template_count: int) -> list[Example]:
        generator, documents = random.Random(seed), self.revised
        sentences = [s for example in self.revised for s in split_sentences(example)]
        sentences += [example for part in self.web for example in part]
        clauses = [clause for sentence in sentences if (clause := find_main_clause(sentence))]
        writer = TemplateWriter([*documents, *self.web[0], *self.web[1]], seed)
        return [writer.write_example() for _ in range(template_count)] + [
            rewrite_clause(*clause, generator, generator.random() < FACTUAL_REWRITE_SHARE)
            for clause in generator.choices(clauses, k=rewrite_count)
        ]

    def mix_joint(self) -> list[Example]:
        core, ceo, others = self.web
        positives = [e for e in core if any(f.relation in NEW_RELATIONS for f in e.facts)]
        web = core + positives + 2 * ceo + others
        return vary_case(2 * self.revised + web + self.write_synthetic(0, 3500, 7000), 0, 0.3)

    @cached_property
    def frozen_data(self) -> dict[str, list[Example]]:
        """Each text keeps one letter case from here on, so that it is encoded once."""
        core, ceo, _ = self.web
        positives = [e for e in core if any(f.relation in NEW_RELATIONS for f in e.facts)]
        return {
            "docred": vary_case(self.docred, 1, 0.1),
            "revised": vary_case(self.revised, 2, 0.1),
            "others": vary_case(
                self.coreference + positives + ceo + self.write_synthetic(1, 1500, 4000), 3, 0.15
            ),
        }

    def mix_broad(self) -> list[Example]:
        return [example for part in self.frozen_data.values() for example in part]

    def write_unrelated(self, seed: int, collage_count: int, parallel_count: int) -> list[Example]:
        """Texts with several topics. Without them, every fact is attached to every person."""
        generator, openings = random.Random(seed), defaultdict(list)
        for example in self.frozen_data["revised"]:
            end = [*find_sentence_starts(example.text), len(example.text)][
                : generator.randint(1, 2)
            ][-1]
            opening = splice_text(example, len(example.text[:end].rstrip()), len(example.text), "")
            openings[get_topic(example).type].append(opening)
        groups = generator.choices(
            list(openings.values()), list(map(len, openings.values())), k=collage_count
        )
        writer = TemplateWriter([*self.revised, *self.web[0], *self.web[1]], seed)
        parallel = [writer.write_parallel_example() for _ in range(parallel_count)]
        return vary_case(parallel, seed, 0.1) + [
            join_examples(generator.sample(group, min(len(group), generator.randint(2, 4))))
            for group in groups
        ]

    def write_interleaved(self, seed: int, count: int) -> list[Example]:
        """Parallel statements among unrelated sentences, or numbered as the rows of a table."""
        generator = random.Random(seed)
        writer = TemplateWriter([*self.revised, *self.web[0], *self.web[1]], seed)
        fillers = [
            sentence
            for example in self.revised
            for sentence in split_sentences(example)
            if len(sentence.text) < MAX_FILLER_CHARACTERS and not sentence.references
        ]
        examples = []
        for _ in range(count):
            parts, is_numbered = [], generator.random() < 0.3
            for index, sentence in enumerate(split_sentences(writer.write_parallel_example())):
                if is_numbered:
                    number = str(index + 1)
                    parts.append(Example(f"{number} \n\n", [], [Entity(number, ((0, 1),), "NUM")]))
                elif generator.random() < (0.25 if index else 0.9):
                    parts.append(generator.choice(fillers))
                parts.append(sentence)
            examples.append(join_examples(parts))
        return examples

    def mix_revised(self) -> list[Example]:
        others = self.frozen_data["others"]
        others = random.Random(0).sample(others, len(others) // 3)
        return 2 * self.frozen_data["revised"] + others + self.write_unrelated(2, 500, 1000)

    def mix_self_trained(self) -> list[Example]:
        return self.mix_broad() + self.write_unrelated(2, 500, 1000)

    def mix_final(self) -> list[Example]:
        core, ceo, _ = self.web
        positives = [e for e in core if any(f.relation in NEW_RELATIONS for f in e.facts)]
        negatives = random.Random(4).sample(core, 500)
        sentences = positives + negatives + ceo + self.write_synthetic(4, 9000, 5500)
        unrelated = self.write_unrelated(4, 200, 700) + self.write_interleaved(4, 700)
        return self.revised + vary_case(self.revised + sentences, 4, 0.15) + unrelated


@torch.no_grad()
def complete_labels(trainer: Trainer, teacher: Path, cached_spans: dict[Hashable, Tensor]) -> None:
    """Self-training: add the teacher's facts to the incomplete texts, and then trust them."""
    model = Checkpoint.load(teacher).build_model().to(trainer.device)
    losses = DocumentLoss(model, trainer.recipe)
    losses.cached_spans, targets = cached_spans, trainer.corpus.targets
    incomplete = np.array([not target.all_triples_known for target in targets])
    for rows in trainer.plans[0]:
        if len(rows := rows[incomplete[rows]]):
            for document, entities, logits in losses.score_entities(*trainer.make_batch(rows))[1]:
                document.all_triples_known = True
                document.facts.update(
                    (entities[subject], model.spec.relations[relation], entities[object_])
                    for subject, object_, relation in (logits > TEACHER_LOGIT).nonzero().tolist()
                    if subject != object_
                )


def vary_case(examples: Sequence[Example], seed: int, share: float) -> list[Example]:
    generator = random.Random(seed)
    return [change_case(example, generator, share) for example in examples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--start", type=Path, required=True)
    parser.add_argument("--threads", type=int)
    run = Run(**vars(parser.parse_args()))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("triplefx").setLevel(logging.INFO)
    run.work_directory.mkdir(parents=True, exist_ok=True)

    joint = run.train_stage("joint", run.start, run.mix_joint, 1, JOINT)
    broad = run.train_stage("broad", joint, run.mix_broad, 2, FROZEN)
    teacher = run.train_stage("teacher", broad, run.mix_revised, 2, FINISHING)
    student = run.train_stage("student", teacher, run.mix_self_trained, 1, FROZEN, True)
    final = run.train_stage("final", student, run.mix_final, 1, JOINT | {"head_rate": 5e-4})
    checkpoint, output = Checkpoint.load(final), run.work_directory / "bundled.pt"
    replace(checkpoint, spec=replace(checkpoint.spec, threshold=THRESHOLD)).save(output)
    checks = ["--verify", str(run.data_directory / "wiki/dev.jsonl")]
    sys.exit(tfx(["export", str(output), "--compact", "-o", str(BUNDLED), "--overwrite", *checks]))


if __name__ == "__main__":
    main()
