"""Jobs on real Spark, with executors in processes of their own. Extra: `.ci/python --all`."""

import os
import signal
import sys
from pathlib import Path

import pytest

import everbloom

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.executor.memory": "600m",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    # One worker with one core, which starts another executor when one dies.
    builder = SparkSession.builder.master("local-cluster[1,1,600]").config(map=settings)
    session = builder.getOrCreate()
    yield session
    session.stop()


def day(spark, start, end, partitions):
    return spark.range(start, end, numPartitions=partitions).selectExpr("concat('u', id) AS url")


def numbers(rows):
    return sorted(int(row.url[1:]) for row in rows.collect())


def killing_its_executor(seen, marker):
    """The first task to commit a shard then kills the JVM that started it."""
    shards = seen._shards

    class Killing(type(shards)):
        def record(self, shard, batches):
            super().record(shard, batches)
            if not Path(marker).exists():
                # The task's parent is Python's daemon, and that one's is the executor.
                status = Path(f"/proc/{os.getppid()}/stat").read_text()
                executor = int(status.rpartition(")")[2].split()[1])
                assert b"ExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
                Path(marker).touch()
                os.kill(executor, signal.SIGKILL)
                os._exit(1)

    seen._shards = Killing(**vars(shards))


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the executor in /proc")
def test_a_job_gives_the_same_keys_after_a_killed_executor_and_later_jobs(spark, tmp_path):
    from everbloom.spark import SeenSet

    seen = SeenSet(tmp_path / "seen", shards=3, keep=0)
    seen.record(day(spark, 0, 1000, 1), "url")
    killing_its_executor(seen, str(tmp_path / "killed"))
    fresh = seen.unseen(day(spark, 500, 3000, 2), "url", job="tue")
    seen.record(fresh, "url", job="tue")
    assert (tmp_path / "killed").exists()
    assert numbers(fresh) == list(range(1000, 3000))

    # This one records before it has asked.
    seen = SeenSet(tmp_path / "seen", keep=0)
    seen.record(day(spark, 0, 3100, 1), "url", job="wed")
    assert numbers(seen.unseen(day(spark, 0, 3100, 1), "url", job="wed")) == [*range(3000, 3100)]

    shuffled = day(spark, 2000, 3000, 1).union(day(spark, 500, 2100, 2))
    assert numbers(seen.unseen(shuffled, "url", job="tue")) == list(range(1000, 3000))
    with pytest.raises(everbloom.ConflictError, match="other keys"):
        seen.unseen(day(spark, 501, 3001, 1), "url", job="tue")

    brief = SeenSet(tmp_path / "seen", keep_jobs=0)
    brief.unseen(shuffled, "url", job="thu")
    with pytest.raises(everbloom.ConflictError, match="no longer kept"):
        brief.unseen(shuffled, "url", job="thu")
