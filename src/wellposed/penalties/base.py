"""What the proximal solver asks of a penalty. Subclass `Norm` or `Penalty` to add your own.

`coef` is a vector, or features by outputs if there are several outputs.
"""

import reprlib
from typing import Any

import numpy as np


class Penalty:
    """Any penalty that is least at zero and has a proximal map: define `value` and `prox`.

    A convex one that also defines `conjugate` gets a duality gap. Without it a fit is only
    stationary: its status is `"heuristic"` and its gap NaN.

    >>> class Box(Penalty):
    ...     def value(self, coef):
    ...         return 0.0 if abs(coef).max() <= 1 else np.inf
    ...     def prox(self, coef, step):
    ...         return coef.clip(-1, 1)
    ...     def conjugate(self, pulls):
    ...         return abs(pulls).sum()
    >>> import wellposed as wp
    >>> fit = wp.solve([[1, 0], [-1, 0], [0, 1], [0, -1]], [5, 1, 3.2, 2.8], Box(), alpha=1)
    >>> fit.coef.round(3), fit.status
    (array([1. , 0.2]), 'optimal')
    """

    def __init_subclass__(cls) -> None:
        """A built-in penalty has solvers of its own, which would ignore other methods."""

        def is_ours(thing: Any) -> bool:
            return thing.__module__.startswith("wellposed.")

        parents = [each for each in cls.__mro__ if is_ours(each) and each.__module__ != __name__]
        if parents and not (is_ours(cls.value) and is_ours(cls.prox)):
            raise TypeError(
                f"{cls.__name__} replaces the value or prox of {parents[0].__name__}, which its "
                "solvers would ignore. Subclass Norm or Penalty, and call it from there"
            )

    def value(self, coef: Any) -> float:
        """The penalty at these coefficients."""
        raise NotImplementedError(f"{type(self).__name__} must define value(coef)")

    def prox(self, coef: Any, step: float) -> np.ndarray:
        """The b that minimizes `|b - coef|^2 / 2 + step * value(b)`."""
        raise NotImplementedError(f"{type(self).__name__} must define prox(coef, step)")

    def conjugate(self, pulls: np.ndarray) -> float | None:
        """The largest `sum(pulls * b) - value(b)`, which must be finite; None if it is unknown."""
        return None

    def free_directions(self, n_features: int) -> np.ndarray:
        """Rows that can be added to the coefficients without changing the penalty."""
        return np.empty((0, n_features))

    def __repr__(self) -> str:
        settings = [f"{name}={reprlib.repr(value)}" for name, value in vars(self).items()]
        return f"{type(self).__name__}({', '.join(settings)})"


class Norm(Penalty):
    """A convex penalty that doubles when the coefficients do: define `value` and `prox`.

    That is enough for a path and a duality gap.

    >>> class Length(Norm):
    ...     def value(self, coef):
    ...         return np.linalg.norm(coef)
    ...     def prox(self, coef, step):
    ...         return coef * (1 - step / max(self.value(coef), step))
    >>> round(Length().dual_norm(np.array([3.0, 4.0])), 9)
    5.0
    """

    def dual_norm(self, pulls: np.ndarray) -> float:
        """The least step whose `prox` is zero. Override this where it has a closed form.

        `pulls` has no part along the free directions, apart from rounding.
        """
        level, left = 0.0, pulls
        for _ in range(100):  # Newton's method, which rises to the answer
            value = self.value(left)
            if not value < np.inf:  # outside a constraint: take the nearest point inside
                left = self.prox(pulls, 1e-300)
                value = self.value(left)
            if value == 0:
                return float(level)
            level = max(np.vdot(pulls, left) / value, level) * (1 + 1e-13) + 1e-300
            left = self.prox(pulls, level)
        return np.inf


def has_duality_gap(penalty: Penalty) -> bool:
    return isinstance(penalty, Norm) or type(penalty).conjugate is not Penalty.conjugate


def norm_gap(
    loss: float, value: float, gain: float, alpha: float, level: float, is_squared: bool = True
) -> float:
    """The duality gap of `loss + alpha * value` at the residual, shrunk until it is feasible.

    `gain` is `sum(pulls * coef)`, and `level` bounds both alpha and the pulls' dual norm.
    """
    scale = alpha / level
    return (1 - scale) ** (2 if is_squared else 1) * loss + alpha * value - scale * gain
