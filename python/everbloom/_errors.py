"""The package's exceptions.

A bad argument raises TypeError, ValueError or OverflowError, and a failed file operation OSError.
"""


class Error(Exception):
    """The base of the package's own exceptions."""

    def __init_subclass__(cls) -> None:
        # Tracebacks should show the name that users import.
        if cls.__module__ == __name__:
            cls.__module__ = "everbloom"


Error.__module__ = "everbloom"


class StoreNotFoundError(Error, FileNotFoundError):
    """There is no store or backup at the path, and the call creates none."""


class NameNotFoundError(Error, KeyError):
    """The store has no filter or snapshot of that name."""

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return Exception.__str__(self)


class ExistsError(Error):
    """The name is taken."""


class MismatchError(Error, ValueError):
    """The filter or seen-set exists with another setting."""


class FullError(Error):
    """The keys do not fit a fixed filter."""


class LockedError(Error):
    """Another writer holds the store."""


class ReadOnlyError(Error):
    """The store was opened read-only."""


class ClosedError(Error, ValueError):
    """The store was closed."""


class ForkError(Error, RuntimeError):
    """The handle was made before a fork, and belongs to the parent process."""


class UnsupportedError(Error):
    """The filter or this release cannot do what was asked. The message says how to get there."""


class BusyError(Error):
    """Other work on the same filter, store or backup must finish first."""


class ConflictError(Error):
    """Going on would mix two stores or two histories."""


class DamageError(Error):
    """A file is damaged or missing, and the answer depends on it."""


class StoppedError(Error, OSError):
    """An earlier write failed. Lookups go on, and writes resume after `Store.reopen`."""


class RemoteError(Error, OSError):
    """Object storage refused a request, or could not be reached."""
