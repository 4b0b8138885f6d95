"""Which variables a structured path needs next, and the proof that it needed no others."""

from collections import deque

import numpy as np

from wellposed.designs import View
from wellposed.kernels.groups import bound_pulls
from wellposed.solvers.structured.structure import Fit, Structure

_LIKELY = 0.95  # the forecast pull that admits a variable, as a share of its threshold
_LEAST_INTAKE = 100  # variables admitted at once; more as the support grows
_LONGEST_FORECAST = 16  # in multiples of the span that it rests on


class Outlook:
    def __init__(self, view: View, structure: Structure, null_pulls: np.ndarray) -> None:
        self.view, self.structure, self.null_pulls = view, structure, null_pulls
        self.reach = np.where(view.norms > 0, view.reach, 0.0)
        self.inside = np.zeros(len(structure.columns), bool)
        self.violators, self.has_advanced = np.empty(0, np.int64), False
        self.seen: deque[tuple[float, np.ndarray, np.ndarray]] = deque(maxlen=4)

    def _forecast(self, alpha: float) -> np.ndarray:
        """Pulls are nearly linear in alpha."""
        if not self.seen:
            return self.null_pulls
        (first, *older), (last, *newer) = self.seen[0], self.seen[-1]
        share = min((last - alpha) / (first - last), _LONGEST_FORECAST) if first > last else 0.0
        pulls = newer[0].T * (newer[1] * (1 + share)) - older[0].T * (older[1] * share)
        return np.multiply(pulls, self.reach[:, None], order="C")

    def admit(self, support: np.ndarray, alpha: float) -> np.ndarray:
        """The variables for solving down to this alpha."""
        # Without progress nothing leaves, so the patch grows until the point is solved.
        wanted = self.inside & (not self.has_advanced)
        wanted[support] = wanted[self.violators] = True
        priorities = self.structure.priorities(self._forecast(alpha), _LIKELY * alpha, wanted)
        wanted[_most_urgent(priorities, wanted, len(support))] = True
        variables = self.structure.completed(wanted)
        self.inside[:], self.inside[variables], self.has_advanced = False, True, False
        return variables

    def clear(self, fits: list[Fit], alphas: np.ndarray) -> int:
        """Count the leading fits that no outside variable violates."""
        p, outputs = self.view.shape[1], len(fits[0].state.residual)
        if self.inside.all():
            return len(fits)
        residuals = np.concatenate([fit.state.residual for fit in fits])
        values, lengths, error = self.view.cosines(residuals)
        for place, fit in enumerate(fits):
            own = slice(place * outputs, (place + 1) * outputs)
            self.seen.append((alphas[place], values[own, :p], lengths[own]))
            bounds = bound_pulls(values[own], lengths[own], self.reach, error)
            priorities = self.structure.priorities(bounds, fit.level, self.inside)
            self.violators = _most_urgent(priorities, self.inside, self.inside.sum())
            if len(self.violators):
                return place
            self.has_advanced = True
        return len(fits)


def _most_urgent(priorities: np.ndarray, inside: np.ndarray, intake: int) -> np.ndarray:
    """Ties come in together, as a group's members must."""
    urgent, intake = np.flatnonzero(priorities > 1), max(intake, _LEAST_INTAKE)
    urgent = urgent[~inside[urgent]]
    if len(urgent) <= intake:
        return urgent
    return urgent[priorities[urgent] >= np.partition(priorities[urgent], -intake)[-intake]]
