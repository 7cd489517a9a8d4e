"""A seen-set's shards, each the backup of an ordinary store. Nothing here knows of Spark."""

import contextlib
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from . import _native
from ._errors import (
    BusyError,
    ConflictError,
    DamageError,
    MismatchError,
    StoreNotFoundError,
    UnsupportedError,
)
from ._open import is_url
from ._open import open as open_store

T = TypeVar("T")

#: The rule that gives a key its shard. It is stored, so that a later release could add another.
HASH = "xxh64-42"
SHARDS_DEFAULT = 64
SHARDS_MAX = 100_000
FILTER = "keys"
#: Each lost race means that another writer has committed, so only a hung one uses these up.
ATTEMPTS_MAX = 100
PAUSE_SECONDS_MAX = 5.0
REQUESTS_AT_ONCE = 16
#: Covers an upload that takes long, and machines whose clocks differ.
CLOCK_SLACK_SECONDS = 6 * 3600


class KeyForm(NamedTuple):
    """The settings of those names. When a seen-set is opened, None takes whatever is stored."""

    trim: bool | None = None
    lowercase: bool | None = None
    hex: bool | None = None


ANY_FORM = KeyForm()


@dataclass(frozen=True)
class Place:
    """Where a seen-set is kept."""

    location: str
    storage_options: Mapping[str, str]
    keep_seconds: float
    #: When the oldest job that is kept began. The versions since then stay, whatever `keep` is.
    held_since: float | None = None

    @classmethod
    def at(
        cls, location: str | os.PathLike[str], options: Mapping[str, str], keep_seconds: float
    ) -> Self:
        url = os.fspath(location)
        if not url:
            raise ValueError("the seen-set's location is empty")
        if url.startswith("s3://"):
            return cls(url.rstrip("/"), options, keep_seconds)
        if is_url(url):
            raise ValueError(
                f"a seen-set is at s3://bucket/prefix or in a shared directory, and {url} is "
                "neither; for another file system, give the path at which it is mounted"
            )
        # An executor has a working directory of its own.
        return cls(str(Path(url).absolute()), options, keep_seconds)

    def versions(self, name: str) -> list[int]:
        return _native.backup_versions(f"{self.location}/{name}", dict(self.storage_options))

    def download(self, name: str, store: Path, version: int | None = None) -> int:
        url = f"{self.location}/{name}"
        return _native.restore(store, url, dict(self.storage_options), version)

    def commit(self, name: str, store: Path, version: int) -> bool:
        """Uploads a store that came from `version`. False if another writer got in between."""
        url, keep = f"{self.location}/{name}", self.keep_seconds
        if self.held_since is not None:
            keep = max(keep, time.time() - self.held_since + CLOCK_SLACK_SECONDS)
        try:
            _native.backup(store, url, dict(self.storage_options), keep)
        except BusyError:
            return False
        except ConflictError:
            if max(self.versions(name), default=0) == version:
                raise
            return False
        return True

    def create(self, name: str, store: Path) -> None:
        """Uploads a store, unless there is one under that name."""
        for _ in attempts(f"{self.location}/{name}"):
            if self.versions(name) or self.commit(name, store, 0):
                return


@dataclass(frozen=True)
class Shards:
    """A seen-set's place and settings. It is small, and is sent to the executors."""

    place: Place
    count: int
    fp_rate: float
    #: None unless the user gave a capacity.
    shard_capacity: int | None
    memory: int | str | None
    form: KeyForm

    @classmethod
    def open(
        cls,
        place: Place,
        count: int | None = None,
        fp_rate: float | None = None,
        capacity: int | None = None,
        memory: int | str | None = None,
        form: KeyForm = ANY_FORM,
    ) -> Self:
        """Reads the stored settings, after creating the seen-set if there is none."""
        if count is not None and not (isinstance(count, int) and 1 <= count <= SHARDS_MAX):
            raise ValueError(f"shards must be an int from 1 to {SHARDS_MAX}, but is {count!r}")
        if not place.versions("settings"):
            _create(place, count or SHARDS_DEFAULT, fp_rate, capacity, form)
        with _model(place, memory) as model:
            stats, rule, shards = model.stats(), model.cursor("hash"), model.cursor("shards")
            shard_capacity = None if model.cursor("unsized") else stats["initial_capacity"]
        if rule != HASH.encode() or shards is None:
            raise UnsupportedError(f"{place.location} is sharded by {rule!r}; upgrade to use it")
        for what, has, asked in [
            ("shards", int(shards), count),
            ("fp_rate", stats["fp_rate"], fp_rate),
            *((name, stats[name], given) for name, given in form._asdict().items()),
        ]:
            if asked is not None and asked != has:
                raise MismatchError(
                    f"the seen-set at {place.location} has {what}={has}, but {asked} was asked for"
                )
        stored = KeyForm(*(stats[name] for name in KeyForm._fields))
        return cls(place, int(shards), stats["fp_rate"], shard_capacity, memory, stored)

    def numbers(self) -> str:
        """How the recorded keys give whole numbers: "text", "integers", "none" or "unknown".

        Each shard's filter refuses the other kind too, but `7` and `"7"` are in different shards.
        """
        with _model(self.place, self.memory) as model:
            return (model.cursor("numbers") or b"unknown").decode()

    def note_numbers(self, kind: str) -> None:
        """Stores the kind, unless there is one."""
        with scratch() as directory:
            for _ in attempts(f"{self.place.location}/settings"):
                version = self.place.download("settings", directory)
                with open_store(directory) as store:
                    model = store.open_filter(FILTER)
                    if model.cursor("numbers") != b"none":
                        return
                    model.commit([], {"numbers": kind})
                if self.place.commit("settings", directory, version):
                    return

    def newest_versions(self) -> list[int]:
        """The newest version of each shard."""

        def newest(shard: int) -> int:
            versions = self.place.versions(_name(shard))
            if not versions:
                raise self._missing(shard)
            return versions[-1]

        return _for_each(self.count, newest)

    @contextlib.contextmanager
    def read(self, shard: int, version: int) -> Iterator[_native.Filter | None]:
        """A shard's filter as of a version. None if it had no key then."""
        with scratch() as directory:
            try:
                self._download(shard, directory, version)
            except ValueError as error:
                raise ConflictError(
                    f"{error}: the state that `unseen` was called on is older than `keep`; "
                    "call it again, and give every job a longer `keep`"
                ) from None
            with open_store(directory, read_only=True, memory=self.memory) as store:
                yield self._filter(shard, store) if store.filter_names() else None

    def record(self, shard: int, batches: Callable[[], Iterable[Any]]) -> None:
        """Adds keys to a shard. `batches` gives them anew for each attempt."""
        with scratch() as directory:
            for _ in attempts(f"{self.place.location}/{_name(shard)}"):
                version = self._download(shard, directory)
                # Closing stores everything, and only then is anything uploaded.
                with open_store(directory, sync_every=3600, memory=self.memory) as store:
                    if not store.filter_names():
                        keys = store.filter(
                            FILTER,
                            capacity=self.shard_capacity,
                            fp_rate=self.fp_rate,
                            **self.form._asdict(),
                        )
                        keys.commit([], {"shard": self._label(shard)})
                    keys = self._filter(shard, store)
                    before = len(keys)
                    for batch in batches():
                        keys.add_many(batch)
                    is_changed = len(keys) != before
                if not is_changed or self.place.commit(_name(shard), directory, version):
                    return

    def _download(self, shard: int, directory: Path, version: int | None = None) -> int:
        try:
            return self.place.download(_name(shard), directory, version)
        except StoreNotFoundError:
            raise self._missing(shard) from None

    def _filter(self, shard: int, store: _native.Store) -> _native.Filter:
        keys = store.open_filter(FILTER)
        label = (keys.cursor("shard") or b"unknown").decode()
        if label != self._label(shard):
            raise MismatchError(
                f"{self.place.location}/{_name(shard)} holds shard {label}, "
                f"where shard {self._label(shard)} belongs"
            )
        return keys

    def _label(self, shard: int) -> str:
        return f"{shard} of {self.count}"

    def _missing(self, shard: int) -> DamageError:
        return DamageError(
            f"{self.place.location}/{_name(shard)} is missing; it was deleted, or this machine "
            "does not see the same directory as the others"
        )


@contextlib.contextmanager
def _model(place: Place, memory: int | str | None) -> Iterator[_native.Filter]:
    with scratch() as directory:
        place.download("settings", directory)
        with open_store(directory, read_only=True, memory=memory) as store:
            yield store.open_filter(FILTER)


def _create(
    place: Place, count: int, fp_rate: float | None, capacity: int | None, form: KeyForm
) -> None:
    """Every shard exists before the settings do, so that a lost one never passes for empty."""
    with scratch() as settings, scratch() as empty:
        with open_store(settings) as store:
            # A filter without keys, on which the shards' are modelled.
            shard_capacity = None if capacity is None else -(-capacity // count)
            model = store.filter(FILTER, capacity=shard_capacity, fp_rate=fp_rate, **form._asdict())
            numbers = "unknown" if form.hex else "none"
            cursors = {"hash": HASH, "shards": str(count), "numbers": numbers}
            model.commit([], cursors | ({"unsized": "yes"} if capacity is None else {}))
        open_store(empty).close()
        _for_each(count, lambda shard: place.create(_name(shard), empty))
        place.create("settings", settings)


def _name(shard: int) -> str:
    return f"shard-{shard:05}"


def _for_each(count: int, call: Callable[[int], T]) -> list[T]:
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(call, range(count)))


def attempts(url: str) -> Iterator[None]:
    for attempt in range(ATTEMPTS_MAX):
        yield
        time.sleep(random.uniform(0, min(0.05 * 2**attempt, PAUSE_SECONDS_MAX)))
    raise BusyError(f"other writers kept {url} busy through {ATTEMPTS_MAX} attempts")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty directory. On an executor it is in Spark's, which Spark clears after a kill."""
    parent = random.choice(os.environ.get("SPARK_LOCAL_DIRS", "").split(","))
    with tempfile.TemporaryDirectory(prefix="everbloom-", dir=parent or None) as directory:
        yield Path(directory)
