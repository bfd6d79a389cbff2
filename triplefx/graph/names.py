"""Name keys: two names with the same key belong to one node."""

import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

# "A Coruña" and "An Lushan" have no article, and "The Who" is not "WHO".
LEADING_ARTICLE = re.compile(r"(?!The [A-Z][a-z]{1,2}$)(?i:the |an? (?=\S+ ))")
PERIOD_AFTER_INITIAL = re.compile(r"(?<=[^\W\d])\.+$|(?<=\b[^\W\d_])\.(?!\d|[^\W\d_]{2})")
EQUIVALENT_CHARACTERS = str.maketrans("‘’‐–", "''--", "\u00ad\u200b\ufeff")


def normalize_name(name: str) -> str:
    """Return `name` in NFKC, with each run of whitespace replaced by one space."""
    return " ".join(unicodedata.normalize("NFKC", name).split())


def strip_article(name: str) -> str:
    match = LEADING_ARTICLE.match(name)
    return name[match.end() :] if match else name


def compute_name_key(name: str) -> str:
    """Ignore spacing, Unicode form, letter case, a leading article and the periods of "U.S."."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(EQUIVALENT_CHARACTERS)
    key = " ".join(name.split())
    if key[:1] in "TtAa":
        key = strip_article(key)
    if "." in key:
        key = PERIOD_AFTER_INITIAL.sub("", key)
    return key.casefold()


@lru_cache(maxsize=1 << 16)
def find_country(name: str) -> str | None:
    """Return the country of which `name` is a demonym or an alternative name."""
    return _load_country_names().get(compute_name_key(name))


@cache
def _load_country_names() -> dict[str, str]:
    """Map the key of each demonym or alternative name to its country's name."""
    lines = files("triplefx.graph").joinpath("countries.txt").read_text("utf-8").splitlines()
    rows = (line.split(": ") for line in lines if not line.startswith("#"))
    return {
        compute_name_key(alias): country
        for country, aliases in rows
        for alias in aliases.split(", ")
    }
