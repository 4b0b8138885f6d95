"""Limits on size, and reading a file's bytes within them."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

MAX_BYTES = 4 * 2**30
MAX_CELLS = 500_000_000
MAX_SIDE = 10_000_000
MAX_EXPANSION = 300
# Small files of mostly zeros honestly shrink by more than MAX_EXPANSION.
ALWAYS_ALLOWED_BYTES = 16 * 2**20


def check_bytes(expanded: int, stored: int) -> None:
    """Refuse data that take `expanded` bytes once their `stored` bytes are unpacked."""
    if expanded > MAX_BYTES:
        raise ValueError(f"it holds more than the limit of {MAX_BYTES / 2**30:g} GiB of data.")
    if expanded > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * stored):
        raise ValueError(
            f"it expands past the limit of {MAX_EXPANSION} times its size. "
            "If it is sound, save it uncompressed."
        )


def check_shape(rows: int, columns: int, *, dense: bool = True) -> None:
    if max(rows, columns) > MAX_SIDE or (dense and rows * columns > MAX_CELLS):
        raise ValueError(
            f"{rows:,} rows by {columns:,} columns is past the limit of "
            f"{MAX_SIDE:,} rows or columns and {MAX_CELLS:,} cells."
        )


def open_archive(file: Path | IO[bytes]) -> zipfile.ZipFile:
    """Open a zip archive. `zipfile` never unpacks more than the sizes checked here."""
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    check_bytes(sum(m.file_size for m in members), sum(m.compress_size for m in members))
    return archive


def _open_only_member(file: IO[bytes]) -> IO[bytes]:
    archive = open_archive(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise ValueError(
            f"it is an archive of {len(names)} files. Unpack it, or name it .xlsx if a workbook."
        )
    return archive.open(names[0])


_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"PK\x03\x04": _open_only_member,
}


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is compressed."""
    with path.open("rb") as file:
        start = file.read(8)
        file.seek(0)
        unpack = next((way for magic, way in _UNPACKERS.items() if start.startswith(magic)), None)
        if unpack is None:
            return path.read_bytes()
        blocks, size = [], 0
        with unpack(file) as stream:
            while block := stream.read(2**22):
                size += len(block)
                check_bytes(size, file.tell())
                blocks.append(block)
        return b"".join(blocks)
