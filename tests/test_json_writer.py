"""The Numba JSON writer against the `json` module."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from triplefx.runtime.extraction import SCORE_SCALE, SPAN, TRIPLE, Extraction
from triplefx.runtime.json_writer import encode_json_text, to_json, write_json
from triplefx.spec import EncoderConfig, ModelSpec

CHARACTERS = st.characters(codec=None) | st.sampled_from('"\\\n\0\x7f\x85\u2028\ud800é€🎉')
NAMES = st.text(CHARACTERS, max_size=8)


@given(
    st.lists(st.text(CHARACTERS, max_size=30), max_size=4),
    st.lists(NAMES, min_size=1, max_size=3),
    st.lists(NAMES, max_size=3),
    st.integers(0, 2**32),
)
def test_the_bytes_equal_those_of_the_triple_objects(texts, relations, types, seed):
    random = np.random.default_rng(seed)
    spec = ModelSpec("", EncoderConfig(*[0] * 7), relations, types, "sentence", 16)
    indices = np.sort(random.integers(0, max(1, len(texts)), 3 * len(texts)))
    triples = np.zeros(len(indices), TRIPLE)
    triples["text"], triples["relation"] = indices, random.integers(0, len(relations), len(indices))
    triples["score"] = random.choice([0, 1, 50, 5000, 9994, SCORE_SCALE], len(indices))
    for role in ("subject", "object"):
        limits = np.array([len(texts[index]) + 1 for index in indices], int)
        offsets = np.sort(random.integers(0, limits, (2, len(indices))), 0)
        triples[f"{role}_start"], triples[f"{role}_end"] = offsets
        triples[f"{role}_type"] = random.integers(0, max(1, len(types)), len(indices))
    extraction, pages = (
        Extraction(np.empty(0, SPAN), triples),
        random.choice([0, 1, 120], len(indices)),
    )
    results = extraction.build_triples(spec, texts)
    for triple, page in zip(sum(results, []), pages.tolist(), strict=True):
        triple.page = page or None
    expected = "|".join(["", *(to_json([t.to_dict() for t in ts])[1:-1] for ts in results), ""])
    actual = write_json(spec, texts, extraction, [b"|"] * (len(texts) + 1), pages)
    assert actual == encode_json_text(expected)
