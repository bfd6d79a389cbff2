"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and cache wherever Numba can write."""
    try:
        return cast(Function, numba.njit(nogil=True, cache=True)(function))
    except RuntimeError:  # neither the install nor the user's cache directory is writable
        return cast(Function, numba.njit(nogil=True)(function))
