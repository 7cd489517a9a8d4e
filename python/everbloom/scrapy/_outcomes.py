"""Learns from Scrapy what came of each request, and stores requests as Scrapy's queues do."""

import logging
import pickle
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import scrapy
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.request import request_from_dict

from .._errors import UnsupportedError

logger = logging.getLogger(__name__)


@dataclass
class Outcome:
    request: Request
    #: The download succeeded, the callback ran to its end, and no item failed or was dropped.
    is_complete: bool = False
    items: int = 0
    #: Each request that the page gave, with a copy from before the downloader added credentials.
    requests: list[tuple[Request, Request]] = field(default_factory=list)


class Watcher:
    """Reports each outcome once the items have left the pipelines.

    No signal says that a callback has ended or which requests it gave, and a duplicate filter
    cannot add a middleware to the settings. So this wraps two methods of the crawl's scraper.
    """

    def __init__(self, crawler: Crawler, report: Callable[[Outcome], None]) -> None:
        assert crawler.engine
        scraper: Any = crawler.engine.scraper
        if not hasattr(scraper, "handle_spider_output_async"):
            raise UnsupportedError(
                f"Everbloom needs Scrapy 2.13 or later, and this is {scrapy.__version__}"
            )
        self._report = report
        self._ended: WeakKeyDictionary[Request, bool] = WeakKeyDictionary()
        self._passed: dict[object, int] = {}
        self._call_spider = scraper.call_spider_async
        self._handle_output = scraper.handle_spider_output_async
        scraper.call_spider_async = self._watch_callback
        scraper.handle_spider_output_async = self._watch_output
        crawler.signals.connect(self._item_passed, signals.item_scraped)

    async def _watch_callback(self, result: Any, request: Request) -> Any:
        """A middleware may swallow the callback's exception, so its end is noted before them."""
        try:
            output = await self._call_spider(result, request)
        except Exception:
            self._report(Outcome(request))
            raise
        if not isinstance(result, Response) or result.status >= 400:
            return output
        return _observe(output, lambda _: None, lambda: self._ended.update({request: True}))

    async def _watch_output(self, output: Any, request: Request, response: Any) -> None:
        outcome = Outcome(request)

        def note(value: Any) -> None:
            if isinstance(value, Request):
                outcome.requests.append((value, value.copy()))
            elif value is not None:
                outcome.items += 1

        def end() -> None:
            outcome.is_complete = self._ended.pop(request, False)

        self._passed[response] = 0
        try:
            await self._handle_output(_observe(output, note, end), request, response)
        finally:
            outcome.is_complete &= self._passed.pop(response, None) == outcome.items
        self._report(outcome)

    def _item_passed(self, response: Any) -> None:
        if response in self._passed:
            self._passed[response] += 1


def _observe(output: Any, each: Callable[[Any], None], end: Callable[[], None]) -> Any:
    """The same values. `end` is called unless their source raises."""

    def values() -> Iterator[Any]:
        for value in output:
            each(value)
            yield value
        end()

    async def async_values() -> AsyncIterator[Any]:
        async for value in output:
            each(value)
            yield value
        end()

    return async_values() if isinstance(output, AsyncIterable) else values()


def pack(request: Request, spider: Spider | None) -> bytes | None:
    """None for a request that cannot be stored, such as one whose callback is a lambda."""
    try:
        return pickle.dumps(request.to_dict(spider=spider))
    except (ValueError, TypeError, AttributeError, pickle.PicklingError):
        return None


def unpack(packed: bytes, spider: Spider | None) -> Request | None:
    """None if the spider has lost a callback or a class that the request names."""
    try:
        return request_from_dict(pickle.loads(packed), spider=spider)
    except (ValueError, AttributeError, ImportError, NameError) as error:
        logger.error(
            "A link from an earlier crawl cannot be followed, and stays stored: %s. Give the "
            "spider that name back, or delete its store to crawl everything anew",
            error,
        )
        return None
