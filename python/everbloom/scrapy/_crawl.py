"""What one crawl has queued. It lasts until the crawl finishes, across pauses with a JOBDIR."""

import pickle
from pathlib import Path

from .._native import Store

FILTER = "crawl"


class Crawl:
    """Scrapy saves its queue only when it stops cleanly, so that alone leaves a state in JOBDIR.

    The state is deleted once it is read. After a kill, the next crawl thus queues everything anew.
    """

    def __init__(self, store: Store, job: str | None) -> None:
        self._store = store
        self._files = (Path(job, "queued.ebf"), Path(job, "failed.pickle")) if job else None
        self._forced: set[bytes] = set()
        self._retries: list[bytes] = []
        self._failed: dict[bytes, bytes] = {}
        if FILTER in store.filter_names():
            store.drop_filter(FILTER)
        if self._files and self._files[0].exists():
            queued, failed = self._files
            self._retries = pickle.loads(failed.read_bytes())
            store.import_filter(FILTER, queued)
            queued.unlink()
            failed.unlink()
        self._queued = store.filter(FILTER)

    @property
    def is_resumable(self) -> bool:
        return self._files is not None

    def queue(self, page: bytes) -> bool:
        """False if it was queued already."""
        return self._queued.add(page)

    def force(self, page: bytes) -> None:
        """Notes a request with `dont_filter`, which by Scrapy's rule filters no later one."""
        self._forced.add(page)

    def has_queued(self, page: bytes) -> bool:
        return page in self._queued

    def has_tried(self, page: bytes) -> bool:
        return page in self._forced or page in self._queued

    def retry_on_resume(self, page: bytes, request: bytes) -> None:
        """A resumed crawl does not fetch the page that led to a failed one, so it needs telling."""
        self._failed[page] = request

    def take_retries(self) -> list[bytes]:
        retries, self._retries = self._retries, []
        return retries

    def close(self, may_resume: bool) -> None:
        if self._files and may_resume:
            queued, failed = self._files
            failed.touch(mode=0o600)
            failed.write_bytes(pickle.dumps([*self._retries, *self._failed.values()]))
            self._queued.export(queued)
        self._store.drop_filter(FILTER)
