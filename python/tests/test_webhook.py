"""The manual's webhook, while its workers and the server are killed.

`EVERBLOOM_KILL_ROUNDS=200 pytest python/tests/test_webhook.py` is the long run.
"""

import http.client
import itertools
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

WORKERS, SENDERS = 3, 4
EVENTS = """
import time

def handle(event, body):
    time.sleep(0.005)
    with open("handled", "ab", buffering=0) as file:
        file.write(body + b"\\n")
"""
WORKER = """
import socket, sys
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from webhook import application

server = WSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
server.socket = socket.socket(fileno=int(sys.argv[1]))
server.set_app(application)
print(flush=True)
server.serve_forever()
"""


def deliver(port, event):
    """Tries until it is told 200, as a sender does."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request("POST", "/", event, {"X-Event-Id": event})
            if connection.getresponse().status == 200:
                return
        except (OSError, http.client.HTTPException):
            pass
        finally:
            connection.close()
        time.sleep(0.05)
    raise TimeoutError(event)


@pytest.mark.skipif(not shutil.which("everbloom"), reason="the command is not installed")
def test_no_event_is_lost_and_few_are_handled_twice(tmp_path):
    page = (Path(__file__).parents[2] / "docs/jobs.md").read_text()
    (tmp_path / "webhook.py").write_text(re.findall(r"(?ms)^```python\n(.*?)^```", page)[0])
    (tmp_path / "events.py").write_text(EVENTS)
    listener, unix = socket.create_server(("127.0.0.1", 0)), tmp_path / "s"
    settings = os.environ | {"EVERBLOOM_URL": f"unix://{unix}", "CLAIM_SECONDS": "1"}

    def start(place):
        """Place 0 is the server's."""
        if place == 0:
            command = ["everbloom", "serve", "seen.db", "--listen", unix]
            started = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
            next(line for line in started.stderr if line.startswith("Serving"))
            return started
        command, fds = [sys.executable, "-c", WORKER, str(listener.fileno())], [listener.fileno()]
        quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        started = subprocess.Popen(command, cwd=tmp_path, env=settings, pass_fds=fds, **quiet)
        assert started.stdout.readline()
        return started

    def stop(process):
        process.kill()
        process.communicate()

    def send(sender):
        """Two senders have each event, so it often comes twice at once."""
        for count in itertools.count():
            if is_over.is_set():
                return {f"{sender // 2}-{number}" for number in range(count)}
            deliver(listener.getsockname()[1], f"{sender // 2}-{count}")

    is_over, rng, at_risk, processes = threading.Event(), random.Random(1), 0, []
    try:
        processes.extend(start(place) for place in range(WORKERS + 1))
        with ThreadPoolExecutor(SENDERS) as pool:
            sent = pool.map(send, range(SENDERS))
            try:
                for turn in range(int(os.environ.get("EVERBLOOM_KILL_ROUNDS", "8"))):
                    time.sleep(rng.uniform(0.3, 1.2))
                    place = turn % len(processes)
                    stop(processes[place])
                    processes[place] = start(place)
                    at_risk += 1 if place else WORKERS
            finally:
                is_over.set()
            acknowledged = set().union(*sent)
    finally:
        listener.close()
        for process in processes:
            stop(process)

    handled = (tmp_path / "handled").read_text().split()
    print(f"{len(acknowledged)} events, {len(handled) - len(acknowledged)} handled twice")
    assert set(handled) == acknowledged
    assert len(handled) - len(acknowledged) <= at_risk < len(acknowledged)
