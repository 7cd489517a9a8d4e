"""The package's parts are floors: each uses only those below it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON = ["_errors", "_keys", "_native", "_open", "_shards", "_jobs", "scrapy", "spark", "__init__"]
SCRAPY = ["_crawl", "_history", "_outcomes", "__init__"]


@pytest.mark.parametrize(
    ("folder", "suffix", "floors", "use"),
    [
        ("src", "rs", ["interop", "keys", "api", "lib"], r"crate::(\w*)"),
        ("everbloom", "py", PYTHON, r"from \.{DEPTH}(?: import )?(\w+)"),
        ("everbloom/scrapy", "py", SCRAPY, r"from \.{DEPTH}(?: import )?(\w+)"),
    ],
)
def test_each_floor_uses_only_those_below_it(folder, suffix, floors, use):
    uses = set()
    for file in (ROOT / folder).rglob(f"*.{suffix}"):
        parts = file.relative_to(ROOT / folder).with_suffix("").parts
        names = re.findall(use.replace("DEPTH", str(len(parts))), file.read_text())
        uses |= {(parts[0], name) for name in names}
    assert uses
    assert [(user, used) for user, used in uses if floors.index(used) > floors.index(user)] == []
