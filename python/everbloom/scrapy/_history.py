"""What earlier crawls leave to later ones: the pages that are done, and the links that are not."""

import queue
import sqlite3
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from .._errors import DamageError
from .._native import Store

FILTER = "pages"
LINKS_FILE = "scrapy-links.sqlite"
#: Set while the filter's pages rely on that file.
CURSOR = "links"


class Link(NamedTuple):
    """A request that a remembered page gave, and that its callback will never give again."""

    page: bytes
    #: It has `dont_filter`, so it is due even if its page is remembered.
    is_forced: bool
    request: bytes


class History:
    """A page joins the filter only after its links are on disk, so no crash can hide one.

    A filter cannot list what it holds, so the links are in SQLite. One thread writes both, and
    syncs once for all the pages that have come meanwhile, so that the crawl never waits.
    """

    def __init__(self, store: Store, options: dict[str, Any]) -> None:
        self._pages = store.filter(FILTER, **options)
        path, is_in_use = store.path / LINKS_FILE, self._pages.cursor(CURSOR) is not None
        if is_in_use and not path.exists():
            raise DamageError(
                f"{path} is missing, so pages that only remembered ones link to would be lost; "
                f"copy it with the store, or crawl anew after `everbloom clear STORE {FILTER}`"
            )
        # A request may hold a password.
        path.touch(mode=0o600)
        self._links = sqlite3.connect(path, check_same_thread=False)
        with self._links:
            self._links.execute(
                "CREATE TABLE IF NOT EXISTS links (page BLOB UNIQUE, is_forced INT, request BLOB)"
            )
            if not is_in_use:
                self._links.execute("DELETE FROM links")
        self._pages.commit([], {CURSOR: LINKS_FILE})
        (self._last_old,) = self._links.execute(
            "SELECT ifnull(max(rowid), 0) FROM links"
        ).fetchone()
        self._linked: set[bytes] = set()
        self._unsaved: queue.SimpleQueue[tuple[list[bytes], list[Link]]] = queue.SimpleQueue()
        self._writer = ThreadPoolExecutor(1)
        self._failure: BaseException | None = None

    def __len__(self) -> int:
        return len(self._pages)

    def __contains__(self, page: bytes) -> bool:
        return page in self._pages

    def has_link(self, page: bytes) -> bool:
        """Whether this crawl has stored a link to the page, and not finished it since."""
        return page in self._linked

    def remember(self, pages: list[bytes], links: list[Link]) -> None:
        self._raise_any_failure()
        self._linked.difference_update(pages)
        self._linked.update(link.page for link in links)
        self._unsaved.put((pages, links))
        self._writer.submit(self._save).add_done_callback(self._note_failure)

    def links(self) -> list[Link]:
        rows = self._writer.submit(lambda: self._links.execute("SELECT * FROM links").fetchall())
        return [Link(*row) for row in rows.result()]

    def close(self) -> None:
        self._writer.shutdown()
        self._links.close()
        self._raise_any_failure()

    def _save(self) -> None:
        # After a failure, a page could rely on a link that was never stored.
        if self._failure or self._unsaved.empty():
            return
        done = []
        with self._links:
            for _ in range(self._unsaved.qsize()):
                pages, links = self._unsaved.get()
                self._links.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", links)
                # An earlier crawl's link stays, for when a window or a rollback forgets its page.
                self._links.executemany(
                    "DELETE FROM links WHERE page = ? AND (is_forced OR rowid > ?)",
                    [(page, self._last_old) for page in pages],
                )
                done += pages
        self._pages.add_many(done)

    def _note_failure(self, save: Future[None]) -> None:
        self._failure = self._failure or save.exception()

    def _raise_any_failure(self) -> None:
        if self._failure:
            raise self._failure.with_traceback(None)
