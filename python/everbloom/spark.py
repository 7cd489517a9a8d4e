"""A seen-set in shards, for Spark jobs whose keys outgrow one machine.

seen = SeenSet("s3://bucket/seen", shards=64, fp_rate=1e-9)
seen.unseen(today, "url", job=day).write.mode("overwrite").parquet(output)
seen.record(spark.read.parquet(output), "url", job=day)
"""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame, Window, functions, types
from pyspark.sql.pandas.functions import pandas_udf

from . import _jobs, _native
from ._errors import ConflictError, MismatchError
from ._shards import KeyForm, Place, Shards, scratch

__all__ = ["SeenSet"]

_KEY, _SHARD, _RANK = "key", "shard", "rank"
# The text of a whole number, as a filter tells it.
_NUMBER = r"\A-?([0-9]{1,22}|[0-9]{1,20}\.0)\z"
# Before Spark 4.1, shards are hashed to partitions, so some get several and some none.
_PLACES_PARTITIONS = hasattr(DataFrame, "repartitionById")


class SeenSet:
    """The keys that earlier jobs recorded. It is created if the location holds none.

    location: `s3://bucket/prefix`, or a directory that the driver and every executor see.
    shards: by default 64. It is stored, and another number raises MismatchError.
    fp_rate: the most that new keys may pass for seen, by default 1e-12. It is stored likewise.
    capacity: the keys to make room for at first, in all shards together, if that is known.
    trim, lowercase, hex: what is done to each key that is text, as for `Store.filter`. They are
        stored too.
    keep: how long after a `record` a result of `unseen` from before can still be recomputed.
    keep_jobs: how long after its first run a job can be repeated.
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
        trim: bool | None = None,
        lowercase: bool | None = None,
        hex: bool | None = None,
        keep: float | timedelta = timedelta(days=1),
        keep_jobs: float | timedelta = timedelta(days=7),
        memory: int | str | None = None,
        storage_options: Mapping[str, str] | None = None,
    ) -> None:
        self._keep_jobs = _seconds(keep_jobs)
        if not self._keep_jobs >= 0:
            raise ValueError(f"keep_jobs must be 0 or more, but is {keep_jobs!r}")
        place = Place.at(location, dict(storage_options or {}), _seconds(keep))
        form = KeyForm(trim, lowercase, hex)
        self._shards = Shards.open(place, shards, fp_rate, capacity, memory, form)

    def unseen(
        self, rows: DataFrame, column: str | Sequence[str], *, job: str | None = None
    ) -> DataFrame:
        """One row for each key that is not recorded. It records none.

        The key is a column, or a list of them.
        The answer is as of this call: if Spark recomputes it after a `record`, the rows are the
        same. Of the rows with one key, it keeps the first in the order of their columns.

        With a `job`, the answer is as of the first call with that name, so a program that runs
        again gets the same keys. Another set of keys under that name raises ConflictError.
        """
        # mapInArrow fails on a name with a dot, and on two columns of one name.
        names = [f"c{index}" for index in range(len(rows.columns))]
        key = _key(rows, column, self._shards.form, self._shards.numbers())
        keyed = self._by_shard(rows.select("*", key).toDF(*names, _KEY))
        schema = keyed.select(names).schema
        order = Window.partitionBy(_SHARD, _KEY).orderBy(*map(_sortable, schema.fields))
        ranked = keyed.withColumn(_RANK, functions.row_number().over(order))
        distinct = ranked.where(functions.col(_RANK) == 1).drop(_RANK)
        task = functools.partial(
            _unseen, self._shards, self._versions(rows.select(key.alias(_KEY)), job)
        )
        return distinct.mapInArrow(task, schema).toDF(*rows.columns)

    def record(
        self, rows: DataFrame, column: str | Sequence[str], *, job: str | None = None
    ) -> None:
        """Record a column's keys. Call it once the output is safe.

        It may be repeated, and may run beside other jobs. If it fails, some shards may have their
        keys already; run it again. A `job` that is new first holds on to the state before it.
        """
        numbers = self._shards.numbers()
        keys = self._by_shard(
            rows.select(_key(rows, column, self._shards.form, numbers).alias(_KEY))
        )
        if job is not None:
            _jobs.begin(self._shards, job, self._keep_jobs, None)
        task = functools.partial(_record, _jobs.holding(self._shards), numbers == "none")
        done = keys.sortWithinPartitions(_SHARD).mapInArrow(task, "nothing int")
        done.write.format("noop").mode("overwrite").save()

    def _versions(self, keys: DataFrame, job: str | None) -> list[int]:
        if job is None:
            return self._shards.newest_versions()
        hashes = keys.select(functions.xxhash64(_KEY).alias(_KEY)).distinct()
        [(count, checksum)] = hashes.agg(functions.count(_KEY), functions.bit_xor(_KEY)).collect()
        versions = _jobs.begin(self._shards, job, self._keep_jobs, f"{count} {checksum}")
        if versions is None:
            raise ConflictError(
                f"job {job!r} ran before, but its answers are no longer kept, since it is older "
                "than `keep_jobs`; under another name, its keys will count as seen"
            )
        return versions

    def _by_shard(self, keyed: DataFrame) -> DataFrame:
        """Adds each row's shard, and brings a shard's rows into one partition."""
        count = self._shards.count
        shard = functions.pmod(functions.xxhash64(_KEY), functions.lit(count)).cast("int")
        keyed = keyed.withColumn(_SHARD, shard)
        if self._shards.form.hex and keyed.schema[_KEY].dataType == types.BinaryType():
            # The shard's filter has the form too, and would decode a key that looks like digits.
            keyed = keyed.withColumn(_KEY, functions.hex(_KEY))
        if _PLACES_PARTITIONS:
            return keyed.repartitionById(count, _SHARD)
        return keyed.repartition(count, _SHARD)

    def __repr__(self) -> str:
        location, shards = self._shards.place.location, self._shards
        return f"SeenSet({location!r}, shards={shards.count}, fp_rate={shards.fp_rate})"


def _seconds(span: float | timedelta) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else span


def _key(rows: DataFrame, column: str | Sequence[str], form: KeyForm, numbers: str) -> Column:
    """Bytes or 64-bit integers, for both of which Spark's hash is that of the key's bytes."""
    names = [column] if isinstance(column, str) else column
    if not isinstance(names, Sequence) or not names or not all(isinstance(n, str) for n in names):
        raise TypeError(f"the key must be a column's name or a list of names, not {column!r}")
    fields = [_field(rows, name) for name in names]
    if len(fields) > 1:
        # This is the command line's key for the same fields, and in a file a number is text.
        texts = [_bytes(key.cast("string") if is_int else key, form) for key, is_int in fields]
        return functions.concat(*(part for text in texts for part in [_length(text), text]))
    [(key, is_integer)] = fields
    problem = f"the seen-set holds whole numbers as {numbers}, so those of {names[0]!r} would all "
    if is_integer and numbers == "text":
        raise MismatchError(problem + "look new; read the column as strings")
    key = key.cast("long") if is_integer else _bytes(key, form)
    if not is_integer and numbers == "integers":
        is_number = key.cast("string").rlike(_NUMBER)
        return _refusing(key, is_number, problem + "look new; cast the column to long")
    return key


def _field(rows: DataFrame, name: str) -> tuple[Column, bool]:
    """A column that has no null, and whether it holds integers."""
    quoted = "`" + name.replace("`", "``") + "`"
    field = functions.col(quoted if name in rows.columns else name)
    kind = rows.select(field).schema[0].dataType
    if not isinstance(kind, types.IntegralType | types.StringType | types.BinaryType):
        raise TypeError(
            f"keys must be strings, binary or integers, and {name!r} is {kind.simpleString()}"
        )
    problem = f"the key column {name!r} holds a null; drop the nulls first"
    return _refusing(field, field.isNull(), problem), isinstance(kind, types.IntegralType)


def _bytes(field: Column, form: KeyForm) -> Column:
    """Spark's own `trim` and `lower` have other rules than a filter's, so the library does it."""
    if not any(form):
        return field.cast("binary")

    def formed(keys: pd.Series) -> pd.Series:
        return pd.Series(_native.formed(keys.tolist(), **form._asdict()), dtype=object)

    # pyspark's stubs lack this form of the call, which is the one that it documents.
    make_udf: Any = pandas_udf
    key: Column = make_udf(formed, "binary")(field)
    return key


def _refusing(key: Column, is_bad: Column, problem: str) -> Column:
    """This fails before the shuffle, and so before any shard has changed."""
    return functions.when(is_bad, functions.raise_error(problem)).otherwise(key)


def _length(field: Column) -> Column:
    """As 4 little-endian bytes."""
    digits = functions.lpad(functions.hex(functions.length(field)), 8, "0")
    return functions.unhex(functions.regexp_replace(digits, "(..)(..)(..)(..)", "$4$3$2$1"))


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


def _record(
    shards: Shards, seeks_numbers: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for shard, run in _by_run(batches):
        # A writer that loses a race needs its keys again, and Spark gives them once.
        with scratch() as directory:
            spool, first = str(directory / "keys"), next(run)
            with pa.ipc.new_stream(spool, first.schema) as writer:
                for batch in itertools.chain([first], run):
                    writer.write_batch(batch)
                    if seeks_numbers and (kind := _numbers(batch.column(_KEY))):
                        shards.note_numbers(kind)
                        seeks_numbers = False
            shards.record(shard, functools.partial(_spooled, spool))
    return iter(())


def _numbers(keys: pa.Array) -> str | None:
    if pa.types.is_integer(keys.type):
        return "integers"
    return "text" if pc.any(pc.match_substring_regex(keys, _NUMBER)).as_py() else None


def _spooled(path: str) -> Iterator[pa.Array]:
    with pa.OSFile(path) as file:
        for batch in pa.ipc.open_stream(file):
            yield batch.column(_KEY)
