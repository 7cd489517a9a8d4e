"""Batches that can be run again, and a seen-set's jobs without Spark."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import everbloom
from everbloom import _jobs
from everbloom._shards import Place, Shards


def test_a_job_gets_the_same_mask_from_any_kind_of_batch(path):
    urls = [f"u{n % 1500}" for n in range(2000)]
    expected = [500 <= n < 1500 for n in range(2000)]
    for batch in [urls, pa.array(urls), iter(urls), np.array(urls)]:
        with everbloom.open(path) as store:
            keys = store.filter("keys")
            keys.add_many(urls[:500], job="mon")
            assert list(keys.add_many(batch, job="tue")) == expected
            jobs = [(job["name"], job["new"], job["finished"]) for job in keys.jobs()]
            assert jobs == [("mon", 500, True), ("tue", 1000, True)]


def test_other_keys_are_refused_and_more_keys_go_on(keys):
    assert keys.commit(["a", "b"], {"at": "2"}, job="j") == [True, True]
    for other in [["a"], ["b", "a"], ["a", "c", "d"], []]:
        with pytest.raises(everbloom.ConflictError, match="other keys"):
            keys.add_many(other, job="j")
    assert len(keys) == 2
    assert keys.add_many(["a", "b", "a", "c"], job="j") == [True, True, False, True]
    with pytest.raises(ValueError, match="a job's name"):
        keys.add_many(["a"], job="")


def test_a_job_of_several_commits_is_repeated_whole(store):
    keys = store.filter("keys", capacity=2000, fp_rate=1e-9)
    numbers = np.arange((1 << 20) + 1500) % 1000
    numbers[-1] = -1
    for _ in range(2):
        new = keys.add_many(numbers, job="j")
        assert np.flatnonzero(new).tolist() == [*range(1000), len(numbers) - 1]


def test_a_job_of_documents(store):
    corpus, texts = store.filter("corpus", similar=0.8), ["a b c d e f", "g h i j k l"]
    for _ in range(2):
        assert corpus.add_many(texts + texts[:1], job="j") == [True, True, False]


def test_one_filter_is_rolled_back(store, keys):
    other = store.filter("other")
    store.create_snapshot("s")
    for each in [keys, other]:
        each.add_many(["a"], job="j")
    store.rollback("s", filter="keys")
    assert ("a" in keys, keys.jobs(), "a" in other) == (False, [], True)


def shards_at(url, options, count=2):
    """They keep no version but those that jobs hold."""
    return Shards.open(Place.at(url, options, 0), count)


def test_a_seen_sets_job_holds_its_versions_through_later_jobs(location):
    shards = shards_at(*location)
    shards.record(0, lambda: [["a"]])
    first = _jobs.begin(shards, "mon", 3600, "keys")
    for key in "bcd":
        _jobs.holding(shards).record(0, lambda key=key: [[key]])
    assert _jobs.begin(shards, "mon", 3600, "keys") == first != shards.newest_versions()
    with shards.read(0, first[0]) as recorded:
        assert recorded.contains_many(["a", "b"]) == [True, False]
    with pytest.raises(everbloom.ConflictError, match="'mon' ran before with other keys"):
        _jobs.begin(shards, "mon", 3600, "others")


def test_a_seen_sets_old_job_lets_go_and_is_still_known(tmp_path):
    shards = shards_at(tmp_path / "seen", {})
    assert _jobs.begin(shards, "old", 0.01, None) == [1, 1]
    time.sleep(0.02)
    _jobs.holding(shards).record(0, lambda: [["a"]])
    assert shards.place.versions("shard-00000") == [2]
    assert _jobs.begin(shards, "new", 3600, None) == [2, 1]
    assert _jobs.begin(shards, "old", 3600, None) is None


def test_jobs_that_begin_at_once_are_all_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(_jobs, "CURSOR_VERSIONS", 2)
    shards = Shards.open(Place.at(tmp_path / "seen", {}, 3600), 5)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: _jobs.begin(shards, name, 3600, name), "abc"))
    shards.record(4, lambda: [["a"]])
    assert [_jobs.begin(shards, name, 3600, name) for name in "abc"] == [[1] * 5] * 3
