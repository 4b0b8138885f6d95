"""Losses: the first term of `weighted mean of the loss + alpha * penalty(coef)`.

Pass one by name, or an instance where it has a setting, as in `Huber(threshold=2)`.
"""

from typing import Any

from wellposed.losses.base import Loss
from wellposed.losses.classification import Hinge, Logistic, Multinomial, SquaredHinge
from wellposed.losses.regression import Huber, Poisson, Quantile, Squared

__all__ = [
    "Hinge",
    "Huber",
    "Logistic",
    "Multinomial",
    "Poisson",
    "Quantile",
    "Squared",
    "SquaredHinge",
]

_KINDS: list[type[Loss]] = [
    Squared,
    Logistic,
    Multinomial,
    Hinge,
    SquaredHinge,
    Huber,
    Quantile,
    Poisson,
]


def as_loss(loss: Any) -> Loss:
    if isinstance(loss, Loss):
        return loss
    for kind in _KINDS:
        if isinstance(loss, str) and loss == kind.name:
            return kind()
    raise ValueError(
        f"loss is {loss!r}, but must be one of {', '.join(kind.name for kind in _KINDS)}"
    )
