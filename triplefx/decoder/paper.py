"""The single-table paper's Algorithm 1.

A cell is on if it reaches its threshold. Tokens s and o are linked if cell (s, o) or (o, s) is on.
They end a triple of relation r if (s, r) and (r, o) are on too. The subject extends back while
(., r) is on, and the object while (r, .) is on. Only the relation cells of linked tokens are read.
"""

import numpy as np

from triplefx.decoder.top_k import MAX_TRIPLES, insert_top_k
from triplefx.jit import kernel


@kernel
def decode_tables(
    tables: np.ndarray, lengths: np.ndarray, logit_thresholds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(triples, 6): row, relation, the subject's first and last token, the object's; and logits.

    Row i has `lengths[i]` tokens, the first and last of them special, and then its prompts.
    `logit_thresholds` has one for each relation. A triple's logit is that of its weakest cell.
    """
    relations, link_threshold = len(logit_thresholds), logit_thresholds.min()
    triples = np.empty((len(tables) * MAX_TRIPLES, 6), np.int32)
    logits = np.empty(len(triples), np.float32)
    items, total = np.empty(MAX_TRIPLES, np.int64), 0
    for row in range(len(tables)):
        table, length = tables[row], lengths[row]
        scores, count = logits[total : total + MAX_TRIPLES], 0
        for subject in range(1, length - 1):
            relation_cells = table[subject, length : length + relations]
            has_relation = False
            for object_ in range(1, length - 1):
                link = max(table[subject, object_], table[object_, subject])
                if link < link_threshold:
                    continue
                if not has_relation:
                    for relation in range(relations):  # branch-free, so that it vectorises
                        has_relation |= relation_cells[relation] >= logit_thresholds[relation]
                    if not has_relation:
                        break
                for relation in range(relations):
                    if relation_cells[relation] >= logit_thresholds[relation]:
                        logit = min(
                            link, relation_cells[relation], table[length + relation, object_]
                        )
                        if logit >= logit_thresholds[relation]:
                            item = (subject * length + object_) * relations + relation
                            count = insert_top_k(scores, items, count, logit, item)
        for item in items[:count]:
            pair, relation = divmod(item, relations)
            subject, object_ = divmod(pair, length)
            prompt, threshold = length + relation, logit_thresholds[relation]
            triples[total, 0], triples[total, 1] = row, relation
            triples[total, 2], triples[total, 3] = (
                _extend_span(table[:, prompt], subject, threshold),
                subject,
            )
            triples[total, 4], triples[total, 5] = (
                _extend_span(table[prompt], object_, threshold),
                object_,
            )
            total += 1
    return triples[:total].copy(), logits[:total].copy()


@kernel
def _extend_span(cells: np.ndarray, last: int, threshold: float) -> int:
    first = last
    while first > 1 and cells[first - 1] >= threshold:
        first -= 1
    return first
