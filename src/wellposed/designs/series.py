"""Infinite dictionaries of one variable, and their cut to the atoms that can be active."""

from abc import abstractmethod
from bisect import bisect_left
from copy import copy
from typing import Any, Self

import numpy as np

from wellposed import checks
from wellposed.designs.composite import Chosen
from wellposed.designs.dictionary import Dictionary, flat

_LONGEST_CUT = 2**23  # atoms that are examined


class Series(Dictionary):
    """The first `size` atoms of an endless sequence, or all of them if `size` is None.

    An infinite one has to be `cut` before it is passed as X. A subclass adds `weigh` and `tail`.
    """

    def __init__(self, inputs: Any, size: int | None) -> None:
        super().__init__(inputs, 1 if size is None else size)
        self.is_infinite = size is None

    @abstractmethod
    def weigh(self, atoms: np.ndarray) -> np.ndarray:
        """The L1 weights of these atoms, which grow along the sequence."""

    @abstractmethod
    def tail(self, atom: int) -> float:
        """A bound on `|value| / weight` for this atom and all later ones, which falls to zero."""

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        if self.is_infinite:
            raise ValueError(
                f"this {type(self).__name__} is infinite: give it a size, or use its cut(y, alpha)"
            )
        return super().shape

    @property
    def weights(self) -> np.ndarray:
        """The L1 weight of each atom, to pass to a penalty."""
        return self.weigh(np.arange(self.shape[1]))

    def __repr__(self) -> str:
        if self.is_infinite:
            return f"{type(self).__name__}({len(self):,} samples, infinite)"
        return super().__repr__()

    def first(self, size: int) -> Self:
        """The finite dictionary of this many atoms."""
        head = copy(self)
        head._hold(self.inputs, checks.as_count(size, "size", 1))
        head.is_infinite = False
        return head

    def cut(
        self,
        y: Any,
        alpha: float,
        l1_ratio: float = 1.0,
        *,
        sample_weight: Any = None,
        fit_intercept: bool = True,
    ) -> Chosen:
        """The atoms that can be active, under the squared loss, at this alpha or a larger one.

        The optimal residual is no longer than y, so an active atom has
        `alpha * l1_ratio * weight <= rms(y) * rms(atom)`. Fit the result with its `weights` and
        without `standardize`: that solution, and its duality gap, are the infinite problem's.
        """
        strength = checks.as_number(alpha, "alpha", 1e-300)
        strength *= checks.as_number(l1_ratio, "l1_ratio", 1e-300, 1)
        y = checks.as_target(y, len(self))
        weights, centre = checks.as_sample_weights(sample_weight, len(self)), bool(fit_intercept)
        target, _ = self.first(1).view(weights, centre, False).transform_target(y)
        reach = np.linalg.norm(target) * (1 + 1e-9)
        end = _LONGEST_CUT if self.is_infinite else self.size
        count = bisect_left(range(end), True, key=lambda atom: reach * self.tail(atom) < strength)
        if self.is_infinite and count == end:
            raise ValueError(
                f"at alpha={alpha:g} more than {end:,} atoms might be active; raise alpha, or let "
                "the weights grow faster"
            )
        head = self.first(max(count, 1))
        passes = reach * head.view(weights, centre, False).norms >= strength * head.weights
        return Chosen(head, np.flatnonzero(passes) if passes.any() else [0])


class IntervalSeries(Series):
    """Functions of one number in an interval."""

    def __init__(self, x: Any, size: int | None, interval: Any) -> None:
        ends = checks.as_vector(interval, "interval")
        if len(ends) != 2 or not 0 < ends[1] - ends[0] < np.inf:
            raise ValueError(f"interval is {interval!r}, but must be two finite numbers, rising")
        self.interval = tuple(ends.tolist())
        super().__init__(x, size)

    def read(self, inputs: Any) -> np.ndarray:
        """Positions along the interval, from 0 to 1."""
        x, (low, high) = super().read(inputs), self.interval
        if flat(x).shape[1] != 1:
            raise ValueError(f"x must hold one number for each sample, but has shape {x.shape}")
        x = x.ravel()
        checks.reject((x < low) | (x > high), x, "x", f"in the interval from {low:g} to {high:g}")
        return (x - low) / (high - low)
