"""English pronouns, which are never the `text` or `name` of a span from a document model."""

_PERSONAL = "he him his himself she her hers herself they them their theirs themselves itself"
_AMBIGUOUS = "it its we our ours you your my who whom whose which"  # in capitals, these are names

PRONOUNS = frozenset(
    [form for word in _PERSONAL.split() for form in (word, word.title(), word.upper())]
    + [form for word in _AMBIGUOUS.split() for form in (word, word.title())]
    + ["I", "me"]
)
