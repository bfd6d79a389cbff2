"""Writing files atomically: a crash leaves the old content or the new, never a part."""

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from triplefx.errors import TfxError


def append_suffix(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def get_temporary_path(path: Path, purpose: str = "partial") -> Path:
    """A hidden sibling of `path`. The name is fixed, so a rerun replaces what a kill left."""
    return path.with_name(f".{path.name}.tfx-{purpose}")


def check_absent(path: Path, overwrite: bool, option: str = "-o") -> None:
    if not path.parent.is_dir():
        raise TfxError(
            f"there is no directory {path.parent}. Create it, or give {option} another path."
        )
    if path.exists() and not overwrite:
        raise TfxError(f"{path} exists. Add --overwrite, or give {option} another path.")


def is_special_file(path: Path) -> bool:
    """Whether `path` is a FIFO or a device, which can be written but not replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


def compute_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the mode of `source`, if that exists, and its owner where permitted."""
    if source.exists():
        status = source.stat()
        if os.name == "posix":
            with suppress(PermissionError):
                os.chown(target, status.st_uid, status.st_gid)
        target.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def atomic_write(path: Path, temporary_path: Path | None = None) -> Iterator[BinaryIO]:
    """Replace the file that `path` refers to when the block ends, and keep its permissions.

    Concurrent writers need a lock, or a `temporary_path` each.
    """
    if is_special_file(path):
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    temporary_path = temporary_path or get_temporary_path(target)
    temporary_path.unlink(missing_ok=True)
    try:
        with temporary_path.open("xb") as file:
            copy_permissions(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Raise if another job is writing `path`."""
    if is_special_file(path):
        yield
        return
    check_absent(path, overwrite=True)
    lock = FileLock(get_temporary_path(path.resolve(), "lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise TfxError(
            f"another job is writing {path}. Wait for it, or choose another `output`."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows does not delete an open file
            os.unlink(lock.lock_file)
        lock.release()
