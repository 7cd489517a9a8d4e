"""Brings a batch into a form that the native code reads: Arrow, a buffer, or an iterable."""

import array
import functools
import sys
from collections.abc import Callable
from typing import Any

ToMask = Callable[[bytearray], Any]


def prepare(keys: Any) -> tuple[Any, ToMask | None]:
    """The keys, and for a column the function that makes a mask of the answers."""
    is_bytes = isinstance(keys, memoryview) and keys.itemsize == 1
    if is_bytes or isinstance(keys, str | bytes | bytearray):
        raise TypeError(
            f"a batch holds many keys, and this is one {type(keys).__name__}; use [key]"
        )
    if isinstance(keys, array.array):
        return memoryview(keys), None
    if _is(keys, "pandas", "DataFrame", "MultiIndex") or _is(keys, "polars", "DataFrame"):
        raise TypeError("a batch is one column, and this is a table; pass its key column")
    if _is(keys, "numpy", "ndarray"):
        return _from_numpy(keys), _to_mask()
    if _is(keys, "pandas", "Series", "Index") or _is(
        keys, "pandas.api.extensions", "ExtensionArray"
    ):
        return _from_pandas(keys), _to_mask()
    if _is(keys, "polars", "Series") and keys.dtype == sys.modules["polars"].Object:
        # Through Arrow, these would be the objects' addresses.
        return keys.to_list(), _to_mask()
    if hasattr(keys, "__arrow_c_array__") or hasattr(keys, "__arrow_c_stream__"):
        return keys, _to_mask()
    return iter(keys), None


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
    if keys.dtype.kind not in "iuSU":
        raise TypeError(f"keys must be strings, bytes or integers, not {keys.dtype}")
    return np.ascontiguousarray(keys, dtype=keys.dtype.newbyteorder("=")).data


def _from_pandas(keys: Any) -> Any:
    import numpy as np

    values = getattr(keys, "array", keys)
    if _is(values, "pandas.arrays", "ArrowExtensionArray"):
        return values.__arrow_array__()
    # First, since a null turns a column of integers into floats.
    _refuse_nulls(np.asarray(values.isna()))
    if _is(values, "pandas", "Categorical"):
        words = values.categories.array
        if _is(words, "pandas.arrays", "ArrowExtensionArray"):
            import pyarrow as pa

            dictionary = words.__arrow_array__().combine_chunks()
            return pa.DictionaryArray.from_arrays(values.codes, dictionary)
    return _from_numpy(np.asarray(values))


def _refuse_nulls(is_null: Any) -> None:
    if is_null.any():
        raise TypeError(f"the key at index {is_null.argmax()} is null; drop the nulls first")
