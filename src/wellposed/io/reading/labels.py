"""From the cells of the target column to classes or numbers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from wellposed.io.reading.names import counted, fold, listed, quoted
from wellposed.io.reading.numbers import MISSING, MISSING_NUMBER, is_plain_number

# With more distinct numbers than this, a word among them is a slip rather than one more class.
_MOST_NUMBERED_CLASSES = 10


def read_target(
    cells: list[str], samples: list[str], name: str, classes: Sequence[str] | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The rows that have a wanted target, their targets, and notes."""
    counts = Counter(cells)
    numbers = {cell for cell in counts if is_plain_number(cell) and fold(cell) not in MISSING}
    words = [cell for cell in counts if cell not in numbers and fold(cell) not in MISSING_NUMBER]
    numeric = bool(numbers) and not words
    if words and classes is None and len(numbers) > max(_MOST_NUMBERED_CLASSES, len(words)):
        raise ValueError(
            f"The target {name!r} holds numbers, but sample {samples[cells.index(words[0])]!r} "
            f"has {quoted(words[0])}. Correct it, or leave the cell empty."
        )
    missing = MISSING_NUMBER if numeric else MISSING
    rows = [i for i, cell in enumerate(cells) if fold(cell) not in missing]
    if not rows:
        raise ValueError(f"No sample has a value in the target column {name!r}.")
    notes = []
    if absent := [sample for sample, cell in zip(samples, cells) if fold(cell) in missing]:
        notes.append(f"Left out {counted(len(absent), 'sample')} with no {name}: {listed(absent)}.")

    if numeric and classes is None:
        y = np.array([float(cells[i]) for i in rows])
        if not np.isfinite(y).all():
            sample = samples[rows[int(np.isfinite(y).argmin())]]
            raise ValueError(f"The target {name!r} is infinite for sample {sample!r}.")
        return np.array(rows), y, notes

    spellings: dict[str, list[str]] = {}
    for cell, _ in counts.most_common():
        if fold(cell) not in missing:
            spellings.setdefault(_class_key(cell), []).append(cell)
    notes += [
        f"Read {listed(others)} as the class {usual!r}."
        for usual, *others in spellings.values()
        if others
    ]
    if classes is not None:
        spellings = _chosen(spellings, classes, name)
    label_of = {cell: alike[0] for alike in spellings.values() for cell in alike}
    wanted = [i for i in rows if cells[i] in label_of]
    if len(wanted) < len(rows):
        notes.append(f"Left out {counted(len(rows) - len(wanted), 'sample')} of other classes.")
    return np.array(wanted), np.array([label_of[cells[i]] for i in wanted], str), notes


def _class_key(label: str) -> str:
    return repr(float(label)) if is_plain_number(label) else fold(label).replace(" ", "")


def _chosen(
    spellings: dict[str, list[str]], classes: Sequence[str], name: str
) -> dict[str, list[str]]:
    unknown = [label for label in classes if _class_key(label) not in spellings]
    if unknown or not classes:
        known = listed(
            (alike[0] for alike in spellings.values()), 20 if len(spellings) <= 20 else 5
        )
        raise ValueError(f"{name!r} has no class {listed(unknown)}. --classes takes {known}.")
    return {key: spellings[key] for key in map(_class_key, classes)}
