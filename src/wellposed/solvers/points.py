"""Solutions as the solvers pass them on: sparse, and in a view's units."""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.optimality import Certificates
from wellposed.kernels.sparse import nonzero_entries


class Point(NamedTuple):
    """The nonzero coefficients of one solution, in order of variable, and its certificate."""

    variables: np.ndarray
    values: np.ndarray
    intercepts: np.ndarray  # one for each output, at the means of the view
    objective: float = np.nan
    gap: float = np.nan

    def within(self, columns: np.ndarray, n_features: int) -> "Point":
        """Renumbered for a design of these sorted columns, which hold its support."""
        outputs, used = np.divmod(self.variables, n_features)
        return self._replace(variables=outputs * len(columns) + columns.searchsorted(used))

    def beyond(self, columns: np.ndarray, n_features: int) -> "Point":
        """The reverse of `within`."""
        outputs, places = np.divmod(self.variables, len(columns))
        return self._replace(variables=outputs * n_features + columns[places])


def point_of(coef: np.ndarray, intercept: float, objective: float, gap: float) -> Point:
    """From a coefficient for every feature."""
    return Point(coef.nonzero()[0], coef[coef != 0], np.array([intercept]), objective, gap)


def leading(flags: np.ndarray) -> int:
    """How many flags are true before the first false one."""
    return [*flags.tolist(), False].index(False)


def points_of(
    variables: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray, certificates: Certificates
) -> list[Point]:
    """One point for each row of `coefs`, a matrix over these variables."""
    used, values, starts = nonzero_entries(
        variables, variables.argsort(), np.ascontiguousarray(coefs)
    )
    ends = starts.tolist()
    rest = zip(intercepts, certificates.objectives.tolist(), certificates.gaps.tolist())
    return [
        Point(used[start:end], values[start:end], *each)
        for start, end, each in zip(ends, ends[1:], rest)
    ]


def stack(points: list[Point], n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns that any point uses, and coefficients by point, output and such column."""
    outputs, used = np.divmod(np.concatenate([point.variables for point in points]), n_features)
    places = np.zeros(n_features, np.int64)
    places[used] = 1
    columns = places.nonzero()[0]
    places[columns] = np.arange(len(columns))
    coefs = np.zeros((len(points), len(points[0].intercepts), len(columns)))
    rows = np.repeat(np.arange(len(points)), [len(point.values) for point in points])
    coefs[rows, outputs, places[used]] = np.concatenate([point.values for point in points])
    return columns, coefs
