"""The one cross-validation engine: a path in each fold, on a grid that grows past its best end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wellposed.tuning.folds import Fold

_LEAST_GAIN = 1e-3  # an extension that lowers the error by less than this share is the last


@dataclass(frozen=True)
class Curve:
    """Held-out error along a decreasing grid. Further axes are those of other tuned settings."""

    grid: np.ndarray
    errors: np.ndarray
    standard_errors: np.ndarray

    @property
    def best(self) -> tuple[int, ...]:
        """The place of the least error. A tie goes to the strongest penalty."""
        least = self.errors.min()
        first = np.argmax(self.errors <= least + 1e-12 * abs(least))
        return tuple(map(int, np.unravel_index(first, self.errors.shape)))

    @property
    def within_one_standard_error(self) -> tuple[int, ...]:
        """The strongest penalty whose error is within one standard error of the least."""
        best = self.best
        errors = self.errors[(slice(None), *best[1:])]
        return int(np.argmax(errors <= self.errors[best] + self.standard_errors[best])), *best[1:]


def cross_validate(
    held_out_errors: Callable[[Fold, np.ndarray], np.ndarray],
    folds: list[Fold],
    weights: np.ndarray,
    grid: np.ndarray,
    limits: tuple[float, float] | None = None,
) -> Curve:
    """Average `held_out_errors(fold, grid)` over folds, each counting as its test samples' weight.

    With `limits`, the geometric grid is extended within them while its best point is at an end.
    """
    folds = [fold for fold in folds if weights[fold.test].any()]
    shares = np.array([weights[fold.test].sum() for fold in folds])
    shares /= shares.sum()

    def evaluate(values: np.ndarray) -> Curve:
        errors = np.stack([held_out_errors(fold, values) for fold in folds], axis=-1)
        means = errors @ shares
        spread = (errors - means[..., None]) ** 2 @ shares
        return Curve(values, means, np.sqrt(spread / max(len(folds) - 1, 1)))

    curve = evaluate(grid)
    while limits and (beyond := _beyond_best_end(curve, limits, len(grid) // 2)).size:
        before, extra = curve.errors.min(), evaluate(beyond)
        parts = (extra, curve) if beyond[0] > grid[0] else (curve, extra)
        curve = Curve(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))
        if curve.errors.min() > before - _LEAST_GAIN * abs(before):
            break
    return curve


def _beyond_best_end(curve: Curve, limits: tuple[float, float], count: int) -> np.ndarray:
    grid, best = curve.grid, curve.best[0]
    if 0 < best < len(grid) - 1 or len(grid) < 2:
        return grid[:0]
    steps = (grid[1] / grid[0]) ** np.arange(1, count + 1)
    values = grid[0] / steps[::-1] if best == 0 else grid[-1] * steps
    return values[(limits[0] <= values) & (values <= limits[1])]
