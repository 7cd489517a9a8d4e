"""A duplicate filter for Scrapy that outlives the crawl. One line of settings turns it on:

DUPEFILTER_CLASS = "everbloom.scrapy.DupeFilter"
"""

import logging
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.dupefilters import RFPDupeFilter
from scrapy.utils.project import data_path

import everbloom

__all__ = ["DupeFilter"]

logger = logging.getLogger(__name__)

_FILTER = "requests"
_NEW_FILTER: dict[str, Any] = {"capacity": 1_000_000}
_OPEN: dict[str, Any] = {"sync_every": 0.1}


class DupeFilter(RFPDupeFilter):
    """Drops each request whose fingerprint this crawl or an earlier one has queued.

    A request counts as seen once it is queued. So one that is still queued when the crawl is
    killed, or is stopped without a JOBDIR, is dropped by the next crawl too.

    EVERBLOOM_STORE: the store's directory. By default it is `seen.db` in JOBDIR, or without that
        `.scrapy/everbloom/SPIDER`.
    EVERBLOOM_FILTER_OPTIONS: a dict for `Store.filter`, such as {"fp_rate": 1e-6}.
    EVERBLOOM_OPEN_OPTIONS: a dict for `everbloom.open`, such as {"memory": "1GiB"}.
    """

    _store: everbloom.Store
    _seen: everbloom.Filter
    _keeps_queue: bool

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        settings = crawler.settings
        self = cls(
            debug=settings.getbool("DUPEFILTER_DEBUG"), fingerprinter=crawler.request_fingerprinter
        )
        self._keeps_queue = bool(settings.get("JOBDIR"))
        path = _store_path(crawler)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._store = everbloom.open(path, **_OPEN | settings.getdict("EVERBLOOM_OPEN_OPTIONS"))
        defaults = {} if _FILTER in self._store.filter_names() else _NEW_FILTER
        options = defaults | settings.getdict("EVERBLOOM_FILTER_OPTIONS")
        try:
            self._seen = self._store.filter(_FILTER, **options)
        except BaseException:
            self._store.close()
            raise
        logger.info("%d requests were seen before, according to %s", len(self._seen), path)
        return self

    def request_seen(self, request: Request) -> bool:
        return not self._seen.add(self.fingerprinter.fingerprint(request))

    def close(self, reason: str) -> None:
        if reason != "finished" and not self._keeps_queue:
            logger.warning(
                "The crawl stopped early (%s). Requests that were still queued count as seen in "
                "%s, so later crawls will drop them; set JOBDIR to keep the queue",
                reason,
                self._store.path,
            )
        self._store.close()


def _store_path(crawler: Crawler) -> Path:
    if path := crawler.settings.get("EVERBLOOM_STORE"):
        return Path(path)
    if job := crawler.settings.get("JOBDIR"):
        return Path(job, "seen.db")
    name = (crawler.spider or crawler.spidercls).name
    return Path(data_path("everbloom"), quote(name, safe=""))
