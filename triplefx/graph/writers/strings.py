"""Escaping and concatenation of Arrow string columns. A null input gives a null output.

The text formats are built from whole columns, because lxml and pyoxigraph need a Python call for
each element or term, which takes at least five times as long. The tests parse the output with both.
"""

import json
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type Strings = pa.Array
type Part = pa.Array | str | tuple[Part, ...]  # a tuple is concatenated

# Replacements are applied in order, so the escape character comes first.
JSON_ESCAPES = {c: json.dumps(c)[1:-1] for c in ("\\", '"', *map(chr, range(32)))}


def get_bytes(strings: Strings) -> memoryview:
    """Return the concatenation of `strings` in UTF-8, without copying it."""
    if strings.null_count == len(strings):
        return memoryview(b"")
    _, offset_buffer, data = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[strings.offset :]
    return memoryview(data)[offsets[0] : offsets[len(strings)]]


def concatenate(*parts: Part) -> Strings:
    """Concatenate the parts of each row. A null part counts as empty."""
    return pc.binary_join_element_wise(*_cast_parts(parts), "", null_handling="replace")


def enclose(prefix: str, values: pa.Array, suffix: str = "") -> Part:
    """Put each value between `prefix` and `suffix`. `concatenate` omits all three if it is null."""
    if values.null_count == len(values):
        return ""
    parts = (prefix, values, suffix)
    return pc.binary_join_element_wise(*_cast_parts(parts), "") if values.null_count else parts


def escape(strings: Strings, replacements: Mapping[str, str]) -> Strings:
    data = bytes(get_bytes(strings))
    for character, replacement in replacements.items():
        if character.encode() in data:
            strings = pc.replace_substring(strings, character, replacement)
    return strings


def escape_json(strings: Strings) -> Strings:
    """Return the content of a JSON string, which is also that of a Turtle string."""
    return escape(strings, JSON_ESCAPES)


def join_json_strings(lists: pa.ListArray) -> Strings:
    """Return each list's elements as JSON strings, separated by commas."""
    elements = concatenate('"', escape_json(lists.values), '"')
    return pc.binary_join(
        pa.ListArray.from_arrays(lists.offsets, elements, mask=lists.is_null()), ", "
    )


def percent_encode(strings: Strings) -> Strings:
    return _encode(strings, partial(quote, safe=""))


def encode_node_ids(names: Strings) -> Strings:
    """Encode names reversibly in ASCII letters, digits and "_.:-", which form an XML NMTOKEN."""
    return _encode(names, _encode_node_id)


def _encode_node_id(name: str) -> str:
    encoded = quote(name, safe=" ").replace("_", "%5F").replace("~", "%7E")
    return encoded.replace(" ", "_").replace("%", ":") or ":"


def _encode(strings: Strings, encode: Callable[[str], str]) -> Strings:
    """Apply `encode`, which must leave ASCII letters, digits, "." and "-" unchanged."""
    needs_call = pc.match_substring_regex(strings, "^$|[^A-Za-z0-9 .-]").fill_null(False)
    replacements = pa.array(map(encode, strings.filter(needs_call).to_pylist()), pa.string())
    encoded = pc.replace_substring(strings, " ", encode(" "))
    return pc.replace_with_mask(encoded, needs_call, replacements) if len(replacements) else encoded


def _cast_parts(parts: tuple[Part, ...]) -> list[Part]:
    """Flatten tuples, cast numbers to strings, and merge adjacent constants."""
    merged: list[Part] = []
    for part in parts:
        if isinstance(part, tuple):
            merged = _cast_parts((*merged, *part))
        elif not isinstance(part, str):
            merged.append(part if part.type == pa.string() else part.cast(pa.string()))
        elif merged and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return merged
