"""The spiders that `test_scrapy.py` runs. A page's text says what happens to it."""

import os

import scrapy
from scrapy.exceptions import CloseSpider, DropItem
from scrapy.linkextractors import LinkExtractor
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider

SITE = os.environ["SITE"]


class Pipeline:
    def process_item(self, item):
        if "pipeline-fails" in item["text"]:
            raise OSError("the database is down")
        if "pipeline-drops" in item["text"]:
            raise DropItem("not today")
        with open("items", "a") as items:
            items.write(item["path"] + "\n")
        return item


class Swallower:
    def process_spider_exception(self, response, exception):
        return [] if "swallowed" in response.text else None


def scrape(response):
    if "item" in response.text:
        yield {"path": response.url.removeprefix(SITE), "text": response.text}
    if "callback-fails" in response.text:
        raise ValueError("the layout has changed")
    if "callback-stops" in response.text:
        raise CloseSpider("enough")


class Plain(scrapy.Spider):
    name = "plain"
    start_urls = (SITE + "/",)

    async def parse(self, response):
        for item in scrape(response):
            yield item
        callback = (lambda page: self.parse(page)) if "lambda" in response.text else None
        forced = "forces" in response.text
        for link in response.css("a"):
            yield response.follow(link, callback, errback=self.failed, dont_filter=forced)

    def failed(self, failure):
        yield {"path": "error", "text": ""}


class Rules(CrawlSpider):
    name = "rules"
    start_urls = (SITE + "/",)
    rules = (Rule(LinkExtractor(), "page", follow=True),)

    def page(self, response):
        return scrape(response)


class Sitemap(SitemapSpider):
    name = "sitemap"
    sitemap_urls = (SITE + "/sitemap.xml",)

    def parse(self, response):
        return scrape(response)
