"""Class probabilities from scores: `softmax(slope * score + log(share of the class))`.

The slope is fitted under the training shares. Without them, the same slope gives probabilities for
equally common classes.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from wellposed.estimators.targets import by_class


def log_probabilities(scores: np.ndarray, slope: float, offsets: Any = 0.0) -> np.ndarray:
    return log_softmax(slope * by_class(scores) + offsets, axis=-1)


def fit_slope(scores: np.ndarray, classes: np.ndarray, offsets: np.ndarray) -> float:
    """The likeliest slope for held-out scores, given as samples by outputs.

    Labels are smoothed by the rule of succession, as in Platt's method, so that a sample that
    separates perfectly does not claim certainty.
    """
    counts = np.bincount(classes, minlength=len(offsets))
    doubt = 1 / (counts[classes, None] + 2)
    labels = np.where(
        classes[:, None] == np.arange(len(counts)), 1 - doubt, doubt / (len(counts) - 1)
    )

    def deviance(log_slope: float) -> float:
        return -np.sum(labels * log_probabilities(scores, np.exp(log_slope), offsets))

    return float(np.exp(minimize_scalar(deviance, bounds=(-7, 7), method="bounded").x))
