"""The word cache against the `tokenizers` library."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from tests.support import wordpiece
from triplefx.samples import SENTENCES
from triplefx.text.characters import classify_code_points, encode_code_points, join_texts
from triplefx.text.tokens import TextTokenizer
from triplefx.text.word_cache import CAPACITY, WHOLE_TEXT, WordCache


def train(model, trainer, pre_tokenizer, normalizer=None, add_prefix_space=False):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    if normalizer:
        tokenizer.normalizer = normalizer
    tokenizer.train_from_iterator([*SENTENCES, "é ß 日本  x\n\ny"], trainer)
    tokenizer.post_processor = processors.RobertaProcessing(
        ("</s>", 1), ("<s>", 0), add_prefix_space=add_prefix_space
    )
    return tokenizer


TRAINING = {"vocab_size": 400, "special_tokens": ["<s>", "</s>", "<unk>"], "show_progress": False}


def train_bpe(add_prefix_space=False, use_regex=True):
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **TRAINING)
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)
    return train(models.BPE(), trainer, splitter, add_prefix_space=add_prefix_space)


def train_unigram(**options):
    trainer = trainers.UnigramTrainer(unk_token="<unk>", **TRAINING)
    steps = [normalizers.NFKC(), normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")]
    splitter = pre_tokenizers.Metaspace(**options)
    return train(models.Unigram(), trainer, splitter, normalizers.Sequence(steps))


def create_cache(tokenizer, capacity=CAPACITY):
    adopted = TextTokenizer.from_pretrained(tokenizer)
    return WordCache(adopted.backend, adopted.definition, capacity)


CACHES = {
    "wordpiece": create_cache(wordpiece(lowercase=True)),
    "cased wordpiece": create_cache(wordpiece(lowercase=False)),
    "bpe": create_cache(train_bpe()),
    "bpe with a prefix space": create_cache(train_bpe(add_prefix_space=True)),
    "unigram": create_cache(train_unigram()),
    "unigram without a prefix": create_cache(train_unigram(prepend_scheme="never")),
    "nearly full": create_cache(train_bpe(), capacity=600),
}
PIECES = [
    *" " * 12, *"a=<\u0338\n\t.,'\u00a0\u200b\u0301\u00ad\ufffd▁¨İßΣ日\0🎉",
    "  ", "'s", "the", "Porto", "Lagos", "1961", "[SEP]", "</s>", "x" * 120,
]  # fmt: skip
TEXT = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=25).map("".join)


def assert_matches_library(cache, texts):
    joined, origins = join_texts(texts)
    points = encode_code_points(joined)
    ids, offsets, bounds = cache.encode(joined, points, classify_code_points(points), origins)
    for text, start, stop in zip(texts, bounds[:-1], bounds[1:], strict=True):
        expected = cache.tokenizer.encode(text, add_special_tokens=False)
        assert ids[start:stop].tolist() == expected.ids
        assert list(map(tuple, offsets[start:stop].tolist())) == expected.offsets


@pytest.mark.parametrize("name", CACHES)
@settings(max_examples=150)
@given(texts=st.lists(TEXT | st.sampled_from(SENTENCES), max_size=4))
def test_ids_and_offsets_equal_the_librarys(name, texts):
    assert CACHES[name].granularity != WHOLE_TEXT
    assert_matches_library(CACHES[name], texts)
    assert_matches_library(CACHES[name], [" ".join(texts), *texts])


def test_known_words_do_not_reach_the_library(monkeypatch):
    tokenizer = TextTokenizer.from_pretrained(wordpiece(lowercase=True))
    expected = tokenizer(["Ada was born in Porto in Oslo"]).ids
    monkeypatch.setattr(tokenizer.cache, "tokenizer", None)
    assert sorted(tokenizer(["Ada in Oslo born was in Porto"]).ids) == sorted(expected)


def test_a_tokenizer_that_merges_across_spaces_is_not_cached():
    phrase = wordpiece(lowercase=True)
    phrase.add_tokens(["was born"])
    for tokenizer in (train_bpe(use_regex=False), train_unigram(split=False), phrase):
        cache = create_cache(tokenizer)
        assert cache.granularity == WHOLE_TEXT
        assert_matches_library(cache, SENTENCES)


def test_threads_share_a_cache_and_a_pickle_starts_empty():
    tokenizer = TextTokenizer.from_pretrained(train_bpe())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda text: assert_matches_library(tokenizer.cache, [text]), SENTENCES * 20))
    assert pickle.loads(pickle.dumps(tokenizer)).cache.used == 1 < tokenizer.cache.used
