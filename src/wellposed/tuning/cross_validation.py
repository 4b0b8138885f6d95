"""The one cross-validation engine: a path in each fold, on a grid that can grow."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wellposed import threads
from wellposed.tuning.folds import Fold

_LEAST_GAIN = 1e-3  # an extension that lowers the error by less than this share is the last
_WORTH_THREADS = 0.05  # seconds; a quicker fold is mostly Python, which threads only slow down


@dataclass(frozen=True)
class Curve:
    """Held-out error along a decreasing grid. Further axes are those of other tuned settings."""

    grid: np.ndarray
    errors: np.ndarray
    standard_errors: np.ndarray

    @staticmethod
    def joined(curves: "list[Curve]") -> "Curve":
        return Curve(*map(np.concatenate, zip(*(vars(curve).values() for curve in curves))))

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
        errors = np.moveaxis(self.errors, 0, -1)[best[1:]]
        return int(np.argmax(errors <= self.errors[best] + self.standard_errors[best])), *best[1:]


def cross_validate(
    held_out_errors: Callable[[Fold, np.ndarray], np.ndarray],
    folds: list[Fold],
    weights: np.ndarray,
    grid: np.ndarray,
    floor: float = np.inf,
    margin: float = 0.0,
    in_threads: bool = False,
) -> Curve:
    """Average `held_out_errors(fold, grid)` over folds, each counting as its test samples' weight.

    See `extend` for the rest.
    """
    shares = np.array([weights[fold.test].sum() for fold in folds])
    shares /= shares.sum()

    def evaluate(values: np.ndarray) -> Curve:
        errors = np.stack(
            _in_folds(lambda fold: held_out_errors(fold, values), folds, in_threads), -1
        )
        if np.isnan(errors).any():
            raise ValueError("the score of a fold is NaN; use fewer folds or another scorer")
        means = errors @ shares
        spread = (errors - means[..., None]) ** 2 @ shares
        return Curve(values, means, np.sqrt(spread / max(len(folds) - 1, 1)))

    return extend(evaluate, grid, floor, margin)


def _in_folds(
    function: Callable[[Fold], np.ndarray], folds: list[Fold], in_threads: bool
) -> list[np.ndarray]:
    """The first fold fills what all share, and shows whether the rest are worth threads."""
    start, first = time.perf_counter(), function(folds[0])
    is_worth = in_threads and time.perf_counter() - start > _WORTH_THREADS
    return [first, *threads.in_turns(function, folds[1:], threads.count() if is_worth else 1)]


def extend(
    evaluate: Callable[[np.ndarray], Curve], grid: np.ndarray, floor: float, margin: float = 0.0
) -> Curve:
    """The curve on a geometric grid, which grows toward `floor` while its last point is the best
    and is `margin` standard errors below the third point before it."""
    curve = evaluate(grid)
    while _still_falling(curve, margin):
        beyond = curve.grid[-1] * (grid[1] / grid[0]) ** np.arange(1, len(grid) // 2 + 1)
        if not beyond[0] >= floor:
            break
        before, curve = curve.errors.min(), Curve.joined([curve, evaluate(beyond[beyond >= floor])])
        if curve.errors.min() > before - _LEAST_GAIN * abs(before):
            break
    return curve


def _still_falling(curve: Curve, margin: float) -> bool:
    best = curve.best
    if len(curve.grid) < 4 or best[0] < len(curve.grid) - 1:
        return False
    return curve.errors[-4].min() >= curve.errors[best] + margin * curve.standard_errors[best]
