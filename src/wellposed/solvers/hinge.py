"""The hinge on a working set, by the method of multipliers.

Each round smooths the hinge about the last dual point. Once few samples are near the margin, the
rounds go on with those alone, and one on all samples confirms the result.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.face import Face
from wellposed.kernels.newton import Samples, Solved, solve_smooth
from wellposed.kernels.newton_steps import Block
from wellposed.kernels.optimality import penalty_parts

_FIRST_STIFFNESS, _LAST_STIFFNESS = 2.0, 1e5
_NEAR = 0.15  # to the margin
_MANY_SAMPLES = 1000


class HingeFit(NamedTuple):
    """Its samples' multipliers are updated in place."""

    block: Block
    samples: Samples
    face: Face
    l1: float
    l2: float
    null_loss: float
    tol: float
    max_iter: int

    def solve(
        self, start: np.ndarray, stiffness: float = _FIRST_STIFFNESS, accuracy: float = 1e-2
    ) -> tuple[Solved, float]:
        """The solution, and by how much its loss exceeds the multipliers' linear bound."""
        block, samples, face, l1, l2, null_loss, tol, max_iter = self
        signs, multipliers = samples.targets.y, samples.targets.multipliers
        roots, strengths = samples.root_weights, (np.array([l1]), np.array([l2]))
        may_narrow = stiffness == _FIRST_STIFFNESS and len(signs) >= _MANY_SAMPLES
        for done in range(min(max_iter, 200)):
            smoothed = samples._replace(targets=samples.targets._replace(parameter=stiffness))
            solved = Solved(
                *solve_smooth(block, smoothed, face, start, *strengths, accuracy, max_iter, 0.0)
            )
            start, short = solved.coefs[0], 1 - signs * solved.scores[0]
            multipliers[:] = signs * solved.residuals[0] / roots
            solved.losses[0] = loss = roots**2 @ np.maximum(short, 0)
            mismatch = max(loss - roots**2 @ (multipliers * short), 0.0)
            unit = max(null_loss, loss + sum(penalty_parts(start, block.terms, l1, l2)), 1e-300)
            if mismatch <= tol / 10 * unit and accuracy <= tol:
                break
            accuracy = max(min(accuracy, mismatch / unit), tol)
            if mismatch > tol / 10 * unit:  # or else it would only magnify rounding at the kink
                stiffness = min(5 * stiffness, _LAST_STIFFNESS)
            if may_narrow and done == 1 and isinstance(block.columns, np.ndarray):
                near = (np.abs(short) < _NEAR) | (np.abs(multipliers - (short > 0)) > 1e-9)
                if 2 * len(start) < np.count_nonzero(near) < len(near) / 3:
                    narrow = self._narrowed(near, ~near & (short > 0))
                    start = narrow.solve(start, stiffness, accuracy)[0].coefs[0]
                    multipliers[near], accuracy = narrow.samples.targets.multipliers[:-1], tol
        return solved, mismatch

    def _narrowed(self, near: np.ndarray, inside: np.ndarray) -> "HingeFit":
        """The samples near the margin, and the mean of those inside it, whose loss is linear."""
        (targets, roots, offsets), columns = self.samples, self.block.columns
        root = np.linalg.norm(roots[inside]) or 1.0
        shares = inside * targets.y * roots / root
        columns = np.column_stack([columns.compress(near, axis=1), columns @ shares])
        samples = Samples(
            targets._replace(
                y=np.append(targets.y[near], 1.0),
                multipliers=np.append(targets.multipliers[near], 1.0),
            ),
            np.append(roots[near], root),
            np.append(offsets[0, near], offsets[0] @ (shares * roots) / root)[None],
        )
        return self._replace(block=self.block._replace(columns=columns), samples=samples)
