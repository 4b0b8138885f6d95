"""Result folders: JSON for programs, CSV for spreadsheets, written whole or not at all."""

import csv
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from wellposed.atomic import staging

FORMAT = 1
# Text that a spreadsheet would run as a formula. Python and polars read the pattern alike.
FORMULA = re.compile(r"^([\s\x1c-\x1f]*[-=+@]|[\t\r])")


def check_destination(folder: Path, overwrite: bool) -> None:
    """Raise unless a result may be written here. Call it before the long work, too."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if not _is_result(folder):
            raise FileExistsError(
                f"{folder} exists and is not a result folder; choose another --out"
            )
        if not overwrite:
            raise FileExistsError(
                f"{folder} holds another run; choose another --out, or add --overwrite"
            )
    nearest = next(parent for parent in folder.resolve().parents if parent.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise PermissionError(f"cannot make a folder in {nearest}")


def check_files(outputs: list[Path], inputs: list[Path | None], overwrite: bool) -> None:
    """Raise unless these files may be written. An input never may."""
    for file in filter(Path.exists, outputs):
        if any(each and each.exists() and file.samefile(each) for each in inputs):
            raise FileExistsError(f"{file} is an input; choose another --out")
        if not overwrite:
            raise FileExistsError(f"{file} exists; choose another --out, or add --overwrite")


def _is_result(folder: Path) -> bool:
    try:
        read_json(folder, "summary")
    except (OSError, ValueError):
        return False
    return True


@contextmanager
def new_result(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Fill the yielded folder; it takes the destination's place only on success.

    Files that the user added to an overwritten result are kept.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with staging(folder) as staged:
        staged.mkdir()
        yield staged
        written = sorted(
            path.relative_to(staged).as_posix() for path in staged.rglob("*") if path.is_file()
        )
        write_json(staged, "summary", read_json(staged, "summary") | {"files": written})
        check_destination(folder, overwrite)
        old = staged.with_name("old")
        try:
            if folder.exists():
                if _is_result(folder):
                    _copy_foreign_files(folder, staged)
                folder.rename(old)
            staged.rename(folder)
        finally:
            if old.exists() and not folder.exists():  # interrupted between the two steps
                old.rename(folder)


def _copy_foreign_files(old: Path, new: Path) -> None:
    ours = set(read_json(old, "summary").get("files", ()))

    def skip(directory: str, names: list[str]) -> list[str]:
        inside = Path(directory).relative_to(old)
        return [
            name
            for name in names
            if (inside / name).as_posix() in ours or (new / inside / name).is_file()
        ]

    shutil.copytree(old, new, symlinks=True, ignore=skip, dirs_exist_ok=True)


def write_json(folder: Path, name: str, content: dict[str, Any]) -> None:
    content = {"format": FORMAT, "kind": f"wellposed {name}"} | content
    indent = 1 if name == "summary" else None
    text = json.dumps(content, indent=indent, allow_nan=False, default=lambda array: array.tolist())
    (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def read_json(folder: Path, name: str) -> dict[str, Any]:
    file = folder / f"{name}.json"
    if not file.is_file():
        raise FileNotFoundError(f"{folder} is not a result folder: it has no {file.name}")
    try:
        content = json.loads(file.read_bytes())
    except ValueError as error:
        raise ValueError(f"{file} is damaged: {error}") from None
    if not isinstance(content, dict) or content.get("kind") != f"wellposed {name}":
        raise ValueError(f"{file} was not written by wellposed")
    if content.get("format") != FORMAT:
        raise ValueError(
            f"{file} has format {content.get('format')}, which needs a newer wellposed"
        )
    return content


def annotation_names(features: list[dict[str, Any]]) -> list[str]:
    """The columns that annotate the features of `details.json`, in their first order."""
    return list(dict.fromkeys(name for feature in features for name in feature["annotation"]))


def signed_columns(name: str, classes: list[Any] | None) -> list[str]:
    """A header for each score, with the class that a value above zero points to."""
    return [f"{name}_toward_{each}" for each in scored(classes)] if classes else [name]


def scored(classes: list[Any]) -> list[Any]:
    """The sorted classes that have a score. Of two, only the second has."""
    return classes[1:] if len(classes) == 2 else classes


def leading_lines(peaks: np.ndarray, at_choice: np.ndarray, limit: int) -> np.ndarray:
    """The lines of a path to show, from their largest sizes and those in the chosen model.

    The chosen model's come first, the largest first. Lines that stay at zero are left out.
    """
    return np.lexsort((-peaks, -at_choice))[: min(limit, np.count_nonzero(peaks))]


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def write_rows(stream: IO[str], header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write CSV. All text is quoted, so that no other separator can start a cell inside it."""
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(_as_text, row) for row in chain([header], rows))


def write_csv(file: Path, header: list[str], rows: Iterable[Iterable[Any]]) -> None:
    with file.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, header, rows)
