"""Filters, their options, and the store around them."""

import errno
import pickle
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import everbloom

IMPORTS = Path(__file__).parents[2] / "data" / "imports"


def test_keys_outlive_the_store(path):
    with everbloom.open(path) as store:
        urls = store.filter("urls", capacity=1e6, fp_rate=0.001)
        assert urls.add("a") is True
        assert urls.add("a") is False
        assert urls.add_many(["b", "a", "b"]) == [True, False, False]
    with everbloom.open(str(path), create=False) as store:
        urls = store.open_filter("urls")
        assert ("a" in urls, "c" in urls, len(urls), urls.name) == (True, False, 2, "urls")
        assert urls.contains_many(iter("abc")) == [True, True, False]
        assert (store.filter_names(), store.path) == (["urls"], path)


@pytest.mark.parametrize("options", [{}, {"growth": 2}])
def test_single_adds_go_on_through_growth(store, options):
    keys = store.filter("keys", capacity=10, **options)
    before = keys.stats()["bytes"]
    assert all(keys.add(key) for key in range(5000))
    assert not any(keys.add(key) for key in range(5000))
    assert keys.stats()["bytes"] > 5 * before


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"capacity": 77, "fp_rate": 0.25}, {"initial_capacity": 77, "fp_rate": 0.25}),
        ({"fixed": True, "keep_digests": True}, {"fixed": True, "keep_digests": True}),
        ({"window": timedelta(hours=1)}, {"window_seconds": 3600}),
        ({"window": 1.5, "event_time": True}, {"window_seconds": 1.5, "event_time": True}),
        ({"growth": 4, "seed": 2**64 - 1}, {"growth": 4, "seed": str(2**64 - 1)}),
        ({"layout": "classic", "window": None}, {"layout": "classic", "window_seconds": None}),
        ({"bits": 4096, "hashes": 3}, {"layout": "classic", "fixed": True}),
    ],
)
def test_options_are_stored(store, options, stored):
    assert stored.items() <= store.filter("f", **options).stats().items()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"error_rate": 0.1}, TypeError, "no option .error_rate."),
        ({"fp_rate": 2}, ValueError, "below 1"),
        ({"capacity": -1}, ValueError, "capacity"),
        ({"capacity": 1.5}, ValueError, "whole number"),
        ({"capacity": "many"}, TypeError, "capacity"),
        ({"window": -1}, ValueError, "not negative"),
        ({"window": float("nan")}, ValueError, "finite"),
        ({"window": "1h"}, TypeError, "timedelta"),
        ({"layout": "round"}, ValueError, "blocked"),
    ],
)
def test_bad_options_create_nothing(store, options, error, words):
    with pytest.raises(error, match=words):
        store.filter("f", **options)
    assert store.filter_names() == []


def test_failures_have_classes_of_their_own(store, keys, path):
    with pytest.raises(everbloom.MismatchError, match="rate"):
        store.filter("keys", fp_rate=0.5)
    with pytest.raises(KeyError, match=r'^there is no filter named "other"$'):
        store.open_filter("other")
    with pytest.raises(everbloom.LockedError, match=r"another writer.*everbloom serve"):
        everbloom.open(path, lock_wait=0.15)
    with pytest.raises(everbloom.UnsupportedError, match="digests"):
        keys.remove("a")
    for options in [{"read_only": True}, {"create": False}]:
        with pytest.raises(FileNotFoundError, match="no store"):
            everbloom.open(path.parent / "missing", **options)
    with pytest.raises(OSError, match="cannot") as refused:
        everbloom.open(path.parent / ("long" * 100))
    assert refused.value.errno == errno.ENAMETOOLONG
    with pytest.raises(ValueError, match="at least"):
        everbloom.open(path.parent / "small", memory="1KiB")

    small = store.filter("small", capacity=10, fixed=True)
    with pytest.raises(everbloom.FullError) as full:
        small.add_many(range(100_000))
    assert len(small) == 0
    assert type(pickle.loads(pickle.dumps(full.value))) is everbloom.FullError


@pytest.mark.parametrize(
    "use", [len, lambda f: "a" in f, lambda f: f.add("a"), lambda f: f.contains_many([])]
)
def test_a_filter_that_has_gone_never_passes_for_empty(store, keys, use):
    dropped = store.filter("dropped")
    store.drop_filter("dropped")
    with pytest.raises(everbloom.NameNotFoundError):
        use(dropped)
    store.close()
    with pytest.raises(everbloom.ClosedError):
        use(keys)


@pytest.mark.parametrize("url", ["s3://bucket/seen", Path("s3://seen"), "dbfs:/seen"])
def test_a_url_does_not_become_a_directory(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="is a URL"):
        everbloom.open(url)
    assert list(tmp_path.iterdir()) == []


def test_a_reader_works_beside_the_writer(store, keys, path):
    keys.add("a")
    store.flush()
    with everbloom.open(path, read_only=True, memory="16MiB") as reader:
        seen = reader.filter("keys")
        keys.add("b")
        store.flush()
        assert seen.contains_many(["a", "b"]) == [True, False]
        reader.refresh()
        assert "b" in seen
        with pytest.raises(everbloom.ReadOnlyError):
            seen.add("c")
        assert not reader.health()["writable"]


def test_removal_and_compaction(store):
    keys = store.filter("keys", capacity=10, fp_rate=1e-12, keep_digests=True)
    keys.add_many(range(5000))
    assert (keys.remove(1), keys.remove(1)) == (True, False)
    assert keys.remove_many([2, -1]) == [True, False]
    store.compact()
    assert keys.contains_many(range(4)) == [True, False, False, True]
    assert len(keys.stats()["layers"]) == 1


def test_settle_leaves_no_long_chain(store):
    keys = store.filter("keys", capacity=10, keep_digests=True)
    keys.add_many(range(50_000))
    store.settle()
    assert len(keys.stats()["layers"]) == 1


def test_a_window_forgets(store):
    keys = store.filter("keys", window=timedelta(hours=1), event_time=True)
    noon = datetime(2030, 1, 1, 12, tzinfo=UTC)
    keys.advance_time(noon)
    keys.add("a")
    keys.advance_time(noon.timestamp() + 3500)
    assert "a" in keys
    keys.advance_time(noon + timedelta(hours=2))
    assert "a" not in keys


def test_a_commit_is_whole_or_not_at_all(keys):
    assert keys.commit(["a", "a"], {"offset": "é", "raw": b"\xff"}) == [True, False]
    assert [keys.cursor(name) for name in ["offset", "raw", "no"]] == ["é".encode(), b"\xff", None]
    with pytest.raises(TypeError, match="str or bytes, not int"):
        keys.commit(["b"], {"offset": 2})
    with pytest.raises(ValueError, match="at most"):
        keys.commit(["b"], {"offset": "x" * 5000})
    with pytest.raises(TypeError, match="None"):
        keys.commit(["b", None], {"offset": "2"})
    assert ("b" in keys, keys.cursor("offset")) == (False, "é".encode())


def test_a_commit_over_several_filters(store, keys):
    users, none = store.filter("users", capacity=10, fixed=True), store.filter("none")
    new = store.commit({keys: ["a", "a"], none: [], users: np.array([1, 2, 1])}, {"offset": "3"})
    assert (new[keys], new[none], new[users].tolist()) == ([True, False], [], [True, True, False])
    with pytest.raises(everbloom.FullError):
        store.commit({keys: ["b"], users: range(100_000)}, {"offset": "4"})
    with pytest.raises(TypeError, match="Filter"):
        store.commit({"keys": ["b"]})
    assert ("b" in keys, store.cursor("offset")) == (False, b"3")


def test_a_window_without_renewal_and_with_removal(store):
    keys = store.filter("keys", window=100, event_time=True, renew=False)
    new = []
    for second in [0, 90, 130]:
        keys.advance_time(1e9 + second)
        new.append(keys.add("a"))
    assert new == [True, False, True]
    assert (keys.remove("a"), keys.add("a")) == (True, True)


def test_rename_clear_and_expiry(store, keys):
    keys.add("a")
    store.rename_filter("keys", "old")
    old, later = store.open_filter("old"), datetime(2200, 1, 1, tzinfo=UTC)
    assert "a" in old
    old.set_expiry(later)
    old.clear()
    assert ("a" in old, old.expiry()) == (False, later)
    old.set_expiry(None)
    assert old.expiry() is None
    old.set_expiry(timedelta(hours=1))
    assert timedelta(minutes=50) < old.expiry() - datetime.now(UTC) <= timedelta(hours=1)


@pytest.mark.parametrize("time", [3600, datetime(2020, 1, 1), timedelta(0), timedelta(days=-1)])
def test_an_expiry_in_the_past_is_refused(keys, time):
    keys.add("a")
    with pytest.raises(ValueError, match=r"has passed|not negative"):
        keys.set_expiry(time)
    assert ("a" in keys, keys.expiry()) == (True, None)


def test_a_far_smaller_replacement_must_be_asked_for(store, keys, tmp_path):
    small, file = store.filter("small"), tmp_path / "small.ebf"
    small.add("a")
    small.export(file)
    keys.add_many(range(11))
    with pytest.raises(ValueError, match=r"count of 1, .*shrink"):
        store.import_filter("keys", file, replace=True)
    assert len(keys) == 11
    store.import_filter("keys", file, replace=True, shrink=True)
    assert (len(keys), "a" in keys) == (1, True)


@pytest.mark.parametrize(
    "use", [lambda f, key: key in f, lambda f, key: f.contains_many([key]) == [True]]
)
def test_a_handle_follows_its_name_to_another_stores_export(tmp_path, use):
    def ship(key):
        with everbloom.open(tmp_path / key) as store:
            store.filter("keys", lowercase=key == "second").add(key)
            store.filter("keys").export(tmp_path / "keys.ebf")

    ship("first")
    with everbloom.open(tmp_path / "keys.ebf", read_only=True) as reader:
        keys = reader.open_filter("keys")
        for key in ["second", "third"]:
            ship(key)
            reader.refresh()
            assert use(keys, key.upper()) == (key == "second")
            assert (use(keys, key), use(keys, "first"), len(keys)) == (True, False, 1)


def test_snapshots(store, keys):
    keys.commit(["a"], {"offset": "1"})
    store.create_snapshot("monday")
    keys.commit(["b"], {"offset": "2"})
    with pytest.raises(everbloom.ExistsError):
        store.create_snapshot("monday")
    with store.at_snapshot("monday") as monday:
        assert monday.open_filter("keys").contains_many(["a", "b"]) == [True, False]
    store.rollback("monday")
    assert ("b" in keys, keys.cursor("offset")) == (False, b"1")
    assert [snapshot["name"] for snapshot in store.snapshots()] == ["monday"]
    store.delete_snapshot("monday")
    assert store.stats()["snapshots"] == []


def test_damage_raises_and_shows_in_health(store, keys, path):
    keys.add_many(range(20_000))
    assert store.health() == {"health": "ok", "writable": True, "error": None, "repairs": []}
    store.close()
    with everbloom.open(path, read_only=True) as reader:
        for file in path.glob("*.pages"):
            file.write_bytes(bytes(file.stat().st_size))
        with pytest.raises(everbloom.DamageError):
            reader.open_filter("keys").contains_many(range(20_000))
        assert reader.health()["health"] == "damaged"


def test_an_export_opens_as_it_lies_and_is_imported(store, tmp_path):
    keys, file = store.filter("keys", fp_rate=1e-12, keep_digests=True), tmp_path / "keys.ebf"
    keys.commit(["a", 2], {"offset": "7"})
    assert keys.export(file) == file.stat().st_size
    keys.add("later")
    with everbloom.open(file, read_only=True) as shipped:
        assert shipped.open_filter("keys").contains_many(["a", 2, "later"]) == [True, True, False]
    with pytest.raises(everbloom.ExistsError):
        store.import_filter("keys", file)
    store.import_filter("keys", file, replace=True)
    assert ("a" in keys, "later" in keys, keys.cursor("offset")) == (True, False, b"7")


def test_an_export_has_digests_only_if_asked(store, tmp_path):
    keys, file = store.filter("keys", keep_digests=True), tmp_path / "keys.ebf"
    keys.add("a")
    for digests in [False, True]:
        keys.export(file, digests=digests)
        assert store.import_filter(f"{digests}", file).stats()["keep_digests"] == digests


@pytest.mark.parametrize(
    ("source", "file"), [("guava", "guava/string.bin"), ("redisbloom", "redisbloom/scaled.dump")]
)
def test_a_foreign_filter_answers_as_it_did(store, source, file):
    keys = store.import_filter("keys", IMPORTS / file, source=source, expect=["key-1"])
    probes = np.array([f"probe-{number}" for number in range(100_000)])
    listed = (IMPORTS / file).with_suffix(".fp").read_text().split()
    assert probes[keys.contains_many(probes)].tolist() == listed


def test_a_refused_import_makes_no_filter(store, keys, tmp_path):
    guava, file = IMPORTS / "guava/string.bin", tmp_path / "keys.ebf"
    keys.add("a")
    length = keys.export(file)
    file.write_bytes(file.read_bytes()[: length - 1])
    for source, options, error, words in [
        (file, {}, everbloom.DamageError, "export it again"),
        (tmp_path / "missing", {}, FileNotFoundError, "missing"),
        (guava, {}, ValueError, "give guava as its source"),
        (guava, {"source": "other"}, ValueError, "redisbloom"),
        (guava, {"source": "guava", "expect": ["never"]}, ValueError, "absent"),
        (guava, {"source": "guava", "expect": "key-1"}, TypeError, "one str"),
    ]:
        with pytest.raises(error, match=words):
            store.import_filter("copy", source, **options)
    assert store.filter_names() == ["keys"]
