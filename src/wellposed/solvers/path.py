"""The path driver: solve a batch of points on a working set, then clear all other columns."""

from typing import NamedTuple

import numpy as np

from wellposed.designs.sparse import SparseView
from wellposed.kernels.screening import Seen, anchors_of, first_violated, forecast, screen
from wellposed.solvers.factored import FactoredSet, is_factored
from wellposed.solvers.least_squares import DenseSet, SparseSet
from wellposed.solvers.points import Point, leading, points_of
from wellposed.solvers.problem import Problem, warn_of_gaps
from wellposed.solvers.smooth import SmoothSet, check_attained
from wellposed.solvers.stages import Stages
from wellposed.solvers.tall import is_tall, solve_tall
from wellposed.solvers.working_set import Attempt, WorkingSet


class _Pace(NamedTuple):
    points: int  # in a batch, at most
    likely: float  # the forecast correlation that admits a column, as a share of its threshold


# While the working set is small, rounds cost more than columns do; later it is the reverse.
_BOLD, _THRIFTY = _Pace(12, 0.96), _Pace(4, 0.98)
_THRIFTY_FROM = 500  # columns
_BATCH_SPAN = 0.45  # within a batch, l1 falls and l2 rises by no more than this factor
_LEAST_INTAKE = 64  # columns admitted at once; more as the support grows
_RETRIES = 3
_ANCHORS = 4  # residuals of a batch that stand for all of it
_MOST_STRAY = 0.7  # in standard deviations of a chance correlation; more leaves too many in doubt


def _working_set(problem: Problem, is_ridge: bool) -> WorkingSet:
    view = problem.view
    # With no signs to find, Newton's one long run of conjugate gradients beats sparse descent.
    if not problem.is_least_squares or (is_ridge and isinstance(view, SparseView)):
        return SmoothSet(problem)
    if is_factored(problem):
        return FactoredSet(problem)
    return SparseSet(problem, view) if isinstance(view, SparseView) else DenseSet(problem)


class PathSolver:
    """Solves one problem for penalty after penalty, each from the solution before it."""

    def __init__(self, problem: Problem, start: Point | None = None) -> None:
        self.problem = problem
        self._start: Point | None = start or problem.rest
        self._stages: Stages | None = None
        self._residuals: list[np.ndarray] | None = None  # of all points, if they are wanted
        self.working: WorkingSet
        self._older: Seen
        self._newer: Seen

    def solve(self, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
        """One certified point for each pair of penalties. It is fastest when l1 decreases."""
        problem, points = self.problem, []
        if self._start is not None and is_tall(problem, len(l1s)):
            problem.rounds += 1
            points = solve_tall(problem, self._start, l1s, l2s)
            self._start = points[-1] if points else self._start
        if len(points) < len(l1s):
            solve = self._solve_in_stages if problem.view.is_remote else self._solve_screened
            points += solve(l1s[len(points) :], l2s[len(points) :])
        check_attained(problem, points[-1], l1s[-1], l2s[-1])
        remedy = f"Raise max_iter (now {problem.max_iter}); if that changes nothing, "
        remedy += "X is too ill-conditioned for so small a penalty."
        warn_of_gaps([point.gap for point in points], problem.tol, remedy)
        return points

    def _solve_in_stages(self, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
        def solve_held(
            problem: Problem, start: Point, *strengths: np.ndarray
        ) -> tuple[list[Point], np.ndarray]:
            solver = PathSolver(problem, start)
            solver._residuals = []
            return solver._solve_screened(*strengths), np.concatenate(solver._residuals)

        self._stages = self._stages or Stages(
            self.problem, self._start or self.problem.rest, solve_held
        )
        return self._stages.solve(l1s, l2s)

    def residual_at(self, l1: float, l2: float) -> np.ndarray:
        """The residual of one more solution."""
        (point,) = self._solve_screened(np.array([l1]), np.array([l2]))
        check_attained(self.problem, point, l1, l2)
        return self.working.residual

    @property
    def _pace(self) -> _Pace:
        # Each round also costs some work on every column, so a wide X with few rows stays bold.
        m, p, n = len(self.working.variables), len(self.working.inside), self.problem.view.shape[0]
        is_dear = m > p / 20 or (m * m * n > 3000 * p and isinstance(self.working, DenseSet))
        is_dear |= isinstance(self.working, SparseSet) and m > 2 * _THRIFTY_FROM
        return _THRIFTY if m > _THRIFTY_FROM and is_dear else _BOLD

    def _begin(self, start: Point, is_ridge: bool) -> None:
        problem, self.working = self.problem, _working_set(self.problem, is_ridge)
        if len(start.variables):
            self.working.begin(start)
            cosines = problem.matrix.cosines(self.working.residual[None])
        else:
            cosines = problem.null_cosines
        self._older = self._newer = Seen(cosines.values[0], cosines.lengths[0], np.inf)
        self._start = None

    def _solve_screened(self, l1s: np.ndarray, l2s: np.ndarray) -> list[Point]:
        is_ridge = bool(l1s[0] == 0 < l2s[-1])  # then every variable will be needed
        if self._start is not None:
            self._begin(self._start, is_ridge)
        working, points = self.working, list[Point]()
        violators, failures, advanced = np.empty(0, np.int64), 0, True
        support = int(np.count_nonzero(working.coef))
        while (done := len(points)) < len(l1s):
            ahead = slice(done, done + (1 if failures else self._pace.points))
            near = (l1s[ahead] >= _BATCH_SPAN * l1s[done]) & (_BATCH_SPAN * l2s[ahead] <= l2s[done])
            batch = slice(done, done + leading(near))
            l1, l2 = l1s[batch], l2s[batch]
            intake = max(_LEAST_INTAKE, support + min(support, 100))
            self._admit(l1[-1], violators, len(working.inside) if is_ridge else intake, advanced)

            self.problem.rounds += 1
            # While violators pour in, an exact solution would be thrown away.
            is_rough = len(l1) == 1 and not failures and len(violators) > 10 + support / 20
            attempt = working.sketch(l1, l2) if is_rough else working.attempt(l1, l2, failures > 0)
            coefs, intercepts, residuals, _, certificates = attempt
            passed = certificates.gaps <= self.problem.tol
            solved = leading(passed if failures > 1 else certificates.polished)
            cleared, violators = self._clear(residuals, l1, certificates.noises)
            good = min(solved, cleared)

            points += points_of(working.variables, coefs[:good], intercepts, certificates)
            working.adopt(attempt, min(good, len(l1) - 1))
            advanced, support = good > 0, int(np.count_nonzero(coefs[-1]))
            failures = (0 if advanced else failures) + (solved == good < len(l1) and not is_rough)
            if failures > _RETRIES:
                points.append(self._give_up(attempt, l1, l2))
                failures = 0
            if self._residuals is not None:
                self._residuals.append(residuals[: len(points) - done])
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
            scores = scores[working.variables]
            spare = ((working.coef == 0) & (scores <= (least if evict else -1))).nonzero()[0]
            working.admit(new, spare[scores[spare].argsort()])

    def _anchors(self, residuals: np.ndarray, l1s: np.ndarray) -> tuple[np.ndarray, float]:
        """The residuals to pass over X with, and what the others add to `cosine * length`."""
        if len(l1s) > _ANCHORS:
            anchors, distance = anchors_of(residuals, l1s, _ANCHORS)
            last = residuals[-1]
            if distance**2 * len(last) < _MOST_STRAY**2 * (last @ last):
                return anchors, distance * self.problem.norm_over_reach
        return np.arange(len(l1s)), 0.0

    def _clear(
        self, residuals: np.ndarray, l1s: np.ndarray, noises: np.ndarray
    ) -> tuple[int, np.ndarray]:
        """Count the leading residuals that no outside column violates.

        Also returns the violators of the first residual that is not clear, worst first.
        """
        problem = self.problem
        for anchors, stray in (self._anchors(residuals, l1s), (np.arange(len(l1s)), 0.0)):
            values, lengths, error = problem.matrix.cosines(residuals[anchors])
            sizes = np.maximum(lengths, 1e-200)
            # Rounding noise is never a sure violation.
            error += min((noises[anchors] / sizes).max(), 2.0) + stray / sizes.min()
            cleared, doubtful, violators, excess = screen(
                values, error, l1s[anchors] / sizes, problem.gains, self.working.inside
            )
            if not stray or len(doubtful) <= problem.most_in_doubt:
                break
        older = Seen(values[0], lengths[0], l1s[0]) if len(l1s) > 1 else self._newer
        self._older, self._newer = older, Seen(values[-1], lengths[-1], l1s[-1])

        cleared = int(anchors[cleared - 1]) + 1 if cleared else 0
        if len(doubtful):
            correlations = problem.correlate(doubtful, residuals[:cleared])
            first, over = first_violated(problem.terms, doubtful, correlations, l1s, noises)
            if first < cleared:
                cleared, violators, excess = first, doubtful[over > 0], over[over > 0]
        return cleared, violators[np.argsort(-excess)]

    def _give_up(self, attempt: Attempt, l1: np.ndarray, l2: np.ndarray) -> Point:
        """The one solution of this attempt, with its gap over all variables."""
        problem, variables = self.problem, self.working.variables
        coefs = np.zeros((1, len(self.working.inside)))
        coefs[:, variables] = attempt.coefs
        correlations = problem.matrix.correlate(attempt.residuals[0])[None]
        overall = problem.certify(problem.terms, coefs, correlations, attempt.losses, l1, l2)
        # Only the attempt's own gap covers the intercepts.
        overall.gaps[0] = max(overall.gaps[0], attempt.certificates.gaps[0])
        return points_of(variables, attempt.coefs, attempt.intercepts, overall)[0]
