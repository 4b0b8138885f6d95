"""Working sets for any loss, by proximal Newton. The intercepts are further variables."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed.designs.sparse import SparseView, kernel_columns
from wellposed.kernels.face import empty_face
from wellposed.kernels.losses import evaluate, new_state
from wellposed.kernels.newton import Samples, Solved, solve_smooth
from wellposed.kernels.newton_steps import Block
from wellposed.kernels.optimality import Certificates, Losses, Terms, certify
from wellposed.losses import Hinge
from wellposed.solvers.hinge import HingeFit
from wellposed.solvers.points import Point, stack
from wellposed.solvers.problem import Null, Problem
from wellposed.solvers.working_set import Attempt, WorkingSet

_LARGEST_HESSIAN = 2500  # variables; conjugate gradients take over beyond
_ROUGHNESS = 0.05


class _Newton:
    """The solver for one problem. Its variables are the intercepts, then those loaded."""

    def __init__(self, problem: Problem) -> None:
        self.problem, view, statement = problem, problem.view, problem.statement
        n, rows = view.shape[0], view.rows
        offsets = (
            np.zeros((problem.outputs, n))
            if statement.offset is None
            else statement.offset[:, rows].copy()
        )
        self.samples = Samples(
            statement.loss.targets(statement.y[rows]), view.root_weights, offsets
        )
        # Adding a constant to all of a multinomial's intercepts changes nothing, so one stays put.
        self.free = np.arange(problem.outputs > 1, problem.outputs if view.centre else 0)

    def load(self, variables: np.ndarray) -> None:
        view, count = self.problem.view, len(self.free)
        outputs, columns = np.divmod(variables, view.shape[1])
        ones = np.tile(view.root_weights, (count, 1))
        self.centring = np.zeros((len(variables), self.problem.outputs))
        values: Any
        if isinstance(view, SparseView):  # columns stay uncentred; the intercepts make up for it
            values = kernel_columns(
                sparse.hstack([sparse.csc_array(ones.T), view.stored[:, columns]], "csc")
            )
            self.centring[np.arange(len(variables)), outputs] = view.offsets[columns]
        else:
            values = np.concatenate([ones, view.gather(columns)])
        own = (np.full(count, value) for value in (1.0, 0.0, -np.inf, np.inf, 0.0))
        terms = Terms(*map(np.concatenate, zip(own, self.problem.terms_of(variables))))
        self.block = Block(values, np.concatenate([self.free, outputs]), terms)

    def solve(
        self,
        coef: np.ndarray,
        intercepts: np.ndarray,
        l1s: np.ndarray,
        l2s: np.ndarray,
        null_loss: float,
        max_iter: int,
        roughness: float = 0.0,
    ) -> Attempt:
        count, tol = len(self.free), self.problem.tol
        uncentred = intercepts - coef @ self.centring
        start = np.concatenate(
            [uncentred[self.free] - (uncentred[0] if len(uncentred) > 1 else 0), coef]
        )
        face = empty_face(min(len(start), _LARGEST_HESSIAN))
        if isinstance(self.problem.statement.loss, Hinge) and max_iter:
            parts = []
            for l1, l2 in zip(l1s, l2s):
                fit = HingeFit(self.block, self.samples, face, l1, l2, null_loss, tol, max_iter)
                parts.append(fit.solve(start))
                start = parts[-1][0].coefs[0]
            solved = Solved(*map(np.concatenate, zip(*(each for each, _ in parts))))
            mismatches = np.array([mismatch for _, mismatch in parts])
        else:
            solved = Solved(
                *solve_smooth(
                    self.block, self.samples, face, start, l1s, l2s, tol, max_iter, roughness
                )
            )
            mismatches = np.zeros(len(l1s))
        losses = Losses(solved.losses, mismatches, solved.noises, 1)
        certificates = Certificates(
            *certify(*solved[:2], losses, self.block.terms, l1s, l2s, null_loss, tol)
        )
        if len(start) > _LARGEST_HESSIAN and not l1s.any():
            certificates.polished[:] = certificates.gaps <= tol
        coefs = solved.coefs[:, count:]
        intercepts = coefs @ self.centring
        intercepts[:, self.free] += solved.coefs[:, :count]
        return Attempt(coefs, intercepts, solved.residuals, losses, certificates)


class SmoothSet(WorkingSet):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._newton = _Newton(problem)
        if isinstance(problem.statement.loss, Hinge):
            targets = self._newton.samples.targets
            targets.multipliers[:] = targets.y * self.residual / problem.view.root_weights

    def begin(self, start: Point) -> None:
        super().begin(start)
        zero = np.zeros(1)
        self.residual = self._newton.solve(
            self.coef, self.intercepts, zero, zero, 0.0, 0
        ).residuals[0]

    def attempt(self, l1s: np.ndarray, l2s: np.ndarray, retry: bool) -> Attempt:
        return self._solve(l1s, l2s, 0.0)

    def sketch(self, l1s: np.ndarray, l2s: np.ndarray) -> Attempt:
        return self._solve(l1s, l2s, _ROUGHNESS)

    def _solve(self, l1s: np.ndarray, l2s: np.ndarray, roughness: float) -> Attempt:
        if not len(self.variables):
            self._newton.load(self.variables)
        limits = self.problem.null.loss, min(self.problem.max_iter, 1000), roughness
        return self._newton.solve(self.coef, self.intercepts, l1s, l2s, *limits)

    def _load(self, places: np.ndarray) -> None:
        self._newton.load(self.variables)


def fit_null(problem: Problem, guess: np.ndarray | None = None) -> Null:
    """The best intercepts alone."""
    newton, zero, view = _Newton(problem), np.zeros(1), problem.view
    samples = newton.samples
    if guess is None:
        loss = problem.statement.loss
        guess = loss.first_intercepts(samples.targets.y, view.weights, samples.offsets)
    guess = guess * view.centre
    if not isinstance(problem.statement.loss, Hinge):  # the guess is often exact
        evaluate(samples.targets, state := new_state(samples.offsets + guess[:, None]))
        residual = state.residuals * view.root_weights
        pull = np.abs(residual @ view.root_weights).max() * view.centre
        if pull <= 1e-13 * np.linalg.norm(residual):
            return Null(residual.ravel(), float(state.values @ view.weights), guess)
    elif view.centre and problem.statement.offset is None:
        signs = samples.targets.y
        masses = np.bincount(signs > 0, view.weights, 2)
        pushes = signs * masses.min() / masses[1 * (signs > 0)]  # the heavier class is at the kink
        side = np.sign(np.diff(masses).round(12))
        return Null(pushes * view.root_weights, 2 * masses.min(), side)
    newton.load(np.empty(0, np.int64))
    fit = newton.solve(np.empty(0), guess, zero, zero, 0.0, 200)
    return Null(fit.residuals[0], float(fit.losses.values[0]), fit.intercepts[0])


def check_attained(problem: Problem, point: Point, l1: float, l2: float) -> None:
    """Raise if the loss falls forever along the point's unpenalized columns."""
    loss, view, terms = problem.statement.loss, problem.view, problem.terms
    if not loss.is_likelihood:
        return
    free = l1 * terms.weights[point.variables] + l2 * terms.ridges[point.variables] == 0
    if not free.any() or np.ptp(problem.scores([point], view.rows)) < 15:
        return
    from scipy.optimize import linprog

    columns = stack(
        [point._replace(variables=point.variables[free], values=point.values[free])], view.shape[1]
    )[0]
    units = view.gather(columns) / view.root_weights / view.norms[columns, None]
    block = sparse.csr_array(np.vstack([units, np.full(view.shape[0], 1.0 * view.centre)]).T)
    matrix = sparse.block_diag([block] * problem.outputs)
    sides = [
        (0 if terms.lower[j] > -np.inf else -1, 0 if terms.upper[j] < np.inf else 1)
        for j in columns
    ]
    gains, fixed = (
        each @ matrix
        for each in loss.escapes(problem.statement.y[view.rows], problem.outputs) or ()
    )
    best = linprog(
        -gains.sum(axis=0), -gains, np.zeros(gains.shape[0]), fixed, np.zeros(fixed.shape[0]),
        bounds=[*sides, (-1, 1)] * problem.outputs,
    )  # fmt: skip
    if best.success and best.fun < -1e-5:
        what = "the zero counts from the others" if loss.name == "poisson" else "the classes"
        raise ValueError(
            f"no optimum exists: unpenalized features separate {what}, so their coefficients "
            "grow without bound. Penalize them."
        )
