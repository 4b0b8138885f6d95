"""The steps that all estimators with an alpha share."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from wellposed import checks
from wellposed.devices import fetch
from wellposed.estimators.base import Estimator, random_generator, read_groups
from wellposed.losses import Loss
from wellposed.tuning.family import Family, Task
from wellposed.tuning.rules import Chooser


class Tuned(Estimator):
    def _task(self, X: Any, y: Any, sample_weight: Any, groups: Any, loss: Loss) -> Task:
        n, y = X.shape[0], fetch(y)
        targets, weights, sampling = self._read_target(
            y, checks.as_sample_weights(sample_weight, n)
        )
        task = Task(targets, weights, loss, sampling._replace(groups=read_groups(groups, n)))
        if self.scoring is None:
            return task
        return replace(task, scorer=self._scorer(X, np.asarray(y), weights))

    def _scorer(
        self, X: Any, y: np.ndarray, weights: np.ndarray
    ) -> Callable[[np.ndarray, np.ndarray], float]:
        """A scikit-learn scorer sees a copy of this estimator that replays held-out scores."""
        scorer, template = check_scoring(self, self.scoring), copy(self)

        def score(scores: np.ndarray, rows: np.ndarray) -> float:
            replay = copy(template)  # folds may be scored at the same time
            replay.__dict__.update(_scores=lambda *_: scores.T)
            options = {"sample_weight": weights[rows]} if np.ptp(weights[rows]) else {}
            return scorer(replay, X[rows], y[rows], **options)

        return score

    def _tune(self, families: list[Family], rule: Any) -> tuple[int, np.ndarray, int]:
        """The place of the best family, its grid, and the place in that of `alpha_`."""
        if not isinstance(rule, str):
            if len(families) > 1:
                raise ValueError(
                    "to choose among several settings, alpha must be a rule such as 'cv'"
                )
            self.alpha_ = checks.as_number(rule, "alpha")
            return 0, np.array([self.alpha_]), 0
        rule = "cv" if rule == "auto" else rule
        if len(families) > 1 and rule in ("discrepancy", "balancing"):
            raise ValueError(f"alpha={rule!r} cannot choose among several settings; use 'cv'")
        alphas, variance = self.alphas, self.noise_variance
        if alphas is not None:
            alphas = np.unique(checks.as_grid(alphas, "alphas"))[::-1]
        if variance is not None:
            variance = checks.as_number(variance, "noise_variance", 1e-200)
        chooser = Chooser(rule, alphas, self.cv, random_generator(self.random_state), variance)
        choices, best = [], 0
        for place, family in enumerate(families):
            choices.append(chooser.choose(family))
            if choices[place].curve.errors.min() < choices[best].curve.errors.min():
                best = place
            for loser in families[:best] + families[best + 1 : place + 1]:
                loser.release()
        choice, self.rule_ = choices[best], rule
        self.alpha_, self.curve_ = choice.alpha, choice.curve
        self.curves_ = [each.curve for each in choices]
        if (held_out := choice.held_out) is not None:
            self.held_out_ = held_out[0] if len(held_out) == 1 else held_out.T
        if chooser.variance is not None:
            self.noise_variance_ = chooser.variance
        return best, choice.curve.grid, choice.index


def candidates(setting: Any, name: str) -> list[Any]:
    """A setting that may be one value, or a list of values to tune."""
    values = list(setting) if isinstance(setting, list | tuple | np.ndarray) else [setting]
    if not values:
        raise ValueError(f"{name} is empty")
    return values
