#!/usr/bin/env python3
"""Prints the links of a made-up crawl: python3 data/generate.py > data/crawl.txt"""

import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")

LINES = 5000
HOSTS = [
    "example.com",
    "www.example.org",
    "docs.example.net",
    "shop.example.com",
    "news.example.org",
]
SECTIONS = ["guides", "catalog", "archive", "plants", "people", "events"]
WORDS = (
    "aster birch clover dahlia fern hazel iris juniper laurel moss poppy sage thyme willow".split()
)

rng = random.Random(1)


def pick(items: Sequence[T]) -> T:
    # Only random() is promised to repeat from one Python release to the next.
    return items[int(rng.random() * len(items))]


def new_link() -> str:
    link = f"https://{pick(HOSTS)}/{pick(SECTIONS)}/{pick(WORDS)}-{pick(WORDS)}"
    return link + pick(["", "", "/", ".html", f"?page={pick(range(2, 40))}"])


links = [f"https://{host}/" for host in HOSTS]
while len(links) < LINES:
    # A page that is linked often is likely to be linked again.
    links.append(pick(links) if rng.random() < 0.4 else new_link())
print("\n".join(links))
