"""A duplicate filter for Scrapy that skips the pages that earlier crawls have scraped.

DUPEFILTER_CLASS = "everbloom.scrapy.DupeFilter"
"""

import logging
import os
from pathlib import Path
from typing import Self
from urllib.parse import quote

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from scrapy.exceptions import NotConfigured
from scrapy.extensions.feedexport import FeedExporter
from scrapy.utils.project import data_path

from .._errors import LockedError
from .._native import Store
from .._open import open as open_store
from .._open import refuse_url
from ._crawl import Crawl
from ._history import History, Link
from ._outcomes import Outcome, Watcher, pack, unpack

__all__ = ["DupeFilter"]

logger = logging.getLogger(__name__)


class DupeFilter(RFPDupeFilter):
    """Drops each request that this crawl has queued, or whose page an earlier one has scraped.

    A page is remembered once it has given items, and all of them have passed the pipelines. Its
    links to pages that are not remembered are stored, and later crawls follow them in its place.

    EVERBLOOM_STORE: the store's directory, by default `.scrapy/everbloom/SPIDER`.
    EVERBLOOM_FILTER_OPTIONS: a dict for `Store.filter`, such as {"window": 86400}.
    EVERBLOOM_OPEN_OPTIONS: a dict for `everbloom.open`, such as {"memory": "1GiB"}.
    """

    _crawler: Crawler
    _store: Store
    _history: History
    _crawl: Crawl
    _watcher: Watcher
    #: Pages whose items are in a feed, which is not safe until it is closed. None without feeds.
    _in_feeds: list[bytes] | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        self = cls(
            debug=settings.getbool("DUPEFILTER_DEBUG"), fingerprinter=crawler.request_fingerprinter
        )
        self._crawler = crawler
        try:
            self._store = _open_store(crawler)
            self._history = History(self._store, settings.getdict("EVERBLOOM_FILTER_OPTIONS"))
            self._crawl = Crawl(self._store, settings.get("JOBDIR"))
        except Exception as error:
            # Some releases of Scrapy show it late or never.
            logger.error("The crawl cannot start: %s", error)
            if hasattr(self, "_store"):
                self._store.close()
            # Scrapy would try to close the half-opened spider, and bury this error under its own.
            if crawler.crawling and crawler.engine:
                crawler.engine.spider = None
            raise
        logger.info("%d pages were scraped before, in %s", len(self._history), self._store.path)
        return self

    def open(self) -> None:
        crawler = self._crawler
        self._watcher = Watcher(crawler, self._note)
        crawler.signals.connect(self._scheduled, signals.request_scheduled)
        crawler.signals.connect(self._follow_stored_links, signals.spider_idle)
        if crawler.get_extension(FeedExporter):
            self._in_feeds = []
            crawler.signals.connect(self._feeds_closed, signals.feed_exporter_closed)

    def request_seen(self, request: Request) -> bool:
        page = self.fingerprinter.fingerprint(request)
        return page in self._history or not self._crawl.queue(page)

    def close(self, reason: str) -> None:
        # Scrapy saves only the requests that it can serialise. It loses the rest.
        stats = self._crawler.stats
        waiting = ["scheduler/enqueued/memory", "scheduler/dequeued/memory"]
        is_saved = stats is not None and len({stats.get_value(name) for name in waiting}) == 1
        try:
            self._crawl.close(may_resume=reason != "finished" and is_saved)
        finally:
            if self._in_feeds is None:
                self._close_store()

    def _scheduled(self, request: Request) -> None:
        if request.dont_filter:
            self._crawl.force(self.fingerprinter.fingerprint(request))

    def _note(self, outcome: Outcome) -> None:
        spider, fingerprint = self._crawler.spider, self.fingerprinter.fingerprint
        if not outcome.is_complete:
            if self._crawl.is_resumable and (packed := pack(outcome.request, spider)):
                self._crawl.retry_on_resume(fingerprint(outcome.request), packed)
            return
        if not outcome.items:
            return
        page, links = fingerprint(outcome.request), []
        for original, request in outcome.requests:
            target = fingerprint(original)
            if request.dont_filter and target == page:
                return  # The spider is not done with it.
            # What was never queued is off the site, or was scraped before.
            is_open = self._crawl.has_queued(target) and target not in self._history
            if (request.dont_filter or is_open) and not self._history.has_link(target):
                if not (packed := pack(request, spider)):
                    return  # Only this page can lead there, so it must be fetched again.
                links.append(Link(target, request.dont_filter, packed))
        pages = [page, *map(fingerprint, _moved_from(outcome.request))]
        if self._in_feeds is not None:
            self._in_feeds += pages
            pages = []
        self._history.remember(pages, links)

    def _follow_stored_links(self) -> None:
        """It comes last, so that the spider has logged in, and has found what it can by itself."""
        crawler = self._crawler
        assert crawler.engine
        crawler.signals.disconnect(self._follow_stored_links, signals.spider_idle)
        for packed in self._crawl.take_retries():
            if request := unpack(packed, crawler.spider):
                crawler.engine.crawl(request.replace(dont_filter=True))
        for link in self._history.links():
            is_due = link.is_forced or link.page not in self._history
            is_due = is_due and not self._crawl.has_tried(link.page)
            if is_due and (request := unpack(link.request, crawler.spider)):
                crawler.engine.crawl(request)

    def _feeds_closed(self) -> None:
        names = list(self._crawler.stats.get_stats()) if self._crawler.stats else []
        stored, failed = (
            any(name.startswith(f"feedexport/{result}_count/") for name in names)
            for result in ["success", "failed"]
        )
        try:
            if self._in_feeds and stored and not failed:
                self._history.remember(self._in_feeds, [])
        finally:
            self._close_store()

    def _close_store(self) -> None:
        with self._store:
            self._history.close()


def _moved_from(request: Request) -> list[Request]:
    """The requests that were redirected to this one for good, and so are the same page."""
    urls, reasons = (request.meta.get(name, []) for name in ["redirect_urls", "redirect_reasons"])
    is_for_good = request.method == "GET" and set(reasons) <= {301, 308}
    return [request.replace(url=url) for url in urls] if is_for_good else []


def _open_store(crawler: Crawler) -> Store:
    name = (crawler.spider or crawler.spidercls).name
    path = crawler.settings.get("EVERBLOOM_STORE") or _default_path(crawler, name)
    refuse_url(path)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    options = crawler.settings.getdict("EVERBLOOM_OPEN_OPTIONS")
    options.setdefault("sync_every", 0.1)
    try:
        return open_store(path, **options)
    except LockedError:
        raise LockedError(
            f"{path} is held by another writer, probably another crawl of the spider {name!r}; "
            "let that finish, or give each crawl its own EVERBLOOM_STORE"
        ) from None


def _default_path(crawler: Crawler, spider: str) -> Path:
    try:
        return Path(data_path("everbloom"), quote(spider, safe=""))
    except NotConfigured:
        # Scrapyd runs all its projects in one directory, and without their scrapy.cfg.
        project = os.environ.get("SCRAPY_PROJECT") or crawler.settings["BOT_NAME"]
        return Path(".scrapy", "everbloom", quote(f"{project}.{spider}", safe=""))
