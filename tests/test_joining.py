from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import generate_examples, get_keys, wordpiece, write_lines
from triplefx import Extractor
from triplefx.datasets.labelled import read_examples
from triplefx.evaluation.scoring import compute_score, get_triple_keys
from triplefx.presets import PRESETS
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import get_window_lengths, make_batch
from triplefx.train.joining import join_windows
from triplefx.train.prepare import prepare
from triplefx.train.session import create_trainer
from triplefx.train.settings import Settings


def test_joined_windows_label_the_same_tokens(tmp_path):
    tokenizer = TextTokenizer.from_pretrained(wordpiece(lowercase=True))
    examples = read_examples(write_lines(tmp_path / "data.jsonl", generate_examples(50, seed=0)))
    corpus = prepare(examples, tokenizer).corpus

    def get_labels(tokens, windows, targets):
        batch = make_batch(tokenizer, tokens, windows, get_window_lengths(windows).max())
        found = []
        for ids, target in zip(batch.ids.tolist(), targets, strict=True):
            name = {
                (a, b): (ids[a : b + 1], entity_type)
                for (a, b), entity_type in target.spans.items()
            }
            found += [(name[s], r, name[o]) for s, r, o in target.triples]
        return sorted(found), batch.ids[batch.ids > 3].tolist()

    @given(st.lists(st.integers(0, 49), min_size=1, max_size=30), st.integers(20, 128))
    def check_labels(rows, window):
        passages = join_windows(corpus, np.array(rows), window)
        assert get_window_lengths(passages[1]).max() <= window
        assert window < 64 or len(passages[1]) <= (len(rows) + 2) // 3
        separate = corpus.tokens, corpus.windows[rows], [corpus.targets[row] for row in rows]
        assert get_labels(*passages) == get_labels(*separate)

    check_labels()


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains_a_passage_model_on_joined_texts(data_directory, preset):
    assert all(
        PRESETS[preset].recipe_for(*encoder).joined_share for encoder in [(384, True), (768, False)]
    )
    examples = read_examples(data_directory / "dev.jsonl")
    settings = Settings(
        preset, str(data_directory / "encoder"), epochs=3, unit="passage", threads=1
    )
    trainer, _ = create_trainer(examples, examples, Path("model.pt"), settings)
    batches = [trainer.make_batch(rows) for plan in trainer.plans for rows in plan]
    assert max(batch.ids.shape[1] for batch, _ in batches) > 3 * trainer.lengths.max()
    assert all(trainer._compute_loss(*batch).isfinite() for batch in batches)


def test_a_model_trained_on_short_texts_keeps_its_precision_on_documents(tuned):
    records = list(generate_examples(200, seed=4))
    pages = [records[start : start + 10] for start in range(0, 200, 10)]
    found = Extractor.load(tuned).extract([" ".join(r["text"] for r in page) for page in pages])
    gold = [get_keys(triple for record in page for triple in record["triples"]) for page in pages]
    result = compute_score(gold, map(get_triple_keys, found))
    assert result.precision > 0.8 and result.correct > 30
