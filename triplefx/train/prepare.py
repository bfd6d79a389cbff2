"""Settings derived from the labelled data: relations, entity types, unit, window, dev set."""

import random
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from triplefx.artifacts.loader import ModelName, open_model
from triplefx.artifacts.stored_model import BUNDLED
from triplefx.datasets.examples import Example, find_closest_pair
from triplefx.errors import TfxError
from triplefx.spec import MAX_WINDOW, EncoderConfig, ModelSpec, Unit
from triplefx.text.layout import normalize_layout
from triplefx.text.pretrained import load_tokenizer
from triplefx.text.sentences import find_sentence_starts
from triplefx.text.tokens import TextTokenizer
from triplefx.train.targets import Corpus, build_corpus, tokenize_examples

CROSS_SENTENCE_SHARE = 0.05  # with this many triples across sentences, a model reads passages
MIN_WINDOW, MIN_WINDOW_WITH_PROMPTS = 128, 64
HOLDOUT_SHARE, MAX_HOLDOUT_SIZE = 0.1, 2000
# For checking data, where no encoder is loaded.
ANY_ENCODER = EncoderConfig(
    0, positions=512, width=0, layers=0, heads=0, inner_width=0, norm_epsilon=0
)


@dataclass
class Prepared:
    corpus: Corpus
    spec: ModelSpec


def load_training_tokenizer(encoder: str, init: ModelName) -> TextTokenizer:
    """The tokenizer that training would use. A bundle's needs neither network nor PyTorch."""
    model = open_model(init or BUNDLED)
    if init or model.spec.encoder == encoder:
        return TextTokenizer(model.read_tokenizer())
    return load_tokenizer(encoder)


def prepare(
    examples: Sequence[Example],
    tokenizer: TextTokenizer,
    unit: Unit | None = None,
    kind: str = "table",
    encoder_config: EncoderConfig = ANY_ENCODER,
) -> Prepared:
    tokens = tokenize_examples(tokenizer, examples)
    unit = "sentence" if kind == "document" else unit or choose_unit(examples)
    longest = int(np.quantile(np.diff(tokens.bounds), 0.999)) + 2 if unit == "passage" else 0
    relations = sorted({fact.relation for example in examples for fact in example.facts})
    types = sorted({e.type for example in examples for e in example.all_entities() if e.type})
    spec = ModelSpec(
        "",
        encoder_config,
        relations,
        types if kind in ("table", "document") else [],
        unit,
        0,
        kind=kind,
    )
    available_positions = encoder_config.positions - spec.prompt_count
    if spec.prompt_count and available_positions < MIN_WINDOW_WITH_PROMPTS:
        raise TfxError(
            f"the paper preset reads a prompt for each of {len(relations):,} relations, and this "
            f"encoder has positions for {encoder_config.positions - MIN_WINDOW_WITH_PROMPTS}. "
            'Use `preset="small"` or `preset="base"`, which have no limit.'
        )
    window = min(available_positions, MAX_WINDOW, max(MIN_WINDOW, -(-longest // 32) * 32))
    return Prepared(build_corpus(examples, tokens, unit, window), replace(spec, window=window))


def choose_head(kind: str, examples: Sequence[Example], unit: Unit | None) -> str:
    """A table model has the document head if the labels group mentions into entities, unless
    `unit` is given. On single sentences, that head would never see a wrong pair across two."""
    has_clusters = any(
        entity.cluster_id is not None and len(entity.mentions) > 1
        for example in examples
        for entity in example.all_entities()
    )
    return "document" if kind == "table" and has_clusters and unit is None else kind


def choose_unit(examples: Sequence[Example]) -> Unit:
    cross_sentence_count = total = 0
    for example in examples:
        starts = find_sentence_starts(normalize_layout(example.text))
        for fact in example.facts:
            if fact.subject.mentions and fact.object.mentions:
                subject, object_ = find_closest_pair(fact.subject.mentions, fact.object.mentions)
                first, last = min(subject[0], object_[0]), max(subject[1], object_[1]) - 1
                cross_sentence_count += bisect_right(starts, first) != bisect_right(starts, last)
                total += 1
    return "passage" if cross_sentence_count > CROSS_SENTENCE_SHARE * total else "sentence"


def split_dev_set(examples: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Split off a dev set. All copies of a text go to one side."""
    texts = list(dict.fromkeys(example.text for example in examples))
    if len(texts) < 2:
        raise TfxError("one text is too few to hold some out. Label more, or give `dev`.")
    count = min(MAX_HOLDOUT_SIZE, max(1, round(HOLDOUT_SHARE * len(texts))))
    dev_texts = set(random.Random(seed).sample(texts, count))
    return [e for e in examples if e.text not in dev_texts], [
        e for e in examples if e.text in dev_texts
    ]
