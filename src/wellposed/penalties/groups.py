"""Penalties that select features in groups."""

from typing import Any, NamedTuple

import numpy as np

from wellposed import checks
from wellposed.kernels.groups import Groups, group_norm, shrink_groups
from wellposed.penalties.base import Penalty
from wellposed.penalties.grouping import Membership, locate_members, read_groups

_UNGROUPED = {"own": 1.0, "drop": np.inf, "free": 0.0}  # the weight of a feature in no group


class Layout(NamedTuple):
    """A group penalty on given features. Its groups index `columns`, which may repeat a feature.

    A feature that is in neither `columns` nor `free` is left out.
    """

    groups: Groups
    columns: np.ndarray
    free: np.ndarray  # unpenalized features
    places: np.ndarray  # of the groups among the user's; feature j on its own is -1 - j
    overlaps: bool
    l2_ratio: float


class GroupPenalty(Penalty):
    is_latent = False

    def __init__(
        self,
        groups: Any,
        weights: Any = None,
        *,
        l1_ratio: float = 0.0,
        l2_ratio: float = 0.0,
        l1_weights: Any = None,
        ungrouped: str = "own",
    ) -> None:
        self.labels, self.groups, self.skips_unknown = read_groups(groups)
        self.weights = _as_weights(weights, self.labels)
        self._set_ratios(l1_ratio, l2_ratio)
        self.l1_weights = None
        if l1_weights is not None:
            self.l1_weights = checks.as_vector(l1_weights, "l1_weights")
            checks.check_nonnegative(self.l1_weights, "l1_weights")
        if not isinstance(ungrouped, str) or ungrouped not in _UNGROUPED:
            raise ValueError(f"ungrouped is {ungrouped!r}, but must be 'own', 'drop' or 'free'")
        self.ungrouped = ungrouped

    def _set_ratios(self, l1_ratio: float, l2_ratio: float) -> None:
        self.l1_ratio = checks.as_number(l1_ratio, "l1_ratio", 0, 1)
        self.l2_ratio = checks.as_number(l2_ratio, "l2_ratio", 0, 1)
        if self.l2_ratio == 1 or self.l1_ratio + self.l2_ratio > 1:
            raise ValueError("l2_ratio must be below 1, and l1_ratio + l2_ratio at most 1")

    def membership(self, n_features: int, names: Any = None) -> Membership:
        """The columns of each group."""
        return locate_members(self.labels, self.groups, n_features, names, self.skips_unknown)

    def layout(self, n_features: int, names: Any = None) -> Layout:
        given = self.membership(n_features, names)
        alone = np.flatnonzero(np.bincount(given.members, minlength=n_features) == 0)
        weights = np.sqrt(given.sizes) if self.weights is None else self.weights
        weights = np.concatenate([weights, np.full(len(alone), _UNGROUPED[self.ungrouped])])
        places = np.concatenate([np.arange(len(given.sizes)), -1 - alone])
        owners = np.arange(len(weights)).repeat(np.append(given.sizes, np.ones(len(alone), int)))
        members = np.concatenate([given.members, alone])
        l1s = np.ones(n_features) if self.l1_weights is None else self.l1_weights
        checks.check_length(l1s, "l1_weights", n_features, "feature")
        l1s = l1s * self.l1_ratio

        def marked(entries: np.ndarray) -> np.ndarray:
            return np.bincount(members[entries], minlength=n_features) > 0

        # A latent feature takes the cheapest of its groups; otherwise it pays in all of them.
        barred, share = np.isinf(weights), max(1 - self.l1_ratio - self.l2_ratio, 0.0)
        weights = np.where(barred, 0.0, weights) * share
        barred, costless = barred[owners], weights[owners] == 0
        if self.is_latent:
            dropped, free = barred, marked(costless & ~barred)
        else:
            dropped, free = marked(barred)[members], ~marked(barred | ~costless)
        free &= (l1s == 0) & (self.l2_ratio == 0)
        free[alone] |= self.ungrouped == "free"
        kept = ~(dropped | free[members])
        members, sizes = members[kept], np.bincount(owners[kept], minlength=len(weights))
        order = np.flatnonzero(sizes)
        overlaps = not self.is_latent and np.bincount(members, minlength=1).max() > 1
        columns, rows = members, np.arange(len(members))
        if overlaps:  # small groups first, which makes one sweep exact for a tree
            order = order[np.argsort(sizes[order], kind="stable")]
            columns, rows = np.unique(members, return_inverse=True)
            rows = rows[np.argsort(sizes[owners[kept]], kind="stable")]
        groups = Groups(*Membership.of_sizes(sizes[order], rows), weights[order], l1s[columns])
        return Layout(
            groups, columns, np.flatnonzero(free), places[order], bool(overlaps), self.l2_ratio
        )

    def _on_features(self, coef: Any) -> tuple[Layout, np.ndarray]:
        coef = checks.as_floats(coef, "coef")
        return self.layout(len(coef)), coef.reshape(len(coef), -1)

    def value(self, coef: Any) -> float:
        layout, rows = self._on_features(coef)
        if np.delete(rows, np.concatenate([layout.columns, layout.free]), axis=0).any():
            return np.inf
        parts = self._parts(layout, rows, 0.0)
        return group_norm(layout.groups, parts) + self.l2_ratio * float(np.sum(parts**2)) / 2

    def prox(self, coef: Any, step: float) -> np.ndarray:
        (layout, rows), step = self._on_features(coef), checks.as_number(step, "step", 1e-300)
        result = np.zeros(rows.shape)
        np.add.at(result, layout.columns, self._parts(layout, rows, step))
        result[layout.free] = rows[layout.free]
        return result.reshape(np.shape(coef))

    def _parts(self, layout: Layout, rows: np.ndarray, step: float) -> np.ndarray:
        """The prox, or at step 0 the coefficients, with one row for each of `layout.columns`."""
        if step == 0:
            return rows[layout.columns]
        shares = np.zeros((len(layout.groups.members), rows.shape[1]))
        shrunk = shrink_groups(layout.groups, rows[layout.columns], step, shares, 100_000)
        return shrunk / (1 + step * self.l2_ratio)


class GroupL2(GroupPenalty):
    """The group lasso, `sum(weights[g] * |b[group g]|)`, whose zeros are a union of groups.

    Parameters
    ----------
    groups : lists of column numbers or feature names, a dict of such lists, or the path of a
        `.gmt` file, whose genes need not all be features. Groups may overlap.
    weights : one for each group, or a dict; by default the square root of its size. Weight 0
        takes a group's term away, and `inf` leaves its features out.
    l1_ratio, l2_ratio : the shares of `sum(l1_weights * |b|)` (the sparse-group lasso) and of
        `|b|^2 / 2` (the group elastic net). The sum over groups has the remaining share.
    ungrouped : a feature in no group is a group of its `"own"`, is left out (`"drop"`), or is
        unpenalized (`"free"`).

    With several outputs, a group spans all of them.

    >>> GroupL2([[0, 1], [2]], weights=[1, 2]).value([3.0, 4.0, -1.0])
    7.0
    """


class LatentGroupL2(GroupPenalty):
    """The least `sum(weights[g] * |part g|)` over parts that lie in their groups and sum to b.

    The selected features are a union of groups. The parameters are those of `GroupL2`, and the
    L1 and L2 terms apply to the parts.

    >>> round(LatentGroupL2([[0, 1], [1, 2]], weights=[1, 1]).value([3.0, 4.0, 0.0]), 9)
    5.0
    """

    is_latent = True

    def _parts(self, layout: Layout, rows: np.ndarray, step: float) -> np.ndarray:
        """By the method of multipliers, which alternates between the parts and their sums."""
        columns, counts = layout.columns, np.bincount(layout.columns, minlength=len(rows))
        unit = np.abs(rows).max() / max(layout.groups.weights.max(initial=0.0), 1.0) or 1.0
        parts, shift = np.zeros((len(columns), rows.shape[1])), 0 * rows[columns]
        for _ in range(100_000):
            sums = np.zeros(rows.shape)
            np.add.at(sums, columns, parts - shift)
            fitting = parts - shift + (rows - sums)[columns] / (counts[columns, None] + step / unit)
            before = parts
            parts = shrink_groups(layout.groups, fitting + shift, unit, 0 * parts, 1)
            parts /= 1 + unit * self.l2_ratio
            shift += fitting - parts
            if np.abs([fitting - parts, parts - before]).max(initial=0.0) <= 1e-13 * unit:
                break
        return parts


class RowL2(GroupPenalty):
    """`sum(weights[j] * |b[j, :]|)` for features by tasks: all tasks select the same features.

    Weights default to one. See `GroupL2` for the ratios.

    >>> RowL2().value([[3.0, 4.0], [0.0, 1.0]])
    6.0
    """

    l1_weights, ungrouped = None, "own"

    def __init__(
        self, weights: Any = None, *, l1_ratio: float = 0.0, l2_ratio: float = 0.0
    ) -> None:
        self.weights = _as_weights(weights, None)
        self._set_ratios(l1_ratio, l2_ratio)

    def membership(self, n_features: int, names: Any = None) -> Membership:
        if self.weights is not None:
            checks.check_length(self.weights, "weights", n_features, "feature")
        return Membership(np.arange(n_features + 1), np.arange(n_features))


def _as_weights(weights: Any, labels: list[Any] | None) -> np.ndarray | None:
    if weights is None:
        return None
    if isinstance(weights, dict) and labels is not None:
        if missing := [label for label in labels if label not in weights]:
            raise ValueError(f"weights has no entry for group {checks.some(missing)}")
        weights = [weights[label] for label in labels]
    weights = checks.as_vector(weights, "weights")
    if labels is not None and len(weights) != len(labels):
        raise ValueError(f"weights has {len(weights)} entries, but there are {len(labels)} groups")
    checks.reject(~(weights >= 0), weights, "weights", "zero, positive or inf")
    return weights
