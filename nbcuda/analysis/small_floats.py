"""The floats of 8 and 16 bits. ml_dtypes has most of them, and takes most of a second to import."""

import importlib
from typing import Any

import numpy as np

# Each of CUDA's types maps to the name of its dtype.
SMALL_FLOATS = {
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
}


def dtype_named(name: str) -> np.dtype[Any]:
    """Returns one of NumPy's dtypes or one of ml_dtypes's."""
    library = np if hasattr(np, name) else importlib.import_module("ml_dtypes")
    dtype: np.dtype[Any] = np.dtype(getattr(library, name))
    return dtype


def is_small_float(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ in SMALL_FLOATS.values()


def finfo(dtype: np.dtype[Any]) -> Any:
    is_numpys = issubclass(dtype.type, np.inexact)
    return (np if is_numpys else importlib.import_module("ml_dtypes")).finfo(dtype)
