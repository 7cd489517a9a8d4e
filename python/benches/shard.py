"""What one shard of a SeenSet costs a task, without Spark: `python python/benches/shard.py`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from everbloom._shards import Place, Shards

HELD = int(sys.argv[1]) if len(sys.argv) > 1 else 25_000_000
#: As Spark gives them by default.
BATCH_ROWS = 10_000


def urls(start, count):
    numbers = pa.array(np.arange(start, start + count)).cast(pa.string())
    column = pc.binary_join_element_wise("https://example.com/articles/", numbers, "")
    return [column[at : at + BATCH_ROWS] for at in range(0, count, BATCH_ROWS)]


def measure(what, directory, work, batches):
    before, started = set(directory.rglob("*")), time.perf_counter()
    work(batches)
    seconds, keys = time.perf_counter() - started, sum(map(len, batches))
    uploaded = sum(file.stat().st_size for file in set(directory.rglob("*")) - before)
    print(f"{what:28}{keys:>12,} keys {seconds:7.2f} s {uploaded / 1e6:9.2f} MB uploaded")


def main(directory):
    shards = Shards.open(Place(str(directory), {}, 3600), 1, 1e-9, HELD + HELD // 10)

    def record(batches):
        shards.record(0, lambda: batches)

    def unseen(batches):
        with shards.read(0, shards.newest_versions()[0]) as recorded:
            for batch in batches:
                recorded.contains_many(batch)

    measure("record, into an empty shard", directory, record, urls(0, HELD))
    day = urls(HELD, HELD // 100)
    measure("unseen", directory, unseen, day)
    measure("record", directory, record, day)
    measure("record, repeated", directory, record, day)
    measure("record, a few", directory, record, urls(2 * HELD, 100))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
