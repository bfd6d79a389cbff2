"""Algorithm 1 in Numba, beside a literal version with the paper's dictionaries, on gold tables."""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import measure_interleaved
from triplefx.datasets.labelled import read_examples
from triplefx.decoder.paper import decode_tables
from triplefx.presets import BERT_BASE
from triplefx.text.windows import get_window_lengths
from triplefx.train.check import check_dataset
from triplefx.train.oracle import build_gold_tables
from triplefx.train.prepare import load_training_tokenizer, prepare

TripleSpans = tuple[
    int, int, int, int, int
]  # relation; the subject's first and last token; the object's


def decode_with_dictionaries(table: torch.Tensor, n: int, threshold: float) -> set[TripleSpans]:
    """The paper's pseudocode, corrected. Tokens 1 to n are text, and prompts start at n + 2."""
    links: set[tuple[int, int]] = set()
    subjects: dict[int, list[int]] = {}
    objects: dict[int, list[int]] = {}
    for relations_by_token, cells in ((subjects, table), (objects, table.T)):
        rows, columns = torch.where(cells >= threshold)
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            if 1 <= row <= n:
                if 1 <= column <= n:
                    links.add((row, column))
                elif column >= n + 2:
                    relations_by_token.setdefault(row, []).append(column - n - 2)
    triples = set()
    for subject_last, object_last in links:
        if subject_last in subjects and object_last in objects:
            for relation in set(subjects[subject_last]) & set(objects[object_last]):
                subject_start, object_start = subject_last, object_last
                while relation in subjects.get(subject_start - 1, ()):
                    subject_start -= 1
                while relation in objects.get(object_start - 1, ()):
                    object_start -= 1
                triples.add((relation, subject_start, subject_last, object_start, object_last))
    return triples


def decode_with_numba(
    tables: np.ndarray, lengths: np.ndarray, logit_thresholds: np.ndarray
) -> list[set[TripleSpans]]:
    found: list[set[TripleSpans]] = [set() for _ in tables]
    for row, *triple in decode_tables(tables, lengths, logit_thresholds)[0].tolist():
        found[row].add(tuple(triple))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gold", type=Path, nargs="+", help="the last is timed; all give relations")
    paths = parser.parse_args().gold
    torch.set_num_threads(1)
    tokenizer, parts = (
        load_training_tokenizer(BERT_BASE, None),
        [read_examples(path) for path in paths],
    )
    names = sorted({f.relation for part in parts for example in part for f in example.facts})
    data = prepare(parts[-1], tokenizer, "passage", "paper")
    print(
        f"decoding the gold tables gives {100 * check_dataset(data, tokenizer).ceiling.f1:.2f} F1"
    )

    relations = {name: index for index, name in enumerate(names)}
    lengths = get_window_lengths(data.corpus.windows).astype(np.int32)
    logit_thresholds, batches = np.full(len(names), 0.5, np.float32), []
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        targets = [data.corpus.targets[row] for row in rows]
        tables = build_gold_tables(targets, relations, lengths[rows], length + len(names))
        batches.append((tables.astype(np.float32), lengths[rows], logit_thresholds))
    singles = [(torch.from_numpy(t), int(n[0]) - 2, 0.5) for ts, n, _ in batches for t in ts]
    actual = [triples for batch in batches for triples in decode_with_numba(*batch)]
    assert actual == [decode_with_dictionaries(*single) for single in singles]
    rates = measure_interleaved(
        {
            "dictionaries": (
                len(actual),
                lambda: [decode_with_dictionaries(*one) for one in singles],
            ),
            "Numba": (len(actual), lambda: [decode_tables(*batch) for batch in batches]),
        },
        rounds=9,
    )
    print(f"both give the same triples on {len(actual)} tables with {len(names)} relations")
    for name, rate in rates.items():
        print(f"{name:14} {1e6 / rate:7.1f} us a table   {rate / rates['dictionaries']:5.1f}x")


if __name__ == "__main__":
    main()
