#!/usr/bin/env python3
"""Writes two days of a made-up crawl into data/pages/: python3 data/generate_pages.py"""

import gzip
import json
from pathlib import Path

DATA = Path(__file__).parent
DAYS = ["2026-03-01", "2026-03-02"]
RECORDS = 500

links = (DATA / "crawl.txt").read_text().splitlines()
(DATA / "pages").mkdir(exist_ok=True)
for number, day in enumerate(DAYS):
    lines = ""
    for url in links[number * RECORDS : (number + 1) * RECORDS]:
        lines += json.dumps({"day": day, "url": url, "meta": {"status": 200}}) + "\n"
    (DATA / "pages" / f"{day}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))
