"""What `assess` returns."""

from dataclasses import dataclass

import numpy as np

LEVEL = 0.05


@dataclass(frozen=True)
class Stability:
    """Stability selection on complementary halves of the samples.

    Among the features whose frequency reaches `threshold`, the expected number of irrelevant ones
    is at most `false_selections`, if those are exchangeable and selection is no worse than chance.
    """

    frequency: np.ndarray
    threshold: float
    mean_size: float
    halves: int

    @property
    def columns(self) -> np.ndarray:
        return np.flatnonzero(self.frequency >= self.threshold)

    @property
    def false_selections(self) -> float:
        return self.mean_size**2 / ((2 * self.threshold - 1) * len(self.frequency))


@dataclass(frozen=True)
class Assessment:
    """A *model* is one mu of a signature. Other estimators have one model, and `mus` is None.

    Attributes
    ----------
    error_name : `"balanced_error"` or `"rmse"`.
    metrics : each measure, as repeats by models.
    null_errors : permutations by models: the mean error of the same repeats on shuffled targets.
    scores : held-out scores, as repeats by models by outputs by samples. Two classes have one
        output, which is above zero for `classes[1]` whatever `positive` is.
    positive : which of two classes sensitivity refers to. Specificity refers to the other.
    sample_errors : models by samples: how often each was misclassified, or its RMSE.
    frequency, null_frequency : models by features: the share of outer folds that selected each,
        with true and with shuffled targets. None if the estimator does not select.
    null_top_frequency : permutations by models by rank: the 50 highest frequencies.
    sizes : outer folds by models: the number of features selected.
    shuffled_unit : what the permutations exchanged.
    """

    mus: np.ndarray | None
    classes: np.ndarray | None
    positive: object
    folds: int
    error_name: str
    metrics: dict[str, np.ndarray]
    null_errors: np.ndarray
    shuffled_unit: str
    scores: np.ndarray
    sample_errors: np.ndarray
    sizes: np.ndarray | None
    frequency: np.ndarray | None
    null_frequency: np.ndarray | None
    null_top_frequency: np.ndarray | None
    stability: Stability | None

    @property
    def errors(self) -> np.ndarray:
        """Each model's error, averaged over repeats."""
        return self.metrics[self.error_name].mean(axis=0)

    @property
    def p_values(self) -> np.ndarray | None:
        """Each model's error against the best model of each shuffle, so any may be picked."""
        if len(self.null_errors) == 0:
            return None
        as_good = self.null_errors.min(axis=1, keepdims=True) <= self.errors * (1 + 1e-9)
        return (1 + as_good.sum(axis=0)) / (1 + len(self.null_errors))

    @property
    def p_value(self) -> float | None:
        """The permutation p-value of the whole procedure, choice of mu included."""
        return None if self.p_values is None else float(self.p_values.min())

    @property
    def beats_shuffled(self) -> bool | None:
        """Whether the p-value is at most 0.05. None if too few permutations were run to tell."""
        least = 1 / (1 + len(self.null_errors))
        if self.p_value is None or LEVEL < self.p_value <= least:
            return None
        return self.p_value <= LEVEL

    @property
    def verdict(self) -> str:
        """The result in a sentence."""
        low, high = self._spell(self.errors.min()), self._spell(self.errors.max())
        name = "RMSE" if self.classes is None else "balanced error"
        found = f"cross-validated {name} is {low}" + f" to {high}" * (low != high)
        if self.p_value is None:
            return f"Not tested against shuffled labels: {found}."
        count = len(self.null_errors)
        test = f"against {self._spell(self.null_errors.mean())} when shuffled"
        test += f" (p = {self.p_value:.2g}, {count} permutation{'s' * (count > 1)})"
        opening = {
            True: "Better than shuffled labels",
            False: "No better than shuffled labels",
            None: "Too few permutations to tell this from shuffled labels",
        }
        return f"{opening[self.beats_shuffled]}: {found}, {test}."

    def _spell(self, error: float) -> str:
        return f"{error:.3g}" if self.classes is None else f"{error:.1%}"

    def __repr__(self) -> str:
        return f"<Assessment. {self.verdict}>"
