"""Scores by overlap pattern, by triple count, and for entity pairs and relations alone."""

from collections.abc import Callable, Sequence

from triplefx.evaluation.scoring import Key, Score, compute_score

MAX_TRIPLE_COUNT = 5  # records with at least this many share one row
OVERLAP_PATTERNS = ("Normal", "SEO", "EPO", "SOO")
PROJECTIONS: dict[str, Callable[[Key], Key]] = {
    "entity pairs": lambda key: (key[0], "", key[2]),
    "relations": lambda key: ("", key[1], ""),
}


def categorize_record(gold: set[Key]) -> list[str]:
    """Return all the overlap patterns of a record's triples, then its triple count category."""
    pairs = {(subject, object_) for subject, _, object_ in gold}
    entities = {entity for pair in pairs for entity in pair}
    overlaps = {
        "SEO": len(entities) < 2 * len(pairs),  # two pairs share an entity
        "EPO": len(pairs) < len(gold),  # one pair has two relations
        "SOO": any(f" {a} " in f" {b} " or f" {b} " in f" {a} " for a, b in pairs),  # nested
    }
    patterns = [name for name, is_present in overlaps.items() if is_present]
    count = f"N = {len(gold)}" if len(gold) < MAX_TRIPLE_COUNT else f"N >= {MAX_TRIPLE_COUNT}"
    return [*(patterns or (["Normal"] if gold else [])), count]


def compute_breakdown(gold: Sequence[set[Key]], predicted: Sequence[set[Key]]) -> dict[str, Score]:
    categories = [categorize_record(keys) for keys in gold]
    scores = {}
    for name in [*OVERLAP_PATTERNS, *sorted({names[-1] for names in categories})]:
        if indices := [index for index, names in enumerate(categories) if name in names]:
            scores[name] = compute_score(
                (gold[index] for index in indices), (predicted[index] for index in indices)
            )
    for name, project in PROJECTIONS.items():
        scores[name] = compute_score(
            (set(map(project, keys)) for keys in gold),
            (set(map(project, keys)) for keys in predicted),
        )
    return scores
