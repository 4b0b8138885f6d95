"""Damped Gauss-Newton steps for a whole ensemble, with slopes found by regression.

Members have coordinates z on the prior's principal axes, in which the prior is standard normal.
Each step fits a linear model to their runs, and moves them toward that model's exact posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from wellposed.inverse.ensemble_space import Linearized, Noise

_EASING, _TIGHTENING = 4.0, 8.0  # of the damping, after a good step and after a bad one
_LINEAR = 0.01  # a step that the slopes foretell this well ends the damping
_PATIENCE = 5  # steps in a row that gain less than the tolerance


@dataclass(frozen=True)
class State:
    z: np.ndarray  # members by axes
    predictions: np.ndarray  # extrapolated where the run failed
    residuals: np.ndarray  # whitened
    ran: np.ndarray

    def extrapolated(self, step: np.ndarray, slopes: np.ndarray) -> "State":
        return replace(self, z=self.z + step, residuals=self.residuals + step @ slopes)

    def energy(self, level: float) -> float:
        """The mean objective less the entropy, which is least at a Gaussian posterior."""
        mean, count = self.z.mean(axis=0), len(self.z)
        spreads = linalg.svdvals(self.z - mean) / np.sqrt(count - 1)
        centre = self.residuals.mean(axis=0)
        misfit = centre @ centre + np.sum((self.residuals - centre) ** 2) / (count - 1)
        divergence = mean @ mean + np.sum(spreads**2 - 1 - 2 * np.log(spreads + 1e-300))
        return float(misfit / level**2 + divergence) / 2


def iterate(
    run: Callable[[np.ndarray, int], np.ndarray],
    start: np.ndarray,
    predictions: np.ndarray,
    data: np.ndarray,
    noise: Noise,
    max_iter: int,
    tol: float,
) -> tuple[State, float, str, int]:
    """The best ensemble, the noise level, the status and the number of iterations.

    `run` maps coordinates and the iteration's number to predictions, which are NaN if it fails.
    """
    state = State(start, predictions, noise.whiten(predictions - data), np.ones(len(start), bool))
    damping, setbacks, idle = 0.0, 0, 0
    for done in range(max_iter + 1):
        if not setbacks:
            mean, centre = state.z.mean(axis=0), state.residuals.mean(axis=0)
            inverse = linalg.pinv(state.z - mean)
            slopes = inverse @ (state.residuals - centre)
            model = Linearized(slopes, centre - mean @ slopes)
            level = noise.level(model)
            energy, full = state.energy(level), model.transport(start, level) - state.z
            hope = energy - state.extrapolated(full, slopes).energy(level)
            misfit = max(np.mean(state.residuals**2) / level**2, 1.0)
            damping = damping if done else misfit
        if idle == _PATIENCE or (done > 1 and hope <= tol * energy):
            return state, level, "heuristic", done
        if done == max_iter:
            break
        # The shift is damped, but the spread shrinks at once: a tight ensemble has truer slopes.
        shift = full.mean(axis=0)
        step = model.damped(shift, level, damping) + (full - shift) / 2 ** max(setbacks - 1, 0)
        predictions = run(state.z + step, done + 1)
        ran = np.isfinite(predictions).all(axis=1)
        # A failed member moves on with the others, and gets another try in the next iteration.
        deviations = state.predictions - state.predictions.mean(axis=0)
        predictions[~ran] = state.predictions[~ran] + step[~ran] @ inverse @ deviations
        trial = State(state.z + step, predictions, noise.whiten(predictions - data), ran)
        gain = energy - trial.energy(level) if 2 * ran.sum() > len(ran) else -np.inf
        idle = 0 if gain > tol * energy else idle + 1
        if gain > 0:
            surprise = trial.residuals - state.extrapolated(step, slopes).residuals
            is_linear = np.linalg.norm(surprise) <= _LINEAR * np.linalg.norm(step @ slopes)
            state, damping, setbacks = trial, 0.0 if is_linear else damping / _EASING, 0
        else:
            damping, setbacks = max(damping * _TIGHTENING, misfit), setbacks + 1
    return state, level, "max_iter", max_iter
