import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import byte_level, wordpiece
from triplefx.machine import get_cpu_count
from triplefx.text.sentences import BLOCK_CHARACTERS, find_sentence_starts, split_blocks
from triplefx.text.tokens import TextTokenizer
from triplefx.text.windows import FIRST, STOP, group_by_length, plan_windows

TOKENIZERS = [
    TextTokenizer.from_pretrained(wordpiece(lowercase=True)),
    TextTokenizer.from_pretrained(byte_level()),
]
SENTENCE_LENGTHS = st.lists(st.integers(1, 70), min_size=1, max_size=12)


@given(SENTENCE_LENGTHS, st.sampled_from(["sentence", "passage"]), st.integers(10, 64))
def test_windows_cover_every_token_and_every_near_pair(lengths, unit, window):
    text = " ".join("It" + " rained" * length + "." for length in lengths)
    tokens = TOKENIZERS[0]([text])
    runs = plan_windows([text], tokens, unit, window)[:, [FIRST, STOP]].tolist()
    assert all(0 < stop - first <= window - 2 for first, stop in runs)
    reach, first = (window - 2) // 2, 0
    for length in lengths:
        stop = first + length + 2
        for token in range(first, stop):
            assert any(a <= token and min(stop, token + reach) <= b for a, b in runs)
        first = stop


def test_passages_overlap_by_a_sentence():
    text = "It rained all week. " * 20
    runs = plan_windows([text], TOKENIZERS[0]([text]), "passage", 22)[:, [FIRST, STOP]]
    assert runs[:3].tolist() == [[0, 20], [15, 35], [30, 50]]


@given(
    st.lists(st.text(st.characters(codec=None), max_size=40), max_size=4),
    st.sampled_from(TOKENIZERS),
)
def test_any_text_has_offsets_within_it(texts, tokenizer):
    tokens = tokenizer(texts)
    plan_windows(texts, tokens, "sentence", 16)
    for index, text in enumerate(texts):
        for start, end in tokens.offsets[slice(*tokens.bounds[index : index + 2])]:
            assert 0 <= start <= end <= len(text)
            assert text[start:end] == text[start:end].strip()


@given(st.text("aB .!?\n\r\"'()。1\u00a0\u200b\u2028é🎉", max_size=60))
def test_sentence_starts_are_increasing_and_complete(text):
    starts = find_sentence_starts(text)
    assert starts == sorted(set(starts))
    assert all(not text[start].isspace() for start in starts)
    followed = text + "a\n\nIt rained. She stayed."
    expected = [followed.index("It rained"), followed.index("She")]
    assert find_sentence_starts(followed)[-2:] == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_only_a_blank_line_ends_a_sentence(newline):
    text = "A title||Dr. Venn moved to|New Harbour. She stayed.".replace("|", newline)
    assert find_sentence_starts(text) == [text.index("Dr."), text.index("She")]


@pytest.mark.parametrize("piece", ["It rained all week. ", "word ", "x", "."])
@pytest.mark.parametrize("overlap", [False, True])
def test_blocks_leave_no_gap(piece, overlap):
    text, reached = piece * (100_000 // len(piece)), 0
    for start, end in split_blocks(text, overlap):
        assert start <= reached < end <= start + BLOCK_CHARACTERS
        reached = end
    assert reached == len(text)


@given(st.lists(st.integers(3, 9)), st.integers(1, 40))
def test_groups_hold_one_length_within_the_budget(lengths, budget):
    lengths = np.array(lengths, int)
    groups = group_by_length(lengths, budget)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        assert len(set(lengths[group])) == 1
        assert len(group) == 1 or lengths[group].sum() <= budget


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_threads_follow_the_container(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 64, raising=False)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert get_cpu_count(tmp_path) == cores
