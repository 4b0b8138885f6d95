"""One reader for each file format, and the choice among them."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from wellposed.io.reading.formats import arrays, delimited, excel, genomics, h5ad, parquet
from wellposed.io.reading.grid import Grid
from wellposed.io.reading.limits import check_bytes

_COMPRESSED = {".gz", ".bz2", ".xz", ".zip"}
_BINARY = {
    ".parquet": parquet.read,
    ".pq": parquet.read,
    ".h5ad": h5ad.read,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
}
_DAMAGE = (
    EOFError,
    KeyError,
    OSError,
    csv.Error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


def format_suffix(path: Path) -> str:
    """The suffix that names the format: `.csv` for `a.CSV.gz`."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _COMPRESSED else suffix


def read_grid(path: Path, expected: str | None = None, features: Collection[str] = ()) -> Grid:
    """Read any format. `expected` is a column that should be there; `features` are a model's."""
    if format_suffix(path) == ".zarr" and path.is_dir():
        with _blaming(path):
            return arrays.read_zarr(path)
    with path.open("rb"):  # a missing or forbidden file stays an OSError
        size = path.stat().st_size
    suffix = format_suffix(path)
    with _blaming(path):
        if suffix != ".npy":  # which is mapped, not read
            check_bytes(size, size)
        if suffix in _BINARY:
            return _BINARY[suffix](path)
        if suffix in (".xlsx", ".xlsm"):
            return excel.read(path, expected)
        if suffix in (".svm", ".svmlight", ".libsvm"):
            return arrays.read_svmlight(delimited.read_text(path), features)
        text = delimited.read_text(path)
        if suffix == ".cls":
            return genomics.read_cls(text)
        if suffix == ".gct" or genomics.GCT_START.match(text):
            return genomics.read_gct(text)
        if text.startswith((b"!Series_", b"!Sample_", b"!series_")):
            return genomics.read_series_matrix(text)
        if arrays.SVMLIGHT_START.match(text):
            return arrays.read_svmlight(text, features)
        return delimited.read(text, expected)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Give every failure the file's name, and cut a library's message to its first line."""
    try:
        yield
    except (ValueError, *_DAMAGE) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        if not isinstance(error, ValueError):
            cause = f"it is damaged, or not the format that its name says ({cause})."
        raise ValueError(f"Cannot read {path.name}: {cause}") from error
    except MemoryError as error:
        raise ValueError(f"Cannot read {path.name}: it does not fit in memory.") from error
