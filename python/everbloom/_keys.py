"""Brings keys into the forms that the native code reads: Arrow, a buffer, or plain objects."""

import array
import functools
import sys
from collections.abc import Callable
from typing import Any

ToMask = Callable[[bytearray], Any]


def text_or_bytes(key: Any) -> str | bytes:
    """For a key that is not a str, bytes or an integer."""
    if _is(key, "uuid", "UUID"):
        return str(sys.modules["uuid"].UUID.__str__(key))
    if _is(key, "numpy", "void") and key.dtype.names is None:
        return bytes(key.tobytes())
    kind = "None" if key is None else type(key).__name__
    raise TypeError(f"a key must be str, bytes, int, a UUID or a flat tuple of those, not {kind}")


def prepare(keys: Any) -> tuple[Any, bool, ToMask | None]:
    """The keys, whether they are a column, and then the function that makes a mask of answers."""
    is_bytes = isinstance(keys, memoryview) and keys.itemsize == 1
    if is_bytes or isinstance(keys, str | bytes | bytearray):
        raise TypeError(
            f"a batch holds many keys, and this is one {type(keys).__name__}; use [key]"
        )
    if isinstance(keys, array.array):
        return memoryview(keys), False, None
    column = _column(keys)
    return (iter(keys), False, None) if column is None else (column, True, _to_mask())


def _column(keys: Any) -> Any:
    """None if the keys are just an iterable."""
    if _is(keys, "pandas", "DataFrame", "MultiIndex") or _is(keys, "polars", "DataFrame"):
        raise TypeError(
            "a batch is one column, and this is a table; pass its key column, or zip several"
        )
    if _is(keys, "numpy", "ndarray"):
        return _from_numpy(keys)
    if _is(keys, "pandas", "Series", "Index") or _is(
        keys, "pandas.api.extensions", "ExtensionArray"
    ):
        return _from_pandas(keys)
    if _is(keys, "polars", "Series") and keys.dtype == sys.modules["polars"].Object:
        # Through Arrow, these would be the objects' addresses.
        return keys.to_list()
    if _is(keys, "pyarrow", "Array", "ChunkedArray"):
        return _from_pyarrow(keys)
    return keys if _speaks_arrow(keys) else None


def _speaks_arrow(keys: object) -> bool:
    return hasattr(keys, "__arrow_c_array__") or hasattr(keys, "__arrow_c_stream__")


def _from_pyarrow(keys: Any) -> Any:
    if not _speaks_arrow(keys):
        version = sys.modules["pyarrow"].__version__
        raise TypeError(f"pyarrow {version} cannot hand this column over; install 16 or later")
    if getattr(keys.type, "extension_name", None) == "arrow.uuid":
        # Filters may hold such a column's bytes, so neither reading can be taken for granted.
        raise TypeError(
            "a UUID's key is its text, but this column holds its 16 bytes; pass it as a list for "
            "the text, or cast it to pyarrow.binary(16) for the bytes"
        )
    return keys


def _is(keys: object, module: str, *classes: str) -> bool:
    """Imports nothing: an object cannot come from a library that has not been imported."""
    library = sys.modules.get(module)
    return library is not None and any(isinstance(keys, getattr(library, c)) for c in classes)


def _to_mask() -> ToMask | None:
    try:
        import numpy as np
    except ImportError:
        return None
    return functools.partial(np.frombuffer, dtype=bool)


def _from_numpy(keys: Any) -> Any:
    import numpy as np

    if keys.ndim != 1:
        raise TypeError(f"a batch has one dimension, and this array has {keys.ndim}")
    if _is(keys, "numpy.ma", "MaskedArray"):
        _refuse_nulls(np.ma.getmaskarray(keys))
    # Objects are there already, and numpy's variable-width strings have no buffer.
    if keys.dtype.kind in "OT" or keys.size == 0:
        return keys
    if keys.dtype.kind not in "iufSUV" or keys.dtype.names is not None:
        raise TypeError(f"keys must be strings, bytes or integers, not {keys.dtype}")
    return np.ascontiguousarray(keys, dtype=keys.dtype.newbyteorder("=")).data


def _from_pandas(keys: Any) -> Any:
    import numpy as np

    values = getattr(keys, "array", keys)
    if _is(values, "pandas.arrays", "ArrowExtensionArray"):
        return _from_pyarrow(values.__arrow_array__())
    _refuse_nulls(np.asarray(values.isna()))
    if _is(values, "pandas", "Categorical"):
        words = values.categories.array
        if _is(words, "pandas.arrays", "ArrowExtensionArray"):
            import pyarrow as pa

            dictionary = words.__arrow_array__().combine_chunks()
            return _from_pyarrow(pa.DictionaryArray.from_arrays(values.codes, dictionary))
    return _from_numpy(np.asarray(values))


def _refuse_nulls(is_null: Any) -> None:
    if is_null.any():
        raise TypeError(f"the key at index {is_null.argmax()} is null; drop the nulls first")
