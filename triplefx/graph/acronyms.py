"""Finds the acronyms that a record defines, and their expansions."""

import re
from collections.abc import Iterable, Iterator

from triplefx.graph.names import normalize_name, strip_article

ACRONYM = r"[A-Z](?:\.?[A-Z]){1,7}\.?"
ACRONYM_NAME = re.compile(rf"(?:[Tt]he\s+)?({ACRONYM})")
PARENTHESIZED_ACRONYM = re.compile(rf"\(({ACRONYM})\)")
FUNCTION_WORDS = frozenset({"of", "and", "for", "the", "on", "in", "to", "de", "du", "des", "&"})
WORD = re.compile(r"[^\s-]+")
MAX_CHARACTERS_PER_INITIAL = 24


def parse_acronym(name: str) -> str | None:
    """Return "UN" for "UN", "U.N." or "the UN", and None for a name that is not an acronym."""
    match = ACRONYM_NAME.fullmatch(name)
    return match[1].replace(".", "") if match else None


def find_parenthesized_definitions(text: str) -> Iterator[tuple[str, str]]:
    """Yield (acronym, expansion) for each definition such as "Harbour Rail Board (HRB)"."""
    for match in PARENTHESIZED_ACRONYM.finditer(text):
        acronym, end = match[1].replace(".", ""), match.start()
        start = max(0, end - MAX_CHARACTERS_PER_INITIAL * len(acronym))
        if expansion := _match_suffix(acronym, text[start:end]):
            yield acronym, expansion


def find_cooccurring_definitions(
    acronyms: Iterable[str], names: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Yield (acronym, expansion) for each of `names` whose initials are one of `acronyms`."""
    acronym_set = set(acronyms)
    for name in map(strip_article, map(normalize_name, names)):
        initials = "".join(word[0] for word in WORD.findall(name) if word not in FUNCTION_WORDS)
        if initials in acronym_set:
            yield initials, name


def _match_suffix(acronym: str, text: str) -> str | None:
    """Return the last words of `text` if their initials spell `acronym`.

    A function word may supply an initial or not, as in "DOJ" and "FBI".
    """
    remainders = {acronym}
    for match in reversed(list(WORD.finditer(text))):
        word = match[0].lstrip("\"“‘'(")
        if not word or word[-1] in '.;:!?)"”':
            return None
        matched = {rest[:-1] for rest in remainders if rest[-1] == word[0].upper()}
        if word not in FUNCTION_WORDS and "" in matched:
            expansion = normalize_name(text[match.end() - len(word) :])
            return expansion.removesuffix("'s").removesuffix("’s")
        remainders = (matched - {""}) | (remainders if word in FUNCTION_WORDS else set())
        if not remainders:
            break
    return None
