"""What the solvers ask of a loss. Its arithmetic is in `kernels.losses`."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.kernels.losses import Targets, evaluate, new_state


class Loss:
    name: ClassVar[str]
    kind: ClassVar[int]
    is_likelihood: ClassVar[bool] = False  # twice the loss is a deviance

    @property
    def parameter(self) -> float:
        return 0.0

    def encode(self, y: Any, weights: np.ndarray) -> np.ndarray:
        """Check the user's targets, and return them as the kernels take them."""
        return checks.as_target(y, len(weights))

    def settled(self, y: np.ndarray, weights: np.ndarray) -> "Loss":
        """This loss, with any setting that defaults to a statistic of y filled in."""
        return self

    def n_outputs(self, y: np.ndarray) -> int:
        return 1

    def first_intercepts(
        self, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """A guess at the empty model, for weights that sum to one."""
        return np.zeros(len(offsets))

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """The target that a score predicts."""
        return scores

    def escapes(self, y: np.ndarray, outputs: int) -> tuple[Any, Any] | None:
        """If the loss can fall forever: matrices G and E over flattened scores such that it does
        so along a change d with `G @ d >= 0`, not all zero, and `E @ d = 0`."""
        return None

    def targets(self, y: np.ndarray) -> Targets:
        return Targets(self.kind, self.parameter, y, np.zeros(len(y)))

    def evaluate(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's loss, and the curvatures, for scores given as outputs by samples."""
        evaluate(self.targets(y), state := new_state(np.ascontiguousarray(scores)))
        return state.values, state.curvatures

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


def no_rows(width: int) -> Any:
    return sparse.csr_array((0, width))
