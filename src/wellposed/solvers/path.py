"""The path driver: solve a batch of points on a working set, then clear all other columns."""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.screening import Seen, forecast, screen
from wellposed.solvers.problem import Point, Problem, leading, points_of
from wellposed.solvers.tall import is_tall, solve_tall
from wellposed.solvers.working_set import working_set


class _Pace(NamedTuple):
    points: int  # in a batch, at most
    likely: float  # the forecast correlation that admits a column, as a share of its threshold


# While the working set is small, rounds cost more than columns do; later it is the reverse.
_BOLD, _THRIFTY = _Pace(12, 0.96), _Pace(4, 0.98)
_THRIFTY_FROM = 500  # columns
_BATCH_SPAN = 0.45  # within a batch, l1 falls and l2 rises by no more than this factor
_LEAST_INTAKE = 64  # columns admitted at once; more as the support grows
_RETRIES = 3


class PathSolver:
    """Solves one problem for penalty after penalty, each from the solution before it."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.working = problem, working_set(problem)
        self._start: Point | None = problem.rest
        self._older: Seen
        self._newer: Seen

    def solve(self, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
        """One certified point for each pair of penalties. It is fastest when l1 decreases."""
        points: list[Point] = []
        if self._start is not None and is_tall(self.problem.view, len(l1s)):
            points = solve_tall(self.problem, self._start, l1s, l2s)
            self._start = points[-1] if points else self._start
        if len(points) < len(l1s):
            points += self._solve_screened(l1s[len(points) :], l2s[len(points) :])
        self.problem.warn_if_unconverged(points)
        return points

    @property
    def _pace(self) -> _Pace:
        # Each point of a batch also costs a pass over all columns, so a wide X stays bold.
        m, p = len(self.working.columns), len(self.working.inside)
        return _THRIFTY if m > max(_THRIFTY_FROM, p / 20) else _BOLD

    def _begin(self, start: Point) -> None:
        working = self.working
        if len(start.columns):
            working.admit(start.columns, np.empty(0, np.int64))
            working.coef[:] = start.values
            working.residual = working.residuals(working.coef[None])[0]
            cosines = self.problem.view.cosines(working.residual[None])
        else:
            cosines = self.problem.target_cosines
        self._older = self._newer = Seen(cosines.values[0], cosines.lengths[0], np.inf)
        self._start = None

    def _solve_screened(self, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
        if self._start is not None:
            self._begin(self._start)
        problem, working = self.problem, self.working
        points: list[Point] = []
        violators, failures, advanced = np.empty(0, np.int64), 0, True
        support = int(np.count_nonzero(working.coef))
        while (done := len(points)) < len(l1s):
            ahead = slice(done, done + (1 if failures else self._pace.points))
            near = (l1s[ahead] >= _BATCH_SPAN * l1s[done]) & (_BATCH_SPAN * l2s[ahead] <= l2s[done])
            batch = slice(done, done + leading(near))
            l1, l2 = l1s[batch], l2s[batch]
            self._admit(
                l1[-1], violators, max(_LEAST_INTAKE, support + min(support, 100)), evict=advanced
            )

            coefs = working.solve(l1, l2, retry=failures > 0)
            residuals = working.residuals(coefs)
            squares = np.einsum("ij,ij->i", residuals, residuals)
            objectives, gaps, polished, noises = problem.certify(
                working.terms, coefs, working.correlate(residuals), squares, l1, l2
            )
            solved = leading(polished | (gaps <= problem.tol) & (failures > 1))
            cleared, violators = self._clear(residuals, l1, noises)
            good = min(solved, cleared)

            points += points_of(working.columns, coefs[:good], objectives, gaps)
            resume = min(good, len(l1) - 1)
            if resume < solved or objectives[resume] <= working.objective(
                l1[resume], l2[resume]
            ) * (1 + 1e-12):
                working.coef, working.residual = coefs[resume].copy(), residuals[resume]
            advanced, support = good > 0, int(np.count_nonzero(coefs[-1]))
            failures = (0 if advanced else failures) + (solved == good < len(l1))
            if failures > _RETRIES:
                points.append(self._give_up(l1[:1], l2[:1]))
                failures = 0
        return points

    def _admit(self, l1: float, violators: np.ndarray, intake: int, evict: bool) -> None:
        """Bring in the violators, and the columns likely to enter by this l1."""
        working, least = self.working, self._pace.likely * l1
        scores, new = forecast(
            self.problem.gains,
            self._older,
            self._newer,
            l1,
            least,
            violators[: intake // 2],
            working.inside,
        )
        if len(new) > intake:
            new = new[scores[new].argpartition(-intake)[-intake:]]
        if len(new):
            # Without progress nothing leaves, so the set grows until the point is solved.
            scores = scores[working.columns]
            spare = ((working.coef == 0) & (scores <= (least if evict else -1))).nonzero()[0]
            working.admit(new, spare[scores[spare].argsort()])

    def _clear(
        self, residuals: np.ndarray, l1s: np.ndarray, noises: np.ndarray
    ) -> tuple[int, np.ndarray]:
        """Count the leading residuals that no outside column violates.

        Also returns the violators of the first residual that is not clear, worst first.
        """
        problem = self.problem
        values, lengths, error = problem.view.cosines(residuals)
        older = Seen(values[0], lengths[0], l1s[0]) if len(l1s) > 1 else self._newer
        self._older, self._newer = older, Seen(values[-1], lengths[-1], l1s[-1])

        lengths = np.maximum(lengths, 1e-200)
        error += min((noises / lengths).max(), 2.0)  # rounding noise is never a sure violation
        cleared, doubtful, violators, excess = screen(
            values, error, l1s / lengths, problem.gains, self.working.inside
        )
        if len(doubtful):
            correlations = problem.correlate(doubtful, residuals[:cleared])
            over = problem.outward(doubtful, correlations)
            over -= np.outer(l1s[:cleared] * (1 + 1e-12), problem.terms.weights[doubtful])
            over = over / problem.terms.norms[doubtful] - noises[:cleared, None]
            if (first := leading((over <= 0).all(axis=1))) < cleared:
                violating = over[first] > 0
                cleared, violators, excess = first, doubtful[violating], over[first, violating]
        return cleared, violators[np.argsort(-excess)]

    def _give_up(self, l1: np.ndarray, l2: np.ndarray) -> Point:
        """The current coefficients, with their gap over all columns."""
        problem, working = self.problem, self.working
        residual, coefs = working.residual, np.zeros((1, len(working.inside)))
        coefs[0, working.columns] = working.coef
        correlations, squares = (
            problem.view.correlate(residual)[None],
            np.array([residual @ residual]),
        )
        objectives, gaps, *_ = problem.certify(problem.terms, coefs, correlations, squares, l1, l2)
        return points_of(working.columns, working.coef[None], objectives, gaps)[0]
