"""The kernels of `postprocess`: from predictions in token indices to spans with names."""

from functools import cache

import numpy as np

from triplefx.jit import kernel
from triplefx.text.characters import encode_code_points
from triplefx.text.pronouns import PRONOUNS


@kernel
def _hash_text(code_points: np.ndarray) -> np.uint64:
    hashed = np.uint64(0xCBF29CE484222325)  # FNV-1a
    for point in code_points:
        hashed = (hashed ^ np.uint64(point)) * np.uint64(0x100000001B3)
    return hashed


@cache
def get_pronoun_hashes() -> np.ndarray:
    return np.sort(np.array([_hash_text(encode_code_points(p)) for p in PRONOUNS], np.uint64))


@kernel
def locate_mentions(
    mentions: np.ndarray,
    token_offsets: np.ndarray,
    code_points: np.ndarray,
    origins: np.ndarray,
    text_indices: np.ndarray,
    block_offsets: np.ndarray,
    spans: np.ndarray,
) -> None:
    for index in range(len(mentions)):
        mention, span = mentions[index], spans[index]
        block = mention["text"]
        start = token_offsets[mention["first_token"], 0]
        end = token_offsets[mention["last_token"], 1]
        span["hash"] = _hash_text(code_points[origins[block] + start : origins[block] + end])
        span["text"], span["type"] = text_indices[block], mention["type"]
        span["start"], span["end"] = block_offsets[block] + start, block_offsets[block] + end
        span["block_offset"] = block_offsets[block]


@kernel
def find_first_triples(mentions: np.ndarray, pairs: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Which of `pairs` have no better one in their window with the same words and relation."""
    is_first = np.ones(len(pairs), np.bool_)
    for index in range(len(pairs)):
        subject, object_ = pairs[index]["subject"], pairs[index]["object"]
        for earlier in range(index - 1, -1, -1):
            other = pairs[earlier]
            if mentions[other["subject"]]["window"] != mentions[subject]["window"]:
                break
            is_first[index] &= not (
                other["relation"] == pairs[index]["relation"]
                and spans[other["subject"]]["hash"] == spans[subject]["hash"]
                and spans[other["object"]]["hash"] == spans[object_]["hash"]
            )
    return is_first


@kernel
def name_entities(spans: np.ndarray, entities: np.ndarray, pronouns: np.ndarray) -> np.ndarray:
    """Give each span its entity's longest mention, the earliest of equals, as its name.

    Returns which spans have one: not a reference, nor a pronoun that the model took for a name.
    """
    is_named, names = entities >= 0, np.full(len(spans), -1)
    for index in range(len(spans)):
        span = spans[index]
        position = min(np.searchsorted(pronouns, span["hash"]), len(pronouns) - 1)
        is_named[index] &= pronouns[position] != span["hash"]
        if is_named[index]:
            best = spans[index if names[entities[index]] < 0 else names[entities[index]]]
            growth = span["end"] - span["start"] - (best["end"] - best["start"])
            if growth > 0 or (growth == 0 and span["start"] <= best["start"]):
                names[entities[index]] = index
    for index in range(len(spans)):
        if is_named[index]:
            name = spans[names[entities[index]]]
            spans[index]["name_start"], spans[index]["name_end"] = name["start"], name["end"]
    return is_named


@kernel
def fill_triples(
    pairs: np.ndarray, scores: np.ndarray, spans: np.ndarray, triples: np.ndarray
) -> None:
    for index in range(len(pairs)):
        triple, a, b = triples[index], spans[pairs[index]["subject"]], spans[pairs[index]["object"]]
        triple["text"], triple["relation"] = a["text"], pairs[index]["relation"]
        triple["subject_start"], triple["subject_end"] = a["start"], a["end"]
        triple["object_start"], triple["object_end"] = b["start"], b["end"]
        triple["subject_name_start"], triple["subject_name_end"] = a["name_start"], a["name_end"]
        triple["object_name_start"], triple["object_name_end"] = b["name_start"], b["name_end"]
        triple["subject_type"], triple["object_type"] = a["type"], b["type"]
        triple["score"] = int(scores[index])
