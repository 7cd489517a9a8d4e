"""Every form of a key or a batch means the same keys, or is refused."""

import array
import enum
import io
import sys
import threading
import time
import types
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import everbloom

# Either side of the 12 bytes that a view holds itself.
TEXTS = ["", "a", "é日本😀", "a\0b", "twelve bytes", "thirteen byte", "long" * 100, "a", " a "]
BYTES = [text.encode() for text in TEXTS]
SIGNED, UNSIGNED = [0, -1, 127, -128, 5, 5], [0, 255, 128, 5, 5]
WIDTHS = [8, 16, 32, 64]
FORMS = [np.array, pa.array, pd.Series, pl.Series]


def sliced(kind, values=TEXTS):
    """With nulls before and after it, at an offset that is no whole byte of the bitmap."""
    return pa.array([None] * 11 + values + [None], kind).slice(11, len(values))


def strings_at(offsets):
    buffers = [None, pa.py_buffer(np.array(offsets, np.int32)), pa.py_buffer(b"abc")]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def chunked(kind):
    return pa.chunked_array([[], TEXTS[:2], [], sliced(kind, TEXTS[2:])], kind)


def encoded(kind, codes):
    """Its dictionary is itself a slice, with a null that no row uses."""
    words = pa.array(["x", None, *reversed(TEXTS)], kind).slice(1)
    return pa.DictionaryArray.from_arrays(sliced(codes, list(range(len(TEXTS), 0, -1))), words)


STRING_TYPES = [pa.string(), pa.large_string(), pa.string_view()]
STRING_TYPES += [pa.binary(), pa.large_binary(), pa.binary_view()]
TEXT_COLUMNS = [
    *(pa.array(TEXTS, kind) for kind in STRING_TYPES),
    *map(sliced, STRING_TYPES),
    *map(chunked, STRING_TYPES),
    *(encoded(kind, pa.int32()) for kind in STRING_TYPES),
    *(encoded(pa.string(), codes) for codes in [pa.int8(), pa.uint16(), pa.int64()]),
    pa.chunked_array([pa.array(part).dictionary_encode() for part in [TEXTS[:3], TEXTS[3:]]]),
    pa.concat_arrays([pa.array([text], pa.string_view()) for text in TEXTS]),
    *(np.array(TEXTS, kind) for kind in ["U", ">U400", "O", "T"]),
    np.array(BYTES),
    np.array(TEXTS[::-1])[::-1],
    np.ma.array(TEXTS),
    *(pd.Series(TEXTS, dtype=kind) for kind in [None, object, "string[python]", "string[pyarrow]"]),
    pd.Series(TEXTS, dtype="category"),
    pd.Series(TEXTS, dtype=object).astype("category"),
    pd.Series(TEXTS, dtype=pd.ArrowDtype(pa.large_string())),
    pd.concat([pd.Series(["x", *TEXTS[:4]]), pd.Series(TEXTS[4:])]).iloc[1:],
    pd.Series(BYTES),
    pd.Index(TEXTS),
    pd.array(TEXTS),
    *(pl.Series(TEXTS, dtype=kind) for kind in [pl.String, pl.Categorical, pl.Object]),
    pl.Series(TEXTS, dtype=pl.Enum(sorted(set(TEXTS)))),
    pl.Series(BYTES),
    pl.concat([pl.Series([None, *TEXTS[:4]]), pl.Series(TEXTS[4:])], rechunk=False)[1:],
]


def integer_columns(values, prefix):
    for width in WIDTHS:
        name = f"{prefix}Int{width}"
        plain = np.array(values, name.lower())
        for column in [
            plain,
            plain.astype(plain.dtype.newbyteorder(">")),
            np.repeat(plain, 2)[::2],
            sliced(pa.type_for_alias(name.lower()), values),
            pa.array(plain).dictionary_encode(),
            pd.Series(plain),
            pd.Series(values, dtype=name),
            pd.Series(plain, dtype="category"),
            pl.Series(values, dtype=getattr(pl, name)),
        ]:
            yield column, values


COLUMNS = [
    *((column, BYTES) for column in TEXT_COLUMNS),
    *integer_columns(SIGNED, ""),
    *integer_columns(UNSIGNED, "U"),
    (np.array([2**64 - 1, 2**63], np.uint64), [2**64 - 1, 2**63]),
    (pa.array([2**32 - 1], pa.uint32()), [2**32 - 1]),
    (sliced(pa.binary(2), [b"a\0", b"bc"]), [b"a\0", b"bc"]),
    (np.frombuffer(b"a\0bc\0\0", "V2"), [b"a\0", b"bc", b"\0\0"]),
    *((form([-3.0, 2.0**53 - 1]), [-3, 2**53 - 1]) for form in [np.array, pa.array, pl.Series]),
    (np.array([2**24 - 1], np.float32), [2**24 - 1]),
    (sliced(pa.float32(), [4.0, -0.0]), [4, 0]),
    (pa.array([4.0, 4.0]).dictionary_encode(), [4, 4]),
    (pd.Series([("a", 1), ("a", 2.0)]), [("a", 1), ("a", 2)]),
    (pd.Series([uuid.UUID(int=1)]), [str(uuid.UUID(int=1))]),
    (pd.RangeIndex(3), [0, 1, 2]),
    *((empty, []) for empty in [np.array([]), pa.array([]), pd.Series([]), pl.Series([])]),
    (pa.chunked_array([], pa.string()), []),
]


def kind_of(value):
    return f"{type(value).__name__}-{getattr(value, 'dtype', getattr(value, 'type', ''))}"


@pytest.mark.parametrize(("column", "same"), COLUMNS, ids=kind_of)
def test_a_column_has_the_keys_of_a_list(keys, column, same):
    assert not keys.contains_many(column).any()
    new = keys.add_many(column)
    assert (type(new), new.dtype, new.flags.writeable) == (np.ndarray, bool, True)
    assert new.tolist() == [key not in same[:row] for row, key in enumerate(same)]
    assert all(key in keys for key in same)
    assert len(keys) == len(set(same))
    assert keys.contains_many(column).tolist() == [True] * len(same)


@pytest.mark.parametrize(
    "form", [list, tuple, iter, dict.fromkeys, lambda values: array.array("h", values)]
)
def test_an_iterable_gets_a_list(keys, form):
    keys.add(-2)
    assert keys.add_many(form([1, -2, 3])) == [True, False, True]


def test_a_key_is_its_bytes(keys):
    class Level(enum.IntEnum):
        HIGH = 258

    keys.add_many([b"\x02\x01\0\0\0\0\0\0", b"\xff" * 8, b"\xc3\xa9"])
    same = [258, np.int16(258), Level.HIGH, -1, 2**64 - 1, "é", np.str_("é")]
    same += [bytearray(b"\xc3\xa9"), memoryview(b"\xc3\xa9")]
    assert all(key in keys for key in same)
    assert all(keys.contains_many(same))
    assert not any(keys.contains_many(["258", b"\x02\x01", -(2**63)]))


@pytest.mark.parametrize(
    ("key", "error", "words"),
    [
        (None, TypeError, "not None"),
        (1.0, TypeError, "not float"),
        (np.float32(1), TypeError, "not float32"),
        (True, TypeError, "not bool"),
        (["a"], TypeError, "not list"),
        ((), TypeError, "empty tuple"),
        (("a", None), TypeError, "not None"),
        (("a", ("b", "c")), TypeError, "not tuple"),
        (2**64, OverflowError, "as bytes"),
        (-(2**63) - 1, OverflowError, "as bytes"),
        ("\ud800", UnicodeEncodeError, "surrogates"),
    ],
    ids=ascii,
)
def test_a_bad_key_is_refused(keys, key, error, words):
    for use in [keys.add, keys.__contains__]:
        with pytest.raises(error, match=words):
            use(key)
    with pytest.raises(error, match=f"(?s){words}.*at index 1"):
        keys.add_many(["a", key])
    assert len(keys) == 0


@pytest.mark.parametrize(
    ("batch", "words"),
    [
        *((one, "one") for one in ["abc", b"abc", bytearray(b"abc"), memoryview(b"abc")]),
        (5, "not iterable"),
        (None, "not iterable"),
        (pa.array(["a", None]), "index 1 is null"),
        (pa.array([None]), "index 0 is null"),
        (pa.chunked_array([[1, 2], [3, None]]), "index 3 is null"),
        (pa.array(["a"] * 9 + [None], pa.string_view()).slice(3), "index 6 is null"),
        (pa.array(["a", None]).dictionary_encode(), "index 1 is null"),
        (pa.array(["a", None]).dictionary_encode(null_encoding="encode"), "index 1 is null"),
        (np.ma.array([1, 2], mask=[False, True]), "index 1 is null"),
        (np.array(["a", None]), "not None"),
        *((pd.Series([1, None], dtype=k), "index 1 is null") for k in [None, "Int64", "category"]),
        *((pd.Series(["a", None], dtype=k), "index 1 is null") for k in [None, object, "category"]),
        (pl.Series(["a", None]), "index 1 is null"),
        *((form([1.0, 1.5]), "index 1 is a float") for form in FORMS),
        *((form([2.0**53]), "lost digits") for form in FORMS),
        *((form([float("nan")]), "index 0 is null") for form in FORMS),
        (np.array([2**24], np.float32), "lost digits"),
        (np.array([1, 1.5], object), "fraction"),
        (array.array("d", [1.5]), "float"),
        (np.zeros(1, "i4,i8"), "must be strings"),
        (pa.array([bytes(16)], pa.uuid()), "UUID's key is its text"),
        (pa.DictionaryArray.from_arrays([0, 7], ["a"], safe=False), "index 1 has the index 7"),
        (pa.DictionaryArray.from_arrays([-1], ["a"], safe=False), "the index -1"),
        (strings_at([0, 3, 1, 3]), "index 1 lies outside"),
        (pa.array([1.5]).dictionary_encode(), "float"),
        *((form([True]), "bool") for form in FORMS),
        (np.array(["2030-01-01"], "datetime64[D]"), "datetime"),
        (pa.array([1], pa.timestamp("s")), "times"),
        (pd.period_range("2030", periods=1, freq="D"), "Period"),
        (pa.array([["a"]]), "nested"),
        (np.zeros((2, 2), int), "one dimension"),
        *((form({"url": ["a"]}), "table") for form in [pd.DataFrame, pl.DataFrame, pa.table]),
        (pa.record_batch({"url": ["a"]}), "table"),
    ],
    ids=kind_of,
)
def test_a_bad_batch_records_nothing(keys, batch, words):
    for use in [keys.add_many, keys.contains_many, keys.commit]:
        with pytest.raises(TypeError, match=words):
            use(batch)
    assert len(keys) == 0


def test_a_tuple_a_uuid_and_a_void_have_the_keys_of_other_doors(keys):
    text = "12345678-1234-5678-1234-567812345678"
    keys.add_many([b"\3\0\0\0ann\2\0\0\0-7", text, b"a\0", 7])
    same = [("ann", -7), (b"ann", "-7"), uuid.UUID(text), np.void(b"a\0"), (7,)]
    assert all(key in keys for key in same)
    assert all(keys.contains_many(same))
    assert not any(keys.contains_many([("an", "n-7"), ("ann", 2**64 - 7), np.void(b"a")]))


@pytest.mark.parametrize("column", TEXT_COLUMNS, ids=kind_of)
def test_a_key_form_applies_to_every_column_of_text(store, column):
    keys = store.filter("keys", trim=True, lowercase=True)
    assert keys.add_many(column).tolist() == [True] * 7 + [False] * 2
    assert all(
        keys.contains_many([text if "\0" in text else f"\t{text.upper()}" for text in TEXTS])
    )


@pytest.mark.parametrize("form", [list, *FORMS])
def test_a_key_form_leaves_integers_alone(store, form):
    upper, lower = (int.from_bytes(letters * 8) for letters in [b"A", b"a"])
    for option in ["lowercase", "hex"]:
        keys = store.filter(option, **{option: True})
        assert list(keys.add_many(form([upper, lower]))) == [True, True]
        assert (upper in keys, "aaaaaaaa" in keys) == (True, option == "lowercase")


@pytest.mark.parametrize("form", [list, *FORMS])
def test_a_hexadecimal_filter_takes_digits_or_bytes_and_no_other_text(store, form):
    keys = store.filter("keys", hex=True)
    with pytest.raises(ValueError, match=r"(?s)hex=True.*at index 1"):
        keys.add_many(form(["00ff", "0x1f"]))
    assert list(keys.commit(form(["00FF", "3132", "7879"]))) == [True] * 3
    assert list(keys.contains_many(form([b"\0\xff", b"xy", b"\x12"]))) == [True, True, False]
    assert store.commit({keys: ["00ff", "12"]}) == {keys: [False, True]}
    with pytest.raises(everbloom.MismatchError):
        store.filter("keys", hex=False)


def read(text, **options):
    return pd.read_csv(io.StringIO("id,other\n" + text.replace(" ", ",x\n")), **options)["id"]


@pytest.mark.parametrize(
    "dtype", [None, object, "Int64", "Float64", "float32", "category", "double[pyarrow]"]
)
def test_integers_are_found_whatever_a_missing_value_has_made_of_them(keys, dtype):
    keys.add_many(read("1 2 "))
    later = read("1  2 3 ")
    assert later.dtype == float
    later = later.astype(dtype) if dtype else later
    assert keys.add_many(later.dropna()).tolist() == [False, False, True]


@pytest.mark.parametrize(
    "form", [pd.Series, pa.array, list, lambda c: c.astype(object), lambda c: c.astype("category")]
)
@pytest.mark.parametrize("days", [["1 2 ", "1 x9 "], ["x9 1 ", "1 2 "]])
def test_numbers_that_turn_into_text_or_back_are_refused(store, keys, days, form):
    first, later = map(read, days)
    keys.add_many(first)
    uses = [keys.add_many, keys.contains_many, keys.commit, lambda c: store.commit({keys: c})]
    for use in [*uses, lambda column: keys.add(later[0]), lambda column: later[0] in keys]:
        with pytest.raises(everbloom.MismatchError, match="would all look new"):
            use(form(later))
    assert len(keys) == 2
    keys.clear()
    assert all(keys.add_many(form(later)))


def test_a_column_of_both_kinds_is_refused_and_a_program_may_mix_them(keys):
    with pytest.raises(everbloom.MismatchError, match="both as text and as integers"):
        keys.add_many(pd.Series([7, "8"]))
    assert [keys.add("word"), keys.add(7), "7" in keys] == [True, True, False]
    with pytest.raises(everbloom.MismatchError):
        keys.contains_many(pd.Series(["7"]))
    assert (keys.add("7"), keys.stats()["cursors"]) == (True, {})


def test_a_filter_from_elsewhere_refuses_neither_kind(store):
    guava = Path(__file__).parents[2] / "data/imports/guava/long.bin"
    keys = store.import_filter("keys", guava, source="guava")
    keys.add_many(pd.Series(["7"]))
    assert keys.contains_many(np.arange(1, 100)).all()


def test_a_pyarrow_that_is_too_old_is_named(keys, monkeypatch):
    class Chunked(list):
        """Before 16, it has neither method of the capsule interface."""

    old = types.SimpleNamespace(Array=pa.Array, ChunkedArray=Chunked, __version__="14.0.2")
    monkeypatch.setitem(sys.modules, "pyarrow", old)
    with pytest.raises(TypeError, match=r"pyarrow 14\.0\.2"):
        keys.add_many(Chunked([pa.scalar("a")]))


@pytest.mark.parametrize("form", [np.asarray, pa.array])
def test_a_batch_is_not_changed_by_a_thread_that_writes_to_its_array(keys, form):
    numbers = np.zeros(2**20 + 2**17, np.int8)

    def overwrite():
        while not len(keys):
            time.sleep(0.001)
        numbers[-1] = 1

    thread = threading.Thread(target=overwrite)
    thread.start()
    keys.add_many(form(numbers))
    thread.join()
    assert 1 not in keys


def test_a_surrogate_in_numpy_is_refused(keys):
    with pytest.raises(ValueError, match="index 1 holds a surrogate"):
        keys.add_many(np.array(["a", "\ud800"]))


def test_an_iterable_that_fails_records_nothing(keys):
    with pytest.raises(ZeroDivisionError):
        keys.add_many(1 // number for number in [1, 0])
    assert len(keys) == 0


def test_a_batch_of_several_parts(store):
    keys, count = store.filter("keys", capacity=2**21), 2**20 + 10
    numbers = np.arange(count)
    with pytest.raises(TypeError, match=f"index {count} is null"):
        keys.add_many(pa.chunked_array([numbers, [None]], pa.int64()))
    assert len(keys) == 0
    wanted = [3, 2**20 - 1, 2**20, count - 1]
    keys.add_many(wanted)
    found = keys.contains_many(pa.chunked_array(np.split(numbers, [7, 2**20 - 2, 2**20 + 3])))
    assert np.flatnonzero(found).tolist() == wanted
    with pytest.raises(ValueError, match="at most 16777216"):
        keys.commit(np.zeros(2**24 + 1, np.int8))


def test_arrow_memory_is_given_back(keys):
    before = pa.total_allocated_bytes()
    keys.add_many(pa.array(TEXTS))
    keys.add_many(pa.chunked_array([TEXTS, TEXTS]))
    assert pa.total_allocated_bytes() == before


def test_no_library_is_needed(python):
    script = """
        import sys
        keys = everbloom.open("seen.db").filter("keys")
        assert keys.add_many(range(2)) == [True, True]
        assert not {"numpy", "pandas", "polars", "pyarrow"} & set(sys.modules)
        import polars
        column = polars.Series([1, 2])
        sys.modules["numpy"] = None
        print(keys.add_many(column))
    """
    assert python(script) == "[False, True]\n"
