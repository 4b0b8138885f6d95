"""Measures of held-out predictions."""

import numpy as np
from sklearn.metrics import confusion_matrix, matthews_corrcoef, r2_score, roc_auc_score

from wellposed.assessment.resampling import decide
from wellposed.estimators.targets import by_class


def measure(
    y: np.ndarray, scores: np.ndarray, is_class: bool, positive: int | None
) -> dict[str, float]:
    """For one model's scores, outputs by samples. With no positive class, classes are averaged."""
    if not is_class:
        return {"r2": r2_score(y, scores[0])}
    predicted, ranks = decide(scores), by_class(scores.T)
    counts = confusion_matrix(y, predicted)
    hits, actual, called = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    chosen = np.arange(len(counts)) if positive is None else np.array([positive])
    return {
        "sensitivity": (hits / actual)[chosen].mean(),
        "specificity": (1 - (called - hits) / (len(y) - actual))[chosen].mean(),
        "auc": np.mean([roc_auc_score(y == each, ranks[:, each]) for each in chosen]),
        "mcc": matthews_corrcoef(y, predicted),
    }
