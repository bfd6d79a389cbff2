"""A stored model and texts with known triples, for the tests of the Python API."""

from pathlib import Path

BUNDLE = Path(__file__).parent / "version3" / "bundle"
TEXT = "Tom Venn, born in Ghent, now works for Norvale Rail."
FACTS = [("Tom Venn", "born_in", "Ghent"), ("Tom Venn", "works_for", "Norvale Rail")]
TEXT_WITHOUT_FACTS = "It rained all week."


def get_facts(triples):
    return [(triple.subject.text, triple.relation, triple.object.text) for triple in triples]
