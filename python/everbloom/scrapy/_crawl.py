"""What one crawl has queued. It lasts until the crawl finishes, across pauses with a JOBDIR."""

import pickle
import shutil
from pathlib import Path

from .._native import Store

FILTER = "crawl"
#: The files in JOBDIR.
QUEUED, FAILED, RUNNING = "queued.ebf", "failed.pickle", "running"


class Crawl:
    """Scrapy saves its queue only when it stops cleanly, so that alone leaves a state in JOBDIR.

    The state is deleted once it is read. After a kill, the next crawl thus queues everything anew.
    """

    def __init__(self, store: Store, job: str | None) -> None:
        self._store = store
        self._job = Path(job) if job else None
        self._forced: set[bytes] = set()
        self._retries: list[bytes] = []
        self._failed: dict[bytes, bytes] = {}
        if FILTER in store.filter_names():
            store.drop_filter(FILTER)
        if self._job:
            self._resume(self._job)
        self._queued = store.filter(FILTER)

    def _resume(self, job: Path) -> None:
        job.mkdir(parents=True, exist_ok=True)
        if (job / RUNNING).exists():
            # A kill leaves Scrapy's queue out of step with its index, and the crawl would hang.
            if (job / "requests.queue").exists():
                shutil.rmtree(job / "requests.queue")
        elif (job / QUEUED).exists():
            self._retries = pickle.loads((job / FAILED).read_bytes())
            self._store.import_filter(FILTER, job / QUEUED)
        (job / RUNNING).touch()
        (job / QUEUED).unlink(missing_ok=True)
        (job / FAILED).unlink(missing_ok=True)

    @property
    def is_resumable(self) -> bool:
        return self._job is not None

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
        if self._job:
            if may_resume:
                (self._job / FAILED).touch(mode=0o600)
                failed = [*self._retries, *self._failed.values()]
                (self._job / FAILED).write_bytes(pickle.dumps(failed))
                self._queued.export(self._job / QUEUED)
            (self._job / RUNNING).unlink()
        self._store.drop_filter(FILTER)
