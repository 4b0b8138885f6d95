"""How estimators read numbers or classes, and turn scores back into predictions."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight

from wellposed import checks
from wellposed.estimators.base import read_classes, read_numbers, refuse_labels
from wellposed.tuning.folds import Sampling


def class_targets(classes: np.ndarray, count: int) -> np.ndarray:
    """-1 and 1 for each class against the rest. Two classes need one such output."""
    outputs = np.arange(count) if count > 2 else np.array([1])
    return np.where(classes == outputs[:, None], 1.0, -1.0)


def by_class(scores: np.ndarray) -> np.ndarray:
    """One score for each class on the last axis. Two classes come with a single score."""
    return scores if scores.shape[-1] > 1 else np.concatenate([-scores, scores], axis=-1)


class Numbers(RegressorMixin):
    """For y of one number for each sample, or of several, which are fitted separately."""

    _scores: Any  # from X to samples by outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, Sampling]:
        refuse_labels(y)
        y = None if y is None else checks.as_floats(y, "y")
        self.multi_output_ = y is not None and y.ndim == 2
        if y is not None and self.multi_output_:
            checks.check_finite(y, "y")
        targets = [
            read_numbers(column, len(weights)) for column in (y.T if self.multi_output_ else [y])
        ]
        return np.array(targets), weights, Sampling()

    def _shaped(self, by_output: np.ndarray) -> Any:
        """Drop the first axis if y was a vector."""
        return by_output if self.multi_output_ else by_output[0]

    def predict(self, X: Any) -> np.ndarray:
        """The predicted targets."""
        return self._shaped(self._scores(X).T).T


class Classes(ClassifierMixin):
    _scores: Any
    class_weight: Any

    def _read_target(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, Sampling]:
        self.classes_, classes = read_classes(y, len(weights))
        if (absent := (totals := np.bincount(classes, weights)) == 0).any():
            raise ValueError(
                f"class {checks.some(self.classes_[absent])} has a total weight of zero"
            )
        if self.class_weight == "balanced":
            weights = weights / totals[classes]
        elif self.class_weight is not None:
            factors = compute_sample_weight(self.class_weight, self.classes_)
            checks.reject(~(factors > 0), factors, "class_weight", "positive")
            weights = weights * factors[classes]
        return (
            class_targets(classes, len(self.classes_)),
            weights,
            Sampling(classes, None, self.classes_),
        )

    def _shaped(self, by_output: np.ndarray) -> Any:
        return by_output

    def decision_function(self, X: Any) -> np.ndarray:
        """One score for each class. Two classes have one, which is positive for `classes_[1]`."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of the highest score."""
        places = by_class(self._scores(X)).argmax(axis=1)
        return self.classes_[places]
