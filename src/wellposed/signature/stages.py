"""The two stages: choose tau and the refit by cross-validation, then one list for each mu."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed.signature.training import Data, Training, supports_of
from wellposed.solvers.grid import geometric_grid
from wellposed.tuning.cross_validation import Curve, cross_validate
from wellposed.tuning.folds import Fold

# As shares of tau_max: the grid's first point, its span, and how far it may be extended.
_TAU_TOP, _TAU_SPAN, _TAU_COUNT, _TAU_FLOOR = 0.5, 0.1, 11, 1e-3


@dataclass(frozen=True)
class Settings:
    taus: np.ndarray | None  # decreasing; None for the default grid
    mus: np.ndarray  # increasing
    ridges: np.ndarray
    cv: Any
    strict: bool


@dataclass(frozen=True)
class Selection:
    """The result of both stages on one training set, in that set's standardized units."""

    training: Training
    tau: float
    ridge: float
    curve: Curve | None
    columns: np.ndarray
    supports: np.ndarray  # mus by columns
    coefs: np.ndarray  # mus by outputs by columns
    gaps: np.ndarray

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """By mu, output and sample."""
        return self.training.scores(rows, self.columns, self.coefs)


def select(data: Data, rows: np.ndarray, settings: Settings, rng: np.random.Generator) -> Selection:
    """Run both stages. Nothing outside `rows` is looked at."""
    training, mus = Training(data, rows), settings.mus
    tau, ridge, curve = _tune(training, rows, settings, rng)
    paths = training.solve(np.full(len(mus), tau), mus)
    columns, supports = supports_of(paths)
    if settings.strict:
        supports = np.logical_or.accumulate(supports)
    coefs = training.refit(columns, supports, np.array([ridge]))[:, 0]
    gaps = np.max([[point.gap for point in path] for path in paths], axis=0)
    return Selection(training, tau, ridge, curve, columns, supports, coefs, gaps)


def _tune(
    training: Training, rows: np.ndarray, settings: Settings, rng: np.random.Generator
) -> tuple[float, float, Curve | None]:
    data, grid, ridges, floor = training.data, settings.taus, settings.ridges, np.inf
    if grid is None:
        usual = geometric_grid(_TAU_TOP * training.tau_max, _TAU_COUNT, _TAU_SPAN)
        grid = training.lengthened(usual, settings.mus[0])
        floor = _TAU_FLOOR * training.tau_max * (grid[-1] / usual[-1])
    if len(grid) == len(ridges) == 1:
        return float(grid[0]), float(ridges[0]), None
    weights = data.weights(rows)

    def held_out_errors(fold: Fold, taus: np.ndarray) -> np.ndarray:
        inner = Training(data, fold.train)
        columns, supports = supports_of(inner.solve(taus, np.full(len(taus), settings.mus[0])))
        scores = inner.scores(fold.test, columns, inner.refit(columns, supports, ridges))
        squares = ((scores - data.targets[:, fold.test]) ** 2).mean(axis=-2)
        return squares @ weights[fold.test] / weights[fold.test].sum()

    folds = data.sampling.folds(rows, settings.cv, rng)
    # A chance minimum at the end would make every list several times longer for no gain.
    curve = cross_validate(
        held_out_errors,
        folds,
        weights,
        grid,
        floor,
        margin=1.0,
        in_threads=not training.view.is_remote,
    )
    return float(curve.grid[curve.best[0]]), float(ridges[curve.best[1]]), curve
