"""A persistent Bloom filter store: it remembers which keys you have seen.

import everbloom

with everbloom.open("seen.db") as store:
    urls = store.filter("urls", capacity=1_000_000, fp_rate=0.001)
    new = urls.add("https://example.com/")
    seen = "https://example.com/" in urls
"""

# The native code uses these. If it were the first to import one, on a daemon thread at exit, Python
# would end that thread in the middle of a Rust call, which aborts the process.
import json as _json  # noqa: F401

from . import _keys as _keys
from ._errors import (
    BusyError,
    ClosedError,
    ConflictError,
    DamageError,
    Error,
    ExistsError,
    ForkError,
    FullError,
    LockedError,
    MismatchError,
    NameNotFoundError,
    ReadOnlyError,
    RemoteError,
    StoppedError,
    StoreNotFoundError,
    UnsupportedError,
)
from ._native import Filter, Store
from ._native import __version__ as __version__
from ._open import open

__all__ = [
    "BusyError",
    "ClosedError",
    "ConflictError",
    "DamageError",
    "Error",
    "ExistsError",
    "Filter",
    "ForkError",
    "FullError",
    "LockedError",
    "MismatchError",
    "NameNotFoundError",
    "ReadOnlyError",
    "RemoteError",
    "StoppedError",
    "Store",
    "StoreNotFoundError",
    "UnsupportedError",
    "open",
]
