"""What the rules for choosing alpha need to know of an estimator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wellposed.losses import Loss, Squared
from wellposed.tuning.folds import Sampling


@dataclass(frozen=True)
class Task:
    """Targets, one row for each separate problem, and how predictions of them are judged."""

    targets: np.ndarray
    weights: np.ndarray
    loss: Loss
    sampling: Sampling
    # Of scores and rows; high is good.
    scorer: Callable[[np.ndarray, np.ndarray], float] | None = None

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(self.weights)

    def losses(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """By alpha and sample, from scores by alpha, output and sample."""
        count, problems = len(scores), len(self.targets)
        if isinstance(self.loss, Squared):  # with no derivatives to find
            errors = scores - self.targets[:, rows]
            return np.einsum("aij,aij->aj", errors, errors) / 2
        if problems > 1 or scores.shape[1] == 1:
            y, flat = np.broadcast_to(self.targets[:, rows], scores.shape), scores.reshape(1, -1)
        else:
            y, flat = np.tile(self.targets[0, rows], count), np.hstack(list(scores))
        values = self.loss.evaluate(np.array(y).ravel(), flat)[0]
        return values.reshape(count, problems, -1).sum(axis=1)

    def errors(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each alpha, the weighted mean loss on these rows, or minus the scorer's value."""
        if self.scorer is not None:
            return -np.array([self.scorer(each, rows) for each in scores])
        return self.losses(scores, rows) @ self.weights[rows] / self.weights[rows].sum()


class Fits(ABC):
    """Models along a decreasing grid of alphas, all learned from the same rows."""

    @abstractmethod
    def scores(self, rows: np.ndarray) -> np.ndarray:
        """By alpha, output and row."""

    @abstractmethod
    def degrees_of_freedom(self) -> np.ndarray:
        """For each alpha, summed over outputs and counting intercepts."""

    def sizes(self) -> np.ndarray | None:
        """The number of features that each model selects, if it does select."""
        return None


class Family(ABC):
    """The models that one setting of an estimator gives, for any alpha and any training rows."""

    task: Task
    n_features: float  # infinite for a kernel
    has_quick_leave_one_out = False
    is_light = False  # whether several folds fit in memory at once, and gain from threads

    @abstractmethod
    def grid(self) -> tuple[np.ndarray, float]:
        """Default alphas, geometric and decreasing, and how far they may be extended."""

    @abstractmethod
    def fit(self, alphas: np.ndarray, train: np.ndarray | None = None) -> Fits:
        """On these rows, or on all. Everything learned from data is learned from them alone."""

    def size_at(self, alpha: float) -> int:
        """The number of features selected on all rows, or zero if the family does not select."""
        sizes = self.fit(np.array([alpha])).sizes()
        return 0 if sizes is None else int(sizes[0])

    def for_noise(self) -> "Family":
        """The family whose residuals estimate the noise level."""
        return self

    def revised_noise(self, variance: float) -> float:
        """The estimate from a tuned fit of `for_noise`, in the light of this family's own fits."""
        return variance

    def release(self) -> None:  # noqa: B027
        """Free what is cached for fits on all rows."""

    def leave_one_out(self, alphas: np.ndarray) -> np.ndarray:
        """Scores by alpha, output and row of `task.rows`, each learned without that row."""
        raise NotImplementedError
