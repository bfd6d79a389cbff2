"""A new head needs one registration, and no change to any back end."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from triplefx import Extractor, TfxError
from triplefx.artifacts.checkpoint import Checkpoint
from triplefx.artifacts.loader import open_model
from triplefx.cli.main import main
from triplefx.model.encoder import Model
from triplefx.registry import HEADS, HeadDefinition
from triplefx.runtime.heads.base import Head
from triplefx.runtime.predictions import Predictions
from triplefx.stage import TensorSpec


class FirstWordsHead(Head):
    """Relates a window's first two tokens, with logits from its first state."""

    def __init__(self, spec):
        super().__init__(spec)
        self.stages = [self.create_encoder_stage(first_logits=TensorSpec(("batch", 1)))]

    def probe(self, session, batch):
        return [session.run(self.stages[0], **batch.encoder_inputs)["first_logits"][-1]]

    def decode(self, session, batch, logit_thresholds):
        logits = session.run(self.stages[0], **batch.encoder_inputs)["first_logits"][:, 0]
        triples = np.array([[row, 0, 1, 1, 2, 2] for row in range(len(logits))])
        return Predictions.from_triples(batch, triples, logits)


class FirstWordsModel(Model):
    def get_stages(self):
        return {"encoder": self.encode}

    def initialize_head(self, tokenizer):
        pass

    def encode(self, ids, features):
        states = self.encoder(ids, features)[0]
        return states[:, 0, :1], states.flatten(0, 1)


def build_encoder(graph, ids, features):
    states, _ = graph.encode_vectors(graph.embed(ids, features), features)
    first = graph.op(
        "Gather", graph.reshape_to_batch(states, graph.spec.architecture.width), 0, axis=1
    )
    return [graph.op("Slice", first, [0], [1], [1]), states]


STAGE_BUILDERS = {"encoder": build_encoder}


@pytest.fixture
def checkpoint_path():
    source = open_model(Path(__file__).parent / "version3" / "checkpoint.pt").load_checkpoint()
    weights, ranges = (
        {name: value for name, value in values.items() if name.startswith("encoder.")}
        for values in (source.weights, source.ranges)
    )
    spec = replace(source.spec, kind="first-words", entity_types=[])
    Checkpoint(spec, source.tokenizer, weights, ranges).save(path := Path("new.pt"))
    return path


def test_a_registered_head_exports_and_runs_on_every_back_end(
    checkpoint_path, fake_tensorrt, monkeypatch
):
    references = "FirstWordsHead", "FirstWordsModel", "STAGE_BUILDERS", "unused", "unused"
    definition = HeadDefinition(*(f"{__name__}:{name}" for name in references))
    monkeypatch.setitem(HEADS, "first-words", definition)
    assert main(["export", str(checkpoint_path)]) == 0
    scores = []
    for backend in ("torch", "cpu", "tensorrt"):
        device = "cuda" if backend == "tensorrt" else "cpu"
        (triple,) = Extractor.load("tfx-model", backend, device=device).extract("Ada Venn left.")
        assert (triple.subject.text, triple.object.text) == ("Ada", "Venn")
        scores.append(triple.score)
    assert max(scores) - min(scores) < 0.02


def test_an_unknown_head_asks_for_an_upgrade(checkpoint_path):
    with pytest.raises(TfxError, match="no 'first-words' head"):
        Extractor.load(checkpoint_path)
