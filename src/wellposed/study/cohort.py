"""A table's columns in their roles: target, training and test rows, groups and covariates."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wellposed import checks
from wellposed.designs.blocked import Blocked
from wellposed.estimators.base import NamedMatrix
from wellposed.io.reading.names import counted
from wellposed.io.table import Table, read_table
from wellposed.study.duplicates import linked_groups

_TRAIN = {"train", "training", "discovery", "learn", "learning"}
_TEST = {"test", "testing", "validation", "valid", "val", "holdout", "hold-out", "independent"}
_MOST_CODED_CLASSES = 20
_NEGATIVE = re.compile(
    "(healthy |normal )?(controls?|ctrl|ctl|normal|healthy)|negative|neg|no|none|false|absent|"
    "benign|unaffected|untreated|placebo|vehicle|sham|mock|baseline|wild ?type|wt"
)
AS_CLASSES = "The target's numbers were taken as classes; --task regression takes them as numbers."


@dataclass(frozen=True)
class Source:
    """Where the data are, and the names of the columns that are not features."""

    data: Path
    target: str
    samples: Path | None = None
    id_column: str | None = None
    drop: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None
    task: str | None = None
    split: str | None = None
    test_value: str | None = None
    groups: str | None = None
    gene_sets: Path | None = None
    covariates: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()

    def describe(self) -> dict[str, Any]:
        """These options, with each file's name and hash in place of its path."""
        options = dict(vars(self))
        for name, path in options.items():
            if isinstance(path, Path):
                options[name] = {"name": path.name, "sha256": _digest(path)}
        return options


def _digest(path: Path) -> str:
    """Of a file, or of the names and digests of all that a folder holds."""
    if path.is_dir():
        listing = "".join(f"{each.name} {_digest(each)}\n" for each in sorted(path.iterdir()))
        return hashlib.sha256(listing.encode()).hexdigest()
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class Cohort:
    """Some rows of a table, as estimators take them."""

    X: NamedMatrix
    y: np.ndarray
    samples: list[str]
    groups: np.ndarray | None
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    is_coded: bool = False  # numbers were taken as classes, though --task did not ask

    @property
    def has_classes(self) -> bool:
        return self.y.dtype.kind == "U"

    @property
    def n_missing(self) -> int:
        is_complete = isinstance(self.X.values, Blocked) or self.X.values.dtype.kind != "f"
        return 0 if is_complete else int(np.isnan(self.X.stored_values).sum())

    def rows(self, chosen: np.ndarray) -> "Cohort":
        return Cohort(
            NamedMatrix(self.X.values[chosen], self.X.columns),
            self.y[chosen],
            [self.samples[row] for row in chosen],
            None if self.groups is None else self.groups[chosen],
            {name: values[chosen] for name, values in self.covariates.items()},
            self.is_coded,
        )

    def positive_class(self, given: str | None) -> str | None:
        """The given class as the table spells it, or else the one that faces a control."""
        names = np.unique(self.y).tolist() if self.has_classes else []
        if given:
            return {name.casefold(): name for name in names}.get(given.casefold(), given)
        if len(names) != 2:
            return None
        words = [re.sub(r"[-_\s]+", " ", name.casefold()) for name in names]
        cases = [
            name
            for name, word, other in zip(names, words, words[::-1])
            if _NEGATIVE.fullmatch(other) or re.fullmatch(f"no[nt]? ?{re.escape(word)}", other)
        ]
        return cases[0] if len(cases) == 1 else None


def read_cohorts(
    source: Source, notes: list[str], implied_task: str | None = None
) -> tuple[Cohort, Cohort | None]:
    """The training samples, and the test samples if there is a split. Adds to `notes`."""
    covariates = list(dict.fromkeys(source.covariates + source.factors))
    if source.target.strip().casefold() in [name.strip().casefold() for name in covariates]:
        raise ValueError(f"the target {source.target!r} cannot also be a covariate")
    table = read_table(
        source.data,
        target=source.target,
        samples=source.samples,
        keep=dict.fromkeys(filter(None, (source.split, source.groups, *covariates))),
        drop=source.drop,
        classes=source.classes,
        id_column=source.id_column,
    )
    notes += table.notes
    groups = _complete(table, source.groups) if source.groups else None
    columns = {name: _covariate(table, name, name in source.factors, notes) for name in covariates}
    task = source.task or (None if source.classes else implied_task)
    y = _target(table, source, task, notes)
    is_coded = not source.task and y.dtype.kind == "U" and np.asarray(table.y).dtype.kind != "U"
    is_test = (
        _is_test(_complete(table, source.split), source) if source.split else np.zeros(len(y), bool)
    )
    groups = linked_groups(table, groups, is_test, notes)
    whole = Cohort(
        NamedMatrix(table.X, table.features), y, table.samples, groups, columns, is_coded
    )
    if not source.split:
        return whole, None
    train, test = whole.rows(np.flatnonzero(~is_test)), whole.rows(np.flatnonzero(is_test))
    if train.has_classes and (new := np.setdiff1d(test.y, train.y)).size:
        hint = f"\n{AS_CLASSES}" * is_coded
        raise ValueError(f"these classes have test samples only: {checks.some(new)}{hint}")
    return train, test


def _complete(table: Table, name: str) -> np.ndarray:
    values = table.columns[name]
    if (empty := np.flatnonzero(values == "")).size:
        raise ValueError(
            f"column {name!r} is empty for {checks.some(table.samples[row] for row in empty)}"
        )
    return values


def _target(table: Table, source: Source, task: str | None, notes: list[str]) -> np.ndarray:
    """Text for classes, and floats for a numeric target."""
    y, name = table.y, repr(source.target)
    assert y is not None
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2 and source.classes:
        raise ValueError("--classes must name at least two classes")
    if len(values) < 2:
        raise ValueError(f"the target {name} is {values[0]} for every sample")
    if y.dtype.kind == "U":
        if source.task == "regression":
            raise ValueError(f"the target {name} holds text, such as {checks.some(values, 3)}")
        return y
    coded = len(values) == 2 or (
        len(values) <= _MOST_CODED_CLASSES and (values % 1 == 0).all() and np.median(counts) >= 3
    )
    if task == "regression" or not (coded or task):
        return y
    if not task and len(values) > 2:
        notes.append(
            f"The {len(values)} values of {name} are taken as classes; "
            "--task regression takes them as numbers."
        )
    return np.array([f"{value:.15g}" for value in y])


def _is_test(values: np.ndarray, source: Source) -> np.ndarray:
    words = np.char.lower(values)
    found = checks.some(np.unique(values))
    if source.test_value is not None:
        is_test = words == source.test_value.strip().lower()
    elif set(words) <= _TRAIN | _TEST:
        is_test = np.isin(words, list(_TEST))
    else:
        raise ValueError(
            f"column {source.split!r} holds {found}, not train and test; "
            "say which marks the test samples with --test-value"
        )
    if is_test.all() or not is_test.any():
        raise ValueError(
            f"column {source.split!r} must mark both training and test samples, but holds {found}"
        )
    return is_test


def _covariate(table: Table, name: str, is_factor: bool, notes: list[str]) -> np.ndarray:
    cells = table.columns[name]
    given = cells[cells != ""]
    if is_factor or np.count_nonzero(~np.isnan(_numbers(given))) <= len(given) / 2:
        values = as_categories(cells)
        kind = counted(len(set(values) - {""}), "category", "categories")
    else:
        values, kind = as_numbers(table, name), "a number"
    missing = f", with the mean for {len(cells) - len(given)} missing" * (len(given) < len(cells))
    notes.append(f"Covariate {name!r} enters as {kind}{missing}.")
    return values


def _numbers(cells: np.ndarray) -> np.ndarray:
    return pl.Series(cells).cast(float, strict=False).to_numpy()


def as_numbers(table: Table, name: str) -> np.ndarray:
    """A kept column as floats, with NaN where it is empty."""
    cells = table.columns[name]
    values = _numbers(cells)
    if (stray := np.flatnonzero(np.isnan(values) & (cells != ""))).size:
        raise ValueError(
            f"covariate {name!r} holds numbers, but is {str(cells[stray[0]])!r} "
            f"for sample {table.samples[stray[0]]!r}"
        )
    return values


def as_categories(cells: np.ndarray) -> np.ndarray:
    """Categories that differ only by letter case, or as 1 and 1.0 do, are one."""
    spelled = zip(cells.tolist(), _numbers(cells))
    return np.array(
        [cell.lower() if np.isnan(number) else f"{number:.15g}" for cell, number in spelled]
    )
