"""Splitting samples into folds that are shuffled, stratified, and keep groups together."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from wellposed.checks import as_count


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


class Sampling(NamedTuple):
    """What folds must respect: for each sample, the number of its class and of its group."""

    classes: np.ndarray | None = None
    groups: np.ndarray | None = None
    class_names: np.ndarray | None = None

    def units(self, rows: np.ndarray) -> np.ndarray:
        """Number the independent units of these rows from zero: groups, or else samples."""
        if self.groups is None:
            return np.arange(len(rows))
        return np.unique(self.groups[rows], return_inverse=True)[1]

    def scarcest(self, rows: np.ndarray) -> tuple[int, str]:
        """The fewest units that any class has among these rows, and that fact in words."""
        units, noun = self.units(rows), "sample" if self.groups is None else "group"
        if self.classes is None or self.class_names is None:
            count, owner = int(units.max()) + 1, "the data have"
        else:
            counts = self._membership(rows, units).sum(axis=0)
            count = int(counts.min())
            owner = f"class {str(self.class_names[counts.argmin()])!r} has"
        return count, f"{owner} only {count} {noun}{'s' * (count != 1)}"

    def _membership(self, rows: np.ndarray, units: np.ndarray) -> np.ndarray:
        assert self.classes is not None and self.class_names is not None
        has_class = np.zeros((units.max() + 1, len(self.class_names)), bool)
        has_class[units, self.classes[rows]] = True
        return has_class

    def folds(
        self, rows: np.ndarray, cv: Any, rng: np.random.Generator, weights: np.ndarray | None = None
    ) -> list[Fold]:
        """Split these rows. `cv` is a number of folds, a scikit-learn splitter, or its splits.

        A number is lowered to the size of the smallest class. Rows of weight zero are left out.
        """
        if not isinstance(cv, numbers.Number | str | None):
            return self._given_folds(rows, cv, weights)
        rows = rows if weights is None else rows[weights[rows] > 0]
        available, shortage = self.scarcest(rows)
        count = min(as_count(cv, "cv", 2), available)
        if count < 2:
            raise ValueError(f"cannot cross-validate: {shortage}")
        units = self.units(rows)
        order = rng.permutation(units.max() + 1)
        if self.classes is not None:  # deal the units class by class, the rarest class first
            has_class = self._membership(rows, units)
            by_rarity = has_class[:, np.argsort(has_class.sum(axis=0), kind="stable")]
            order = order[np.lexsort(~by_rarity[order].T[::-1])]
        assigned = (np.argsort(order) % count)[units]
        return [Fold(rows[assigned != fold], rows[assigned == fold]) for fold in range(count)]

    def _given_folds(self, rows: np.ndarray, cv: Any, weights: np.ndarray | None) -> list[Fold]:
        if hasattr(cv, "split"):
            classes, groups = (None if each is None else each[rows] for each in self[:2])
            cv = cv.split(np.empty((len(rows), 1)), classes, groups)
        splits = list(cv)
        try:
            folds = [Fold(rows[train], rows[test]) for train, test in splits]
        except IndexError as error:
            raise ValueError(f"cv does not fit the {len(rows)} samples to split: {error}") from None
        if weights is not None:
            folds = [Fold(*(part[weights[part] > 0] for part in fold)) for fold in folds]
        folds = [fold for fold in folds if len(fold.test)]
        if not folds or not all(len(fold.train) for fold in folds):
            raise ValueError(
                "cv must give at least one fold, with training and test samples in each"
            )
        if (groups := self.groups) is not None and any(
            np.isin(groups[test], groups[train]).any() for train, test in folds
        ):
            raise ValueError(
                "cv splits a group between training and test samples, which would leak; "
                "give a number of folds, or a splitter such as GroupKFold"
            )
        return folds
