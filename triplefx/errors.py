"""Errors whose messages are meant for users.

A message names a Python parameter in backticks, as `threshold` or `backend="cpu"`. The command
line shows it as the corresponding flag.
"""

import importlib
from types import ModuleType


class TfxError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""


class UsageError(TfxError):
    """An option is invalid, or contradicts another."""


class InputTypeError(TfxError, TypeError):
    """A value that was passed as a text is not one."""


def import_optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or name the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TfxError(
            f"{purpose} needs {module}, which did not import ({error}). "
            f'In your triplefx clone, run: pip install ".[{extra}]"'
        ) from error
