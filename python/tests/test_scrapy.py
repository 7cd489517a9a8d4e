"""Real crawls of a site on loopback."""

import http.server
import multiprocessing
import os
import pkgutil
import re
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest
import scrapy

import everbloom

SETTINGS = {
    "DUPEFILTER_CLASS": "everbloom.scrapy.DupeFilter",
    "SPIDER_MODULES": "spiders",
    "ITEM_PIPELINES": '{"spiders.Pipeline": 1}',
    "SPIDER_MIDDLEWARES": '{"spiders.Swallower": 600}',
    "TELNETCONSOLE_ENABLED": 0,
    "REMOTE_CONTROL_ENABLED": 0,
    "LOG_LEVEL": "WARNING",
}
SPIDERS = ["plain", "rules", "sitemap"]
JOBS = [{}, {"JOBDIR": "job"}]

# Importing Scrapy takes longer than a crawl, so each crawl is forked from a process that has.
PROCESSES = multiprocessing.get_context("forkserver")
PARTS = ["commands", "core", "downloadermiddlewares", "extensions", "spidermiddlewares", "spiders"]
MODULES = (module.name for module in pkgutil.walk_packages(scrapy.__path__, "scrapy."))
PROCESSES.set_forkserver_preload(
    ["scrapy.cmdline", *(name for name in MODULES if name.split(".")[1] in PARTS)]
)
RUN = """
import os, sys, scrapy.cmdline
os.chdir(directory)
os.environ.update(environment)
os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
sys.path += [tests, directory]
scrapy.cmdline.execute(command)
"""


class Site(http.server.ThreadingHTTPServer):
    """`pages` maps a path to its words: links, which begin with a slash, and those of `spiders`."""

    request_queue_size = 64

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Page)
        self.directory, self.url = directory, f"http://127.0.0.1:{self.server_port}"
        self.pages, self.environment = {}, {"SITE": self.url, "no_proxy": "*"}

    def crawl(self, spider="plain", stop=None, status=0, **settings):
        """The paths that were fetched. `stop` is a signal, and the request that it comes with."""
        self.fetched, self.stop = Counter(), stop
        options = [f"--set={name}={value}" for name, value in (SETTINGS | settings).items()]
        names = {
            "command": ["scrapy", "crawl", spider, *options],
            "directory": str(self.directory),
            "environment": self.environment,
            "tests": str(Path(__file__).parent),
        }
        self.process = PROCESSES.Process(target=exec, args=(RUN, names))
        self.process.start()
        self.process.join(120)
        self.process.kill()
        self.log = (self.directory / "log").read_text()
        assert self.process.exitcode == status, self.log
        assert not re.search("Scraper bug|close failure|caught on signal.*everbloom", self.log)
        return {path: n for path, n in self.fetched.items() if path not in ["/", "/sitemap.xml"]}

    def items(self):
        return Counter((self.directory / "items").read_text().split())

    def handle_error(self, *_):
        """A killed crawl leaves its connections."""


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.fetched[self.path] += 1
        if site.stop and site.fetched.total() >= site.stop[1]:
            (number, _), site.stop = site.stop, None
            os.kill(site.process.pid, number)
        is_map = self.path == "/sitemap.xml"
        words = site.pages["/" if is_map else self.path].split()
        links = [word for word in words if word.startswith("/")]
        if "hangs-up" in words:
            return
        self.send_response(next((int(word) for word in words if word.isdigit()), 200))
        self.send_header("Content-Type", "text/xml" if is_map else "text/html")
        self.send_header("Location", links[0] if links else "")
        self.end_headers()
        if is_map:
            body = "".join(f"<url><loc>{site.url}{link}</loc></url>" for link in links)
            body = f"<urlset>{body}</urlset>"
        else:
            body = " ".join(f'<a href="{word}"></a>' if word in links else word for word in words)
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path):
    (tmp_path / "scrapy.cfg").write_text("[settings]\ndefault = project\n")
    (tmp_path / "project.py").touch()
    with Site(tmp_path) as site:
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield site
        site.shutdown()


def once(*paths):
    return dict.fromkeys(paths, 1)


@pytest.mark.parametrize("spider", SPIDERS)
def test_a_later_crawl_fetches_what_is_new_and_what_is_not_done(site, spider):
    done = {"/a": "item /b /a /list", "/b": "item /a", "/old": "301 /moved", "/moved": "item"}
    failing = {
        "/busy": "503 item",
        "/cut": "hangs-up",
        "/callback": "item callback-fails",
        "/hidden": "item callback-fails swallowed",
        "/pipeline": "item pipeline-fails",
        "/dropped": "item pipeline-drops",
    }
    index = " ".join(["/a /b /a#part /old /list", *failing])
    site.pages = {"/": index, "/list": "", **done, **failing}
    assert site.crawl(spider, JOBDIR="job") == once(*done, *failing, "/list") | {
        "/busy": 3,
        "/cut": 3,
    }
    site.pages |= dict.fromkeys([*failing, "/new"], "item") | {"/": index + " /new"}
    assert site.crawl(spider, JOBDIR="job") == once(*failing, "/list", "/new")
    assert site.crawl(spider) == once("/list")


@pytest.mark.parametrize("spider", ["plain", "rules"])
def test_a_page_that_only_a_remembered_one_links_to_is_not_lost(site, spider):
    site.pages = {"/": "/a", "/a": "item /b", "/b": "item /busy /list", "/busy": "503", "/list": ""}
    site.crawl(spider)
    site.pages |= {"/": "", "/busy": "item /c", "/c": "item", "/list": "/new", "/new": "item"}
    assert site.crawl(spider) == once("/busy", "/c", "/list", "/new")
    assert site.crawl(spider) == once("/list")


def test_links_that_are_forced_or_cannot_be_stored_are_not_lost(site):
    site.pages = {"/": "/a /b", "/a": "item lambda /x", "/b": "item forces /y"}
    site.pages |= {"/x": "503", "/y": "503"}
    site.crawl()
    site.pages |= {"/x": "item", "/y": "item"}
    assert site.crawl() == once("/a", "/x", "/y")
    assert site.crawl().keys() <= {"/a"}


def tree(count):
    """Each page is linked to by one other alone."""
    pages = {"/": "/0"}
    for page in range(count):
        children = (f"/{child}" for child in range(3 * page + 1, min(3 * page + 4, count)))
        pages[f"/{page}"] = " ".join(["item", *children])
    return pages


@pytest.mark.parametrize(
    ("spider", "number", "job"),
    [
        *(("plain", number, job) for number in [signal.SIGINT, signal.SIGKILL] for job in JOBS),
        ("rules", signal.SIGKILL, JOBS[1]),
        ("sitemap", signal.SIGINT, JOBS[0]),
        ("sitemap", signal.SIGKILL, JOBS[1]),
    ],
)
def test_a_crawl_that_is_cut_short_loses_no_page(site, spider, number, job):
    site.pages = tree(int(os.environ.get("EVERBLOOM_PAGES", "60")))
    pages = site.pages.keys() - {"/"}
    if spider == "sitemap":
        site.pages["/"] = " ".join(pages)
    status = -number if number == signal.SIGKILL else 0
    site.crawl(spider, (number, len(pages) // 3), status, CONCURRENT_REQUESTS=2, **job)
    assert 0 < len(site.items()) < len(pages)
    site.crawl(spider, **job)
    assert site.items().keys() == pages
    assert status or site.items() == once(*pages)


def test_a_resumed_job_is_the_same_crawl_and_tries_again_what_failed(site):
    lists = [f"/{number}" for number in range(20)]
    site.pages = dict.fromkeys(lists, "/0") | {"/": "/list", "/stop": "callback-stops"}
    site.pages["/list"] = " ".join([*lists, "/stop"])
    first = site.crawl(JOBDIR="job", CONCURRENT_REQUESTS=1)
    assert len(first) < 20
    site.pages["/stop"] = "item"
    rest = site.crawl(JOBDIR="job")
    assert Counter(first) + Counter(rest) == once("/list", *lists) | {"/stop": 2}


def test_pages_are_remembered_only_once_their_feed_is_stored(site):
    site.pages = tree(30)
    feed = {"FEEDS": '{"feed.jsonl": {"format": "jsonlines"}}'}
    site.crawl(stop=(signal.SIGKILL, 20), status=-signal.SIGKILL, CONCURRENT_REQUESTS=2, **feed)
    assert len(site.crawl(FEEDS='{"scrapy.cfg/feed.jsonl": {"format": "jsonlines"}}')) == 30
    assert len(site.crawl(**feed)) == 30
    assert site.crawl(**feed) == {}


def test_it_works_as_scrapyd_runs_it(site, tmp_path):
    (tmp_path / "scrapy.cfg").unlink()
    site.environment |= {"SCRAPY_SETTINGS_MODULE": "project", "SCRAPY_PROJECT": "shop"}
    site.pages = tree(1)
    assert site.crawl() == once("/0")
    with everbloom.open(tmp_path / ".scrapy/everbloom/shop.plain") as store:
        assert len(store.open_filter("pages")) == 1
        assert site.crawl(status=1) == {}
    assert "another crawl of the spider 'plain'" in site.log.splitlines()[-1]
    assert "RuntimeError" not in site.log


def test_a_store_that_has_lost_its_links_is_refused(site, tmp_path):
    site.pages = tree(1)
    site.crawl(EVERBLOOM_STORE="seen.db")
    (tmp_path / "seen.db/scrapy-links.sqlite").unlink()
    site.crawl(EVERBLOOM_STORE="seen.db", status=1)
    assert "scrapy-links.sqlite is missing" in site.log


def test_a_job_that_is_paused_resumed_and_killed_loses_no_page(site):
    site.pages, job = tree(60), {"JOBDIR": "job", "CONCURRENT_REQUESTS": 2}
    site.crawl(stop=(signal.SIGINT, 10), **job)
    site.crawl(stop=(signal.SIGKILL, 15), status=-signal.SIGKILL, **job)
    site.crawl(**job)
    assert len(site.items()) == 60
