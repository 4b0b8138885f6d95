"""Gene sets in the GMT format."""

import csv
import io
import os
from pathlib import Path

import webencodings

_LARGEST = 2**28  # bytes; all of MSigDB is a tenth of this


def read_gmt(file: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Each line holds a set's name, a description, and its members, separated by tabs."""
    path = Path(file)
    if path.stat().st_size > _LARGEST:
        raise ValueError(f"{path.name} is larger than {_LARGEST >> 20} MB")
    sets: dict[str, list[str]] = {}
    try:
        text = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0]
        lines = list(csv.reader(io.StringIO(text, newline=""), delimiter="\t", strict=True))
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8 text; save it as such") from None
    except csv.Error as error:
        raise ValueError(f"{path.name} is not a GMT file: {error}") from None
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in line]
        if not any(cells) or cells[0].startswith("#"):
            continue
        if not (cells[0] and any(cells[2:])):
            raise ValueError(
                f"line {number} of {path.name} must hold a name, a description and at least one "
                "gene, separated by tabs"
            )
        if cells[0] in sets:
            raise ValueError(f"line {number} of {path.name} repeats the set {cells[0]!r}")
        sets[cells[0]] = [cell for cell in cells[2:] if cell]
    if not sets:
        raise ValueError(f"{path.name} holds no gene set")
    return sets
