"""The manual's examples, in their order and in one directory."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def examples(page):
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / page).read_text())
    return [block for block in blocks if "spark" not in block]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/documents.md"])
def test_the_examples_run(python, path, page):
    python("".join(examples(page)))
    assert path.is_dir()
