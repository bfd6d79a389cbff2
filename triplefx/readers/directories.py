"""Listing the files of an input directory."""

import os
from collections import deque
from pathlib import Path

HIDDEN_PREFIXES = (".", "~$")  # "~$" is Word's lock file


def walk_directory(root: Path) -> tuple[list[Path], list[Path]]:
    """Return the visible files at any depth, sorted, and the entries that cannot be read.

    Symbolic links are followed. Each directory is read once, under its own name if it is below
    `root`, and a link to an ancestor of `root` is not followed.
    """
    files: list[Path] = []
    unreadable: list[Path] = []
    visited = set(root.resolve().parents)
    pending = deque([root])
    while pending:
        directory = pending.popleft()
        if (resolved := directory.resolve()) in visited:
            continue
        visited.add(resolved)
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except PermissionError:
            unreadable.append(directory)
            continue
        for entry in entries:
            path = directory / entry.name
            if entry.name.startswith(HIDDEN_PREFIXES):
                continue
            if not os.path.isdir(entry):
                (files if os.path.isfile(entry) else unreadable).append(path)
            elif entry.is_symlink():
                pending.append(path)
            else:
                pending.appendleft(path)
    return sorted(files), unreadable
