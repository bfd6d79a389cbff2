"""Resolving the relation names that a user gives."""

import difflib
from collections.abc import Iterable

from triplefx.errors import UsageError


def resolve_relations(requested: Iterable[str], relations: list[str]) -> list[str]:
    """Those of the model's `relations` that are requested. An item may be a list with commas."""
    by_name = {name.casefold(): name for name in relations} | {name: name for name in relations}
    matched = set()
    for item in [requested] if isinstance(requested, str) else requested:
        parts = item.split(",")
        while parts:  # a relation's own name may have commas, so take the longest that matches
            for count in range(len(parts), 0, -1):
                name = ",".join(parts[:count]).strip()
                if match := by_name.get(name) or by_name.get(name.casefold()):
                    matched.add(match)
                    del parts[:count]
                    break
            else:
                similar = difflib.get_close_matches(name, relations, 3)
                hint = f" Did you mean {' or '.join(map(repr, similar))}?" if similar else ""
                raise UsageError(
                    f"the model has no relation {name!r}.{hint} `tfx info` lists them."
                )
    return [name for name in relations if name in matched]
