"""What a Spark task does with a shard, without Spark."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import everbloom
from everbloom._shards import KeyForm, Place, Shards


def shards_at(url, options=None, keep=3600, **settings):
    return Shards.open(Place.at(url, options or {}, keep), **{"count": 2} | settings)


def found(shards, keys, version=None):
    with shards.read(0, version or shards.newest_versions()[0]) as recorded:
        return recorded.contains_many(keys)


def test_settings_are_stored_and_a_mismatch_is_refused(location):
    shards_at(*location, fp_rate=1e-6, capacity=1001)
    again = shards_at(*location, count=None)
    assert (again.count, again.fp_rate, again.shard_capacity) == (2, 1e-6, 501)
    with pytest.raises(everbloom.MismatchError, match="has shards=2, but 3"):
        shards_at(*location, count=3)
    with pytest.raises(everbloom.MismatchError, match="has fp_rate=1e-06, but 1e-09"):
        shards_at(*location, fp_rate=1e-9)


def test_shards_get_no_capacity_unless_one_was_given(location):
    shards_at(*location)
    assert shards_at(*location, capacity=10).shard_capacity is None


def test_the_key_form_is_stored(location):
    shards_at(*location, form=KeyForm(lowercase=True))
    assert shards_at(*location).form == (False, True, False)
    with pytest.raises(everbloom.MismatchError, match="has hex=False, but True"):
        shards_at(*location, form=KeyForm(hex=True))


def test_the_first_kind_of_number_is_stored(location):
    shards = shards_at(*location)
    assert shards.numbers() == "none"
    for kind in ["text", "integers"]:
        shards.note_numbers(kind)
    assert shards_at(*location).numbers() == "text"


@pytest.mark.parametrize("url", ["dbfs:/seen", "hdfs:/seen", "gs://b/seen", Path("s3://b/seen")])
def test_another_file_system_does_not_become_a_directory(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="is neither"):
        shards_at(url)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("settings", [{"count": 0}, {"fp_rate": 1}, {"capacity": 0}])
def test_bad_settings_create_nothing(tmp_path, settings):
    with pytest.raises(ValueError, match="must be"):
        shards_at(tmp_path / "seen", **settings)
    assert not (tmp_path / "seen").exists()


def test_the_loser_of_a_race_applies_its_keys_again(location):
    shards, attempts = shards_at(*location), []

    def overtaken():
        attempts.append(True)
        if len(attempts) == 1:
            shards.record(0, lambda: [["winner"]])
        return [["loser"]]

    shards.record(0, overtaken)
    assert len(attempts) == 2
    assert found(shards, ["winner", "loser", "other"]) == [True, True, False]


def test_many_jobs_create_and_record_at_once(location):
    def job(number):
        shards_at(*location).record(0, lambda: [range(number * 100, number * 100 + 150)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(job, range(4)))
    assert found(shards_at(*location), range(500)) == [True] * 450 + [False] * 50


def test_a_version_stays_the_same_or_is_refused(location):
    shards = shards_at(*location)
    shards.record(0, lambda: [["a"]])
    pinned = shards.newest_versions()[0]
    shards.record(0, lambda: [["b"]])
    assert found(shards, ["a", "b"], pinned) == [True, False]
    shards_at(*location, keep=0).record(0, lambda: [["c"]])
    with pytest.raises(everbloom.ConflictError, match="older than `keep`"):
        found(shards, ["a"], pinned)


def test_only_what_changed_is_uploaded(tmp_path):
    def uploaded(keys):
        before = set(tmp_path.rglob("*"))
        shards.record(0, lambda: [keys])
        return sum(file.stat().st_size for file in set(tmp_path.rglob("*")) - before)

    shards = shards_at(tmp_path, count=1, capacity=200_000)
    whole = uploaded(range(200_000))
    assert uploaded(range(100)) == 0
    assert 0 < uploaded(["one", "two"]) < whole / 20


def test_a_lost_or_misplaced_shard_never_passes_for_empty(tmp_path):
    shards = shards_at(tmp_path)
    shards.record(0, lambda: [["a"]])
    shutil.rmtree(tmp_path / "shard-00001")
    for use in [shards.newest_versions, lambda: shards.record(1, lambda: [["b"]])]:
        with pytest.raises(everbloom.DamageError, match="shard-00001 is missing"):
            use()
    shutil.rmtree(tmp_path / "settings")
    with pytest.raises(everbloom.MismatchError, match="holds shard 0 of 2"):
        found(shards_at(tmp_path, count=3), ["a"])
