"""Choosing alpha by a named rule, among one or several families of models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed.losses import Quantile, Squared
from wellposed.tuning import criteria
from wellposed.tuning.cross_validation import Curve, cross_validate, extend
from wellposed.tuning.family import Family
from wellposed.tuning.folds import Fold

RULES = ("cv", "cv-1se", "loo", "gcv", *criteria.PENALIZED_LIKELIHOODS, "discrepancy", "balancing")
_KEPT_SCORES = 2**24  # held-out scores of all alphas; beyond this the chosen alpha is refitted
_MOST_REFITS = 5000  # for leave-one-out without a closed form


@dataclass(frozen=True)
class Choice:
    curve: Curve
    index: int
    held_out: np.ndarray | None = None  # outputs by samples, NaN where no fold tested one

    @property
    def alpha(self) -> float:
        return float(self.curve.grid[self.index])


class Chooser:
    """Families share the folds and the noise level, so that their curves can be compared."""

    def __init__(
        self,
        rule: str,
        alphas: np.ndarray | None,
        cv: Any,
        rng: np.random.Generator,
        variance: float | None,
    ) -> None:
        if rule not in RULES:
            raise ValueError(
                f"alpha is {rule!r}, but must be a number or one of auto, {', '.join(RULES)}"
            )
        self.rule, self.alphas, self.cv, self.rng, self.variance = rule, alphas, cv, rng, variance
        self._folds: list[Fold] = []

    def choose(self, family: Family) -> Choice:
        rule, task = self.rule, family.task
        grid, floor = family.grid() if self.alphas is None else (self.alphas, np.inf)
        if rule == "loo" and _is_quick(family):
            return _leave_one_out(family, grid)
        if rule in ("cv", "cv-1se", "loo"):
            return self._cross_validate(family, grid, floor)
        if task.scorer is not None:
            raise ValueError(f"scoring applies to 'cv', 'cv-1se' and 'loo', not to {rule!r}")
        is_squared = isinstance(task.loss, Squared)
        has_deviance = task.loss.is_likelihood or isinstance(task.loss, Quantile)
        if not (is_squared or (has_deviance and rule in criteria.PENALIZED_LIKELIHOODS)):
            raise ValueError(
                f"alpha={rule!r} is not defined for the {task.loss.name} loss; use 'cv'"
            )
        has_scale = not task.loss.is_likelihood
        if has_scale and rule != "gcv" and self.variance is None:
            self.variance = self._noise_variance(family.for_noise())
            if not _has_room(family):
                self.variance = family.revised_noise(self.variance)
        variance, p = self.variance if has_scale and self.variance else 1.0, family.n_features

        def evaluate(alphas: np.ndarray) -> Curve:
            fit = criteria.statistics(family, alphas)
            if rule == "gcv":
                values = criteria.generalized_cross_validation(fit, p)
            elif rule in criteria.PENALIZED_LIKELIHOODS:
                values = criteria.penalized_likelihood(rule, fit, p, variance)
            else:
                values = np.abs(fit.deviances / fit.n - variance)
            return Curve(alphas, values, np.zeros(len(alphas)))

        curve = extend(evaluate, grid, floor)
        if rule != "balancing":
            return Choice(curve, curve.best[0])
        ratios = criteria.imbalance(criteria.statistics(family, curve.grid), p, variance)
        return Choice(Curve(curve.grid, ratios, curve.standard_errors), int(np.argmax(ratios <= 1)))

    def _noise_variance(self, family: Family) -> float:
        """From the residuals of least squares if there is room, or else of a tuned fit."""
        if _has_room(family):
            alphas = np.zeros(1)
        else:
            rule = "loo" if _is_quick(family) else "cv"
            pilot = Chooser(rule, None, self.cv, self.rng, None).choose(family)
            alphas = pilot.curve.grid[: pilot.index + 1]
        fits = family.fit(alphas)
        fit = criteria.statistics(family, alphas, fits)
        last = max(np.flatnonzero(fit.dof <= fit.n / 2), default=0)
        if isinstance(loss := family.task.loss, Quantile):
            task, rows = family.task, family.task.rows
            errors = task.targets[:, rows] - fits.scores(rows)[last]
            weights = np.tile(task.weights[rows], len(errors))
            least = 1e-12 * np.median(np.abs(task.targets)) + 1e-200
            return max(loss.dispersion(errors.ravel(), weights, fit.dof[last]), least)
        least = 1e-24 * np.var(family.task.targets) + 1e-200  # for data without noise
        return max(fit.deviances[last] / max(fit.n - fit.dof[last], 1), least)

    def _cross_validate(self, family: Family, grid: np.ndarray, floor: float) -> Choice:
        task, n = family.task, len(family.task.weights)
        if not self._folds:
            self._folds = (
                _each_left_out(family)
                if self.rule == "loo"
                else task.sampling.folds(np.arange(n), self.cv, self.rng, task.weights)
            )
        kept: dict[tuple[int, float], np.ndarray] = {}

        def held_out_errors(fold: Fold, alphas: np.ndarray) -> np.ndarray:
            scores = family.fit(alphas, fold.train).scores(fold.test)
            if len(grid) * scores.shape[1] * n <= _KEPT_SCORES:
                kept.update(
                    {(id(fold), alpha): each for alpha, each in zip(alphas.tolist(), scores)}
                )
            return task.errors(scores, fold.test)

        curve = cross_validate(
            held_out_errors, self._folds, task.weights, grid, floor, in_threads=family.is_light
        )
        index = (curve.within_one_standard_error if self.rule == "cv-1se" else curve.best)[0]
        alpha = curve.grid[index : index + 1]
        parts = [
            kept[key]
            if (key := (id(fold), alpha[0])) in kept
            else family.fit(alpha, fold.train).scores(fold.test)[0]
            for fold in self._folds
        ]
        rows = np.concatenate([fold.test for fold in self._folds])
        counts = np.bincount(rows, minlength=n)
        sums = np.array([np.bincount(rows, output, n) for output in np.hstack(parts)])
        return Choice(curve, index, np.where(counts > 0, sums / np.maximum(counts, 1), np.nan))


def _has_room(family: Family) -> bool:
    """Whether least squares on all features leaves enough residuals to measure the noise."""
    return 2 * (family.n_features + 1) <= len(family.task.rows)


def _is_quick(family: Family) -> bool:
    """Whether leave-one-out has a closed form."""
    return family.has_quick_leave_one_out and family.task.sampling.groups is None


def _each_left_out(family: Family) -> list[Fold]:
    task = family.task
    rows, units = task.rows, task.sampling.units(task.rows)
    if task.scorer is not None:
        raise ValueError("scoring needs folds of several samples here: use alpha='cv'")
    if not 1 <= units.max() < _MOST_REFITS:
        raise ValueError(
            f"alpha='loo' refits once for each of {units.max() + 1} sample(s), "
            f"and takes 2 to {_MOST_REFITS}; use 'cv'"
        )
    return [Fold(rows[units != unit], rows[units == unit]) for unit in range(units.max() + 1)]


def _leave_one_out(family: Family, grid: np.ndarray) -> Choice:
    task, rows = family.task, family.task.rows
    if len(rows) < 2:
        raise ValueError("cannot cross-validate: the data have only 1 sample")
    shares, curves, best = task.weights[rows] / task.weights.sum(), list[Curve](), np.empty(0)
    n_batches = min(1 + len(grid) * task.targets.size // _KEPT_SCORES, len(grid))
    for alphas in np.array_split(grid, n_batches):
        scores = family.leave_one_out(alphas)
        losses = task.losses(scores, rows)
        means = losses @ shares
        spread = np.sqrt((losses - means[:, None]) ** 2 @ shares / (len(rows) - 1))
        if task.scorer:
            means, spread = task.errors(scores, rows), 0 * spread
        curves.append(Curve(alphas, means, spread))
        if Curve.joined(curves).best[0] >= sum(len(each.grid) for each in curves[:-1]):
            best = scores[curves[-1].best[0]]
    curve, held_out = Curve.joined(curves), np.full(task.targets.shape, np.nan)
    held_out[:, rows] = best
    return Choice(curve, curve.best[0], held_out)
