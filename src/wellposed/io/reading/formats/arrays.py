"""NumPy's .npy and .npz, Zarr, SciPy's sparse .npz, and svmlight."""

import io
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from wellposed.designs.blocked import as_blocked
from wellposed.extras import require
from wellposed.io.reading import roles
from wellposed.io.reading.grid import Grid, as_text
from wellposed.io.reading.limits import check_bytes, check_shape, open_archive
from wellposed.io.reading.names import counted, listed, repeated
from wellposed.io.reading.numbers import is_plain_number

SVMLIGHT_START = re.compile(rb"(?:#[^\n]*\n)*+[-+.\de]+[ \t]+(?:qid:\d+ +)?\d+:[-+.\d]")
_SPARSE_PARTS = ("data", "indices", "indptr", "shape", "format", "_is_array")
_FEATURE_NAMES = ("features", "feature_names", "genes", "gene_names", "var_names")
_SAMPLE_NAMES = ("samples", "sample_names", "sample", "obs_names")


def read_npy(path: Path) -> Grid:
    return _numbered(_stored_or_loaded(np.lib.format.open_memmap(path, "r")))  # never unpickles


def _stored_or_loaded(array: Any) -> Any:
    return as_blocked(array) or np.array(array)


def read_zarr(path: Path) -> Grid:
    """One matrix, or a group laid out like an .npz file."""
    zarr = require("zarr", "zarr", "Reading Zarr")
    root = zarr.open(path, mode="r")
    arrays = {"X": root} if isinstance(root, zarr.Array) else dict(root.arrays())
    for name, array in arrays.items():
        if "pickle" in str(array.metadata.to_dict() | {"attributes": None}).lower():
            raise ValueError(f"its array {name!r} is pickled, which could run code.")
        check_shape(*(*array.shape, 1, 1)[:2], dense=False)
        check_bytes(size := math.prod(array.chunks) * array.dtype.itemsize, size)
    matrix = _stored_or_loaded(_pop_matrix(arrays))
    return _described(matrix, {name: each[:] for name, each in arrays.items() if each.ndim == 1})


def _pop_matrix(arrays: dict[str, Any]) -> Any:
    found = ["X"] if "X" in arrays else [name for name in arrays if arrays[name].ndim == 2]
    if len(found) != 1:
        raise ValueError(f"it needs one matrix, or one called X, but holds {listed(arrays)}.")
    return arrays.pop(found[0])


def read_npz(path: Path) -> Grid:
    """One matrix; arrays with a value for each of its rows are annotations."""
    with open_archive(path), np.load(path, allow_pickle=False) as archive:
        is_sparse = {"format", "shape", "data"} <= set(archive.files)
        skipped = (*_SPARSE_PARTS, "row", "col", "coords", "offsets") if is_sparse else ()
        arrays = {name: np.asarray(archive[name]) for name in archive if name not in skipped}
    if is_sparse:
        from scipy import sparse

        return _described(checked_sparse(sparse.load_npz(path)), arrays)
    return _described(_pop_matrix(arrays), arrays)


def _described(matrix: Any, arrays: dict[str, np.ndarray]) -> Grid:
    n_rows, n_columns = (*matrix.shape, 0, 0)[:2]
    header = _pop_names(arrays, _FEATURE_NAMES, n_columns)
    row_names = _pop_names(arrays, _SAMPLE_NAMES, n_rows)
    annotations = {
        name: as_text(array.ravel())
        for name, array in arrays.items()
        if array.shape in ((n_rows,), (n_rows, 1))
    }
    if row_names is None:
        row_names = _names_among(annotations)
    return _numbered(matrix, header, row_names=row_names, annotations=annotations)


def read_svmlight(text: bytes, features: Collection[str]) -> Grid:
    """Features are named by their index as written, so files with other gaps still agree."""
    from sklearn.datasets import load_svmlight_file

    try:
        matrix, labels = load_svmlight_file(io.BytesIO(text), zero_based=True)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"it is not valid svmlight ({error}).") from error
    matrix = checked_sparse(matrix)
    # The format omits zeros, so a model's feature beyond the last index is zero, not absent.
    needed = [int(name) for name in features if name.isdecimal()]
    width = max(matrix.shape[1], max(needed, default=0) + 1)
    check_shape(matrix.shape[0], width, dense=False)
    matrix.resize(matrix.shape[0], width)
    first = 0 if 0 in needed or (matrix.indices == 0).any() else 1
    header = [str(index) for index in range(first, width)]
    return Grid.of_samples(matrix[:, first:], header, annotations={"label": as_text(labels)})


def checked_sparse(matrix: Any) -> Any:
    """The matrix as a CSR array. Compiled code trusts its indices, so they are checked first."""
    from scipy import sparse

    check_shape(matrix.shape[0], matrix.shape[-1], dense=False)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)


def _pop_names(arrays: dict[str, Any], keys: tuple[str, ...], size: int) -> list[str] | None:
    key = next((key for key in keys if key in arrays), None)
    if key is None:
        return None
    if arrays[key].shape != (size,):
        raise ValueError(
            f"its array {key!r} holds {counted(arrays[key].size, 'name')}, not {size:,}."
        )
    return as_text(arrays.pop(key))


def _names_among(annotations: dict[str, list[str]]) -> list[str] | None:
    """Sample names under another key. Missing them would match a sheet by position."""
    keys = list(annotations)
    likely = [keys[j] for j in roles.called_identifiers(keys)]
    likely += [
        key
        for key, cells in annotations.items()
        if not repeated(cells) and not all(is_plain_number(cell or "0") for cell in cells)
    ]
    return annotations[likely[0]] if likely else None


def _numbered(matrix: Any, header: list[str] | None = None, **fields: Any) -> Grid:
    n_rows, n_columns = (*matrix.shape, 0, 0)[:2]
    check_shape(n_rows, n_columns, dense=isinstance(matrix, np.ndarray))
    return Grid.of_samples(matrix, header or [f"x{j + 1}" for j in range(n_columns)], **fields)
