"""A seen-set's jobs. Each holds on to the shards' versions that it first saw.

They are in the store of the settings: an empty filter for each job that is kept, whose cursors are
its record, and one filter with the name of every job that there has been.
"""

import dataclasses
import struct
import time
from collections.abc import Iterator

from . import _native
from ._errors import ConflictError
from ._open import open as open_store
from ._shards import Shards, attempts, scratch

NAMES, PREFIX = "job names", "job:"
NAME_BYTES_MAX = 1024 - len(PREFIX)
#: So many versions fill a cursor.
CURSOR_VERSIONS = 512


def begin(shards: Shards, name: str, keep_seconds: float, keys: str | None) -> list[int] | None:
    """The versions that a job answers from, which it gets now if it is new. None if it is too old.

    `keys` is a checksum of the job's input. The first that is given is stored, and others refused.
    """
    if not isinstance(name, str) or not 1 <= len(name.encode()) <= NAME_BYTES_MAX:
        raise ValueError(f"a job's name must be a str of 1 to {NAME_BYTES_MAX} bytes, not {name!r}")
    place, versions = shards.place, None
    with scratch() as directory:
        for _ in attempts(f"{place.location}/settings"):
            version = place.download("settings", directory)
            with open_store(directory) as store:
                for old in [job for job in _jobs(store) if _has_ended(job)]:
                    store.drop_filter(old.name)
                is_new = store.filter(NAMES).add(name.encode())
                if is_new:
                    _create(store.filter(PREFIX + name), shards, keep_seconds)
                elif PREFIX + name not in store.filter_names():
                    return None
                job = store.open_filter(PREFIX + name)
                versions, is_changed = _versions(job), _note_keys(job, keys)
            if not (is_new or is_changed) or place.commit("settings", directory, version):
                break
    return versions


def holding(shards: Shards) -> Shards:
    """The same shards, whose commits spare every version that a job still needs."""
    with scratch() as directory:
        shards.place.download("settings", directory)
        with open_store(directory, read_only=True) as store:
            times = [_time(job, "began") for job in _jobs(store) if not _has_ended(job)]
    place = dataclasses.replace(shards.place, held_since=min(times, default=None))
    return dataclasses.replace(shards, place=place)


def _jobs(store: _native.Store) -> Iterator[_native.Filter]:
    return (store.open_filter(name) for name in store.filter_names() if name.startswith(PREFIX))


def _time(job: _native.Filter, cursor: str) -> float:
    return float(job.cursor(cursor) or 0)


def _has_ended(job: _native.Filter) -> bool:
    return _time(job, "until") <= time.time()


def _create(job: _native.Filter, shards: Shards, keep_seconds: float) -> None:
    now, versions = time.time(), shards.newest_versions()
    cursors = {"began": str(now).encode(), "until": str(now + keep_seconds).encode()}
    for start in range(0, len(versions), CURSOR_VERSIONS):
        part = versions[start : start + CURSOR_VERSIONS]
        cursors[f"versions {start}"] = struct.pack(f"<{len(part)}Q", *part)
    job.commit([], cursors)


def _versions(job: _native.Filter) -> list[int]:
    versions: list[int] = []
    while part := job.cursor(f"versions {len(versions)}"):
        versions += struct.unpack(f"<{len(part) // 8}Q", part)
    return versions


def _note_keys(job: _native.Filter, keys: str | None) -> bool:
    """Tells whether the checksum was stored just now."""
    stored = job.cursor("keys")
    if keys is None or stored == keys.encode():
        return False
    if stored is not None:
        raise ConflictError(
            f"job {job.name.removeprefix(PREFIX)!r} ran before with other keys; give it the same "
            "keys, or give these a job of another name"
        )
    job.commit([], {"keys": keys})
    return True
