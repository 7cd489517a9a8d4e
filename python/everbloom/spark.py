"""A seen-set in shards, for Spark jobs whose keys outgrow one machine.

seen = SeenSet("s3://bucket/seen", shards=64, fp_rate=1e-9)
seen.unseen(today, "url").write.parquet(output)
seen.record(spark.read.parquet(output), "url")
"""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import timedelta
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window, functions, types

from ._shards import Place, Shards, scratch

__all__ = ["SeenSet"]

_KEY, _SHARD, _RANK = "key", "shard", "rank"
# Before Spark 4.1, shards are hashed to partitions, so some get several and some none.
_PLACES_PARTITIONS = hasattr(DataFrame, "repartitionById")


class SeenSet:
    """The keys that earlier jobs recorded. It is created if the location holds none.

    location: `s3://bucket/prefix`, or a directory that the driver and every executor see.
    shards: by default 64. It is stored, and another number raises MismatchError.
    fp_rate: the most that new keys may pass for seen, by default 1e-12. It is stored likewise.
    capacity: the keys to make room for at first, in all shards together. They grow past it.
    keep: how long after a `record` a result of `unseen` from before can still be recomputed.
    memory: a limit for each open shard, as for `everbloom.open`.
    storage_options: settings in place of the `AWS_` variables, by the same names.
    """

    def __init__(
        self,
        location: str | os.PathLike[str],
        *,
        shards: int | None = None,
        fp_rate: float | None = None,
        capacity: int | None = None,
        keep: float | timedelta = timedelta(days=1),
        memory: int | str | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> None:
        url = os.fspath(location)
        if not url:
            raise ValueError("the seen-set's location is empty")
        # An executor has a working directory of its own.
        url = url.rstrip("/") if "://" in url else str(Path(url).absolute())
        seconds = keep.total_seconds() if isinstance(keep, timedelta) else keep
        place = Place(url, dict(storage_options or {}), seconds)
        self._shards = Shards.open(place, shards, fp_rate, capacity, memory)

    def unseen(self, rows: DataFrame, column: str) -> DataFrame:
        """One row for each key that is not recorded. It changes nothing.

        The answer is as of this call: if Spark recomputes it after a `record`, the rows are the
        same. Of the rows with one key, it keeps the first in the order of their columns.
        """
        # mapInArrow fails on a name with a dot, and on two columns of one name.
        names = [f"c{index}" for index in range(len(rows.columns))]
        keyed = self._by_shard(rows.select("*", _key(rows, column)).toDF(*names, _KEY))
        schema = keyed.select(names).schema
        order = Window.partitionBy(_SHARD, _KEY).orderBy(*map(_sortable, schema.fields))
        ranked = keyed.withColumn(_RANK, functions.row_number().over(order))
        distinct = ranked.where(functions.col(_RANK) == 1).drop(_RANK)
        task = functools.partial(_unseen, self._shards, self._shards.newest_versions())
        return distinct.mapInArrow(task, schema).toDF(*rows.columns)

    def record(self, rows: DataFrame, column: str) -> None:
        """Record a column's keys. Call it once the output is safe.

        It may be repeated, and may run beside other jobs. If it fails, some shards may have their
        keys already; run it again.
        """
        keys = self._by_shard(rows.select(_key(rows, column).alias(_KEY))).sortWithinPartitions(
            _SHARD
        )
        done = keys.mapInArrow(functools.partial(_record, self._shards), "nothing int")
        done.write.format("noop").mode("overwrite").save()

    def _by_shard(self, keyed: DataFrame) -> DataFrame:
        """Adds each row's shard, and brings a shard's rows into one partition."""
        count = self._shards.count
        shard = functions.pmod(functions.xxhash64(_KEY), functions.lit(count)).cast("int")
        keyed = keyed.withColumn(_SHARD, shard)
        if _PLACES_PARTITIONS:
            return keyed.repartitionById(count, _SHARD)
        return keyed.repartition(count, _SHARD)

    def __repr__(self) -> str:
        location, shards = self._shards.place.location, self._shards
        return f"SeenSet({location!r}, shards={shards.count}, fp_rate={shards.fp_rate})"


def _key(rows: DataFrame, column: str) -> Column:
    """Bytes or 64-bit integers, for both of which Spark's hash is that of the key's bytes."""
    quoted = "`" + column.replace("`", "``") + "`"
    key = functions.col(quoted if column in rows.columns else column)
    kind = rows.select(key).schema[0].dataType
    if isinstance(kind, types.IntegralType):
        key = key.cast("long")
    elif isinstance(kind, types.StringType | types.BinaryType):
        key = key.cast("binary")
    else:
        raise TypeError(
            f"keys must be strings, binary or integers, and {column!r} is {kind.simpleString()}"
        )
    # This fails before the shuffle, and so before any shard has changed.
    problem = f"the key column {column!r} holds a null; drop the nulls first"
    return functions.when(key.isNull(), functions.raise_error(problem)).otherwise(key)


def _sortable(field: types.StructField) -> Column:
    """Spark cannot sort maps and variants, but can sort their text."""
    kind = field.dataType.simpleString()
    if "map<" in kind or "variant" in kind:
        return functions.col(field.name).cast("string")
    return functions.col(field.name)


def _by_run(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, Iterator[pa.RecordBatch]]]:
    """Groups neighbouring rows of one shard. Spark has sorted them, so a shard comes once."""

    def slices() -> Iterator[tuple[int, pa.RecordBatch]]:
        for batch in batches:
            shards = batch.column(_SHARD).to_numpy()
            starts = np.flatnonzero(np.diff(shards, prepend=-1)).tolist()
            for start, end in itertools.pairwise([*starts, len(batch)]):
                yield int(shards[start]), batch.slice(start, end - start)

    for shard, run in itertools.groupby(slices(), itemgetter(0)):
        yield shard, map(itemgetter(1), run)


def _unseen(
    shards: Shards, versions: list[int], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for shard, run in _by_run(batches):
        with shards.read(shard, versions[shard]) as recorded:
            for batch in run:
                rows = batch.select(range(batch.num_columns - 2))
                if recorded is not None:
                    rows = rows.filter(~recorded.contains_many(batch.column(_KEY)))
                yield rows


def _record(shards: Shards, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for shard, run in _by_run(batches):
        # A writer that loses a race needs its keys again, and Spark gives them once.
        with scratch() as directory:
            spool, first = str(directory / "keys"), next(run)
            with pa.ipc.new_stream(spool, first.schema) as writer:
                for batch in itertools.chain([first], run):
                    writer.write_batch(batch)
            shards.record(shard, functools.partial(_spooled, spool))
    return iter(())


def _spooled(path: str) -> Iterator[pa.Array]:
    with pa.OSFile(path) as file:
        for batch in pa.ipc.open_stream(file):
            yield batch.column(_KEY)
