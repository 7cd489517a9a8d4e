"""Filters whose keys are documents."""

import pyarrow as pa
import pytest

import everbloom


def text(topic, start, stop):
    return " ".join(f"{topic}{number}" for number in range(start, stop))


@pytest.mark.parametrize("batch", [list, pa.array])
def test_a_batch_drops_its_near_duplicates(store, batch):
    pages = store.filter("pages", similar=0.8)
    texts = [text("a", 0, 200), text("A", 1, 200), text("b", 0, 200), "2026", ""]
    assert list(pages.add_many(batch(texts))) == [True, False, True, True, True]
    assert list(pages.contains_many(batch([text("b", 0, 201), "c"]))) == [True, False]
    assert text("a", 0, 199) in pages
    assert not pages.add(text("b", 1, 200))
    assert pages.commit(["one page", "One page."], {"at": "2"}) == [True, False]
    assert (len(pages), pages.stats()["similar"]) == (5, 0.8)


def test_the_overlap_may_differ_from_one_call_to_the_next(store):
    tests = store.filter("tests", ngrams=13)
    tests.add(text("t", 0, 50))
    train = [text("t", 0, 40), text("t", 37, 90), text("t", 38, 90)]
    assert tests.contains_many(train) == [True, False, False]
    assert tests.contains_many(train, overlap=0) == [True, True, False]
    assert store.filter("tests", overlap=0).contains_many(train) == [True, True, False]
    assert tests.add_many(train[1:2], overlap=0) == [False]


def test_a_handle_keeps_its_overlap_when_it_follows_its_name(store):
    store.filter("tests", ngrams=2)
    strict = store.filter("tests", overlap=0)
    store.drop_filter("tests")
    store.filter("tests", ngrams=2).add("a b c")
    assert "b c d e" in strict


def test_a_batch_may_have_more_keys_than_one_part(store):
    pages = store.filter("pages", ngrams=1)
    texts = [f"w{number // 2}" + " " * 500_000 for number in range(12)]
    assert pages.add_many(texts) == [True, False] * 6


def test_what_cannot_work_is_refused(store):
    with pytest.raises(ValueError, match="choose one"):
        store.filter("pages", similar=0.8, ngrams=13)
    pages = store.filter("pages", similar=0.8)
    with pytest.raises(everbloom.MismatchError):
        store.filter("pages", similar=0.5)
    with pytest.raises(ValueError, match="needs a filter with ngrams"):
        pages.contains_many(["a"], overlap=0)
    for call in (lambda: pages.add(65), lambda: pages.add_many(["a", 65])):
        with pytest.raises(TypeError, match="documents"):
            call()
    assert len(pages) == 0
