"""Opening a store, and what that means for the processes that Python starts."""

import atexit
import contextlib
import functools
import os
import re
import sys
from datetime import timedelta

from . import _native


def open(
    path: str | os.PathLike[str],
    *,
    sync_every: float | timedelta | None = None,
    memory: int | str | None = None,
    read_only: bool = False,
    create: bool = True,
    lock_wait: float | timedelta = 0,
) -> _native.Store:
    """Open the store in a directory, and create it if the directory is missing or empty.

    sync_every: return from a write at once, and sync it within so many seconds. A crash can lose
        that much. By default each write waits for the disk.
    memory: keep the store within so many bytes, or a size such as "256MiB". What does not fit is
        read from the disk.
    read_only: change nothing, even beside a writer. It shows the state as of now, until `refresh`.
        The path may then be a file from `Filter.export`.
    create: if false, raise StoreNotFoundError in place of creating a store.
    lock_wait: how many seconds to wait for another writer to let go.
    """
    refuse_url(path)
    if "multiprocessing.util" in sys.modules:
        _close_with_worker(os.getpid())
    return _native.open(path, sync_every, memory, read_only, create, lock_wait)


def is_url(path: str | os.PathLike[str]) -> bool:
    """One slash is enough: Hadoop's URLs have no more, and `Path` makes one of two."""
    return re.match(r"[A-Za-z][\w+.-]*:/", os.fsdecode(path)) is not None


def refuse_url(path: str | os.PathLike[str]) -> None:
    if is_url(path):
        raise ValueError(
            f"a store is a local directory, and {path} is a URL; fetch a backup with "
            "`everbloom restore`, or use everbloom.spark.SeenSet"
        )


@functools.cache
def _close_with_worker(_pid: int) -> None:
    """A forked worker of multiprocessing ends by `os._exit`, which runs no exit handler."""
    import multiprocessing.util

    if multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, _native.close_all, exitpriority=-1000)


def _let_go_of_locks() -> None:
    """A child shares its parent's locks, and would keep a store locked if the parent was killed."""
    locks = set()
    for path in _native.open_paths():
        with contextlib.suppress(OSError):
            lock = (path / "LOCK").stat()
            locks.add((lock.st_dev, lock.st_ino))
    for descriptor in map(int, os.listdir("/dev/fd") if locks else []):
        with contextlib.suppress(OSError):
            file = os.fstat(descriptor)
            if (file.st_dev, file.st_ino) in locks:
                os.close(descriptor)


os.register_at_fork(after_in_child=_let_go_of_locks)
# Stores close at the very end, and the interpreter's teardown may crash before that.
atexit.register(_native.flush_all)
