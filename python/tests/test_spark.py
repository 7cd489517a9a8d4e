"""Real Spark on `local[2]`. These are extra: `.ci/python --all`."""

import os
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
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "700",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    # Two cores, and a task may fail once.
    session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def seen_set(url, options=None, **settings):
    from everbloom.spark import SeenSet

    return SeenSet(url, storage_options=options, **{"shards": 3} | settings)


def day(spark, start, end):
    """Each page twice, with the copies in different partitions."""
    pages = spark.range(start, end, numPartitions=2)
    pages = pages.selectExpr("concat('https://example.com/', id) AS url", "id")
    return pages.selectExpr("*", "2 AS copy").union(pages.selectExpr("*", "1 AS copy"))


def pages(rows):
    return sorted((row.id, row.copy) for row in rows.collect())


def failing_once(seen, markers):
    """Makes one task die with its shard half filled, and another after its commit."""
    shards = seen._shards

    def die(name):
        if not Path(markers, name).exists():
            Path(markers, name).touch()
            os._exit(1)

    class Failing(type(shards)):
        def record(self, shard, batches):
            def half():
                for batch in batches():
                    yield batch
                    if shard == 0:
                        die("before")

            super().record(shard, half)
            if shard == 1:
                die("after")

    seen._shards = Failing(**vars(shards))


def test_two_overlapping_days_with_tasks_that_fail_once(spark, location, tmp_path):
    seen, output = seen_set(*location, fp_rate=1e-9), str(tmp_path / "monday")
    failing_once(seen, str(tmp_path))
    seen.unseen(day(spark, 0, 6000), "url").write.parquet(output)
    written = spark.read.parquet(output)
    assert pages(written) == [(page, 1) for page in range(6000)]
    seen.record(written, "url")
    assert (tmp_path / "before").exists()
    assert (tmp_path / "after").exists()

    seen, tuesday = seen_set(*location, shards=None), day(spark, 4000, 10_000)
    versions = seen._shards.newest_versions()
    fresh = seen.unseen(tuesday, "url")
    assert fresh.schema == tuesday.schema
    assert pages(fresh) == [(page, 1) for page in range(6000, 10_000)]
    assert seen._shards.newest_versions() == versions == [2, 2, 2]
    seen.record(fresh, "url")
    # A new query, so that Spark has nothing to reuse.
    assert pages(fresh.where("id >= 0")) == [(page, 1) for page in range(6000, 10_000)]
    assert pages(seen.unseen(day(spark, 0, 10_001), "url")) == [(10_000, 1)]


def test_two_jobs_at_once_with_several_shards_in_a_partition(spark, location, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    from everbloom import spark as module

    monkeypatch.setattr(module, "_PLACES_PARTITIONS", False)
    seen = seen_set(*location, shards=5)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda at: seen.record(day(spark, at, at + 3000), "url"), [0, 2000]))
    assert pages(seen.unseen(day(spark, 0, 5002), "url")) == [(5000, 1), (5001, 1)]


def test_a_key_is_in_the_shard_that_the_manual_says(spark, tmp_path):
    from xxhash import xxh64_intdigest

    seen = seen_set(tmp_path / "seen")
    numbers, texts = list(range(-20, 20)), ["", "é日本", *("x" * length for length in range(1, 40))]
    seen.record(spark.createDataFrame([[n] for n in numbers], "key smallint"), "key")
    seen.record(spark.createDataFrame([[[t]] for t in texts], "a struct<b: string>"), "a.b")
    keys = [n.to_bytes(8, "little", signed=True) for n in numbers] + [t.encode() for t in texts]
    hashes = [xxh64_intdigest(key, seed=42) for key in keys]
    homes = [(hash - 2**64 if hash >= 2**63 else hash) % 3 for hash in hashes]
    for shard in range(3):
        seen._shards.place.download(f"shard-{shard:05}", tmp_path / "copy")
        with everbloom.open(tmp_path / "copy") as store:
            found = store.open_filter("keys").contains_many(keys)
        assert found == [home == shard for home in homes]


def test_rows_come_back_whole(spark, tmp_path):
    rows = spark.sql("""
        SELECT 'k' AS `the.key`, map('a', id) AS tags, array(id) AS list, NULL + id AS nothing,
               timestamp'2030-01-01 00:00:00.000001' AS time, 1.5 AS price
        FROM range(3)""")
    seen = seen_set(tmp_path / "seen")
    assert seen.unseen(rows, "the.key").collect() == rows.collect()[:1]
    assert seen.unseen(rows.limit(0), "the.key").count() == 0


def test_a_null_or_a_float_records_nothing(spark, tmp_path):
    seen = seen_set(tmp_path / "seen")
    rows = spark.range(100).selectExpr("nullif(id, 99) AS id", "id / 2 AS half")
    with pytest.raises(Exception, match="'id' holds a null"):
        seen.record(rows, "id")
    with pytest.raises(TypeError, match="'half' is double"):
        seen.record(rows, "half")
    assert seen._shards.newest_versions() == [1, 1, 1]


def test_several_columns_are_the_key_of_a_tuple(spark, tmp_path):
    seen, values = seen_set(tmp_path / "seen", shards=1), [("é" * 200, -7, b"\xff"), ("", 7, b"")]
    rows = spark.createDataFrame(values, "name string, id int, raw binary")
    seen.record(rows.where("id < 0"), ["name", "id", "raw"])
    assert [row.id for row in seen.unseen(rows, ("name", "id", "raw")).collect()] == [7]
    with seen._shards.read(0, seen._shards.newest_versions()[0]) as recorded:
        assert recorded.contains_many(values) == [True, False]
    with pytest.raises(TypeError, match="a list of names"):
        seen.record(rows, rows.id)


@pytest.mark.parametrize("kinds", [["long", "string"], ["string", "long"]])
def test_numbers_that_turn_into_text_or_back_are_refused(spark, tmp_path, kinds):
    seen = seen_set(tmp_path / "seen")
    first, later = (spark.range(1).selectExpr(f"cast(id AS {kind}) AS id") for kind in kinds)
    seen.record(first, "id")
    versions = seen._shards.newest_versions()
    for use in [seen.record, lambda *key: seen.unseen(*key).collect()]:
        with pytest.raises(Exception, match="would all look new"):
            use(later, "id")
    assert seen._shards.newest_versions() == versions


@pytest.mark.parametrize(
    ("form", "recorded", "asked", "new"),
    [
        ({"trim": True, "lowercase": True}, "ÉTÉ\u2003", [" été", "Neu", "NEU"], ["NEU"]),
        ({"hex": True}, "31326162", ["31326162", "12ab", "12AB"], ["12AB"]),
    ],
)
def test_the_key_form_comes_before_the_shard(spark, tmp_path, form, recorded, asked, new):
    seen = seen_set(tmp_path / "seen", **form)
    first, later = (
        spark.createDataFrame([[k, 10] for k in ks], "a string, b int")
        for ks in [[recorded], asked]
    )
    for key in ["a", ["a", "b"]]:
        seen.record(first, key)
        assert [row.a for row in seen.unseen(later, key).collect()] == new
    found = []
    for shard, version in enumerate(seen._shards.newest_versions()):
        with seen._shards.read(shard, version) as keys:
            found += [key for key in [recorded, (recorded, 10)] if keys and key in keys]
    assert len(found) == 2
