"""Real Scrapy, against a site on loopback."""

import http.server
import os
import signal
import subprocess
import sys
import threading

import pytest

SPIDER = """
import os, signal, scrapy

class Site(scrapy.Spider):
    name = "site"
    custom_settings = {"DUPEFILTER_CLASS": "everbloom.scrapy.DupeFilter"}

    def parse(self, response):
        if response.url.endswith("/kill"):
            os.kill(os.getpid(), signal.SIGKILL)
        yield from response.follow_all(css="a")

    async def start(self):
        yield scrapy.Request(self.url, dont_filter=True)
"""


@pytest.fixture
def crawl(tmp_path):
    """Crawls a site whose every page links to `links`, and gives the paths that were fetched."""
    pages, fetched = [], []

    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write("".join(f'<a href="{page}">a</a>' for page in pages).encode())

        def log_message(self, *_):
            pass

    def crawl(links, *settings, status=0, warns=False):
        pages[:], fetched[:] = links, []
        command = [sys.executable, "-m", "scrapy", "runspider", "spider.py"]
        command += ["-a", f"url=http://127.0.0.1:{site.server_port}/"]
        for setting in ["TELNETCONSOLE_ENABLED=0", "REMOTE_CONTROL_ENABLED=0", *settings]:
            command += ["-s", setting]
        environment = os.environ | {"no_proxy": "*"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        assert "ERROR" not in done.stderr
        assert ("set JOBDIR to keep the queue" in done.stderr) == warns
        return sorted(fetched)

    (tmp_path / "spider.py").write_text(SPIDER)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page) as site:
        threading.Thread(target=site.serve_forever).start()
        yield crawl
        site.shutdown()


def test_a_second_crawl_fetches_only_new_pages(crawl, tmp_path):
    assert crawl(["/a", "/b", "/a#part"]) == ["/", "/a", "/b"]
    assert crawl(["/a", "/b", "/c"]) == ["/", "/c"]
    assert (tmp_path / ".scrapy/everbloom/site").is_dir()


def test_a_request_that_was_queued_at_a_kill_counts_as_seen(crawl, tmp_path):
    links = ["/kill", *(f"/{number}" for number in range(50))]
    settings = ["JOBDIR=job", 'EVERBLOOM_OPEN_OPTIONS={"sync_every": 0}']
    slow = ["DOWNLOAD_DELAY=1", "SCHEDULER_DISK_QUEUE=scrapy.squeues.PickleFifoDiskQueue"]
    first = crawl(links, *settings, *slow, status=-signal.SIGKILL)
    assert len(first) < 50
    second = crawl([*links, "/new"], "EVERBLOOM_STORE=job/seen.db")
    assert second == ["/", "/new"]


def test_a_crawl_that_stops_early_resumes_from_its_jobdir_or_warns(crawl):
    links = [f"/{number}" for number in range(30)]
    early = ["CLOSESPIDER_PAGECOUNT=3", "CONCURRENT_REQUESTS=1"]
    first = crawl(links, "JOBDIR=job", *early)
    assert len(first) < 30
    rest = crawl(links, "JOBDIR=job")
    assert sorted(page for page in first + rest if page != "/") == sorted(links)
    crawl(links, *early, warns=True)
