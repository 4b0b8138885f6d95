"""Best subsets: the least `mean(r^2) / 2 + l2 |b|^2 / 2` with at most k penalized features."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from wellposed.designs.adjusted import orthonormalize, project_out
from wellposed.designs.dense import DenseView
from wellposed.kernels.subsets import DEPENDENT, TIE, best_moves, branch_and_bound
from wellposed.solvers.points import Point, point_of
from wellposed.solvers.problem import Problem

Support = tuple[int, ...]  # in increasing order
_THOROUGH, _SMALL = 2000, 12  # the features and the size, up to which more starts are tried
_RUNNERS_UP = 4  # of each size
_CACHE = 2**25  # entries of the Gram matrix that are kept


class Moves(NamedTuple):
    """A support's RSS, and its best neighbours where they exist."""

    rss: float
    larger: Support | None = None
    swapped: Support | None = None
    smaller: Support | None = None


class SubsetSearch:
    """Works with the unpenalized columns projected out, and the target at length one.

    The L2 term is a further row for each column. With it, each column starts at length one.
    """

    def __init__(self, problem: Problem, l2: float) -> None:
        self.problem, self.view, view = problem, problem.view, problem.view
        is_free = problem.usable & (problem.terms.weights == 0)
        self.free, held = is_free.nonzero()[0], problem.usable & ~is_free
        self.basis, self.inverse = orthonormalize(view.gather(self.free).T)
        self.factors = held / np.sqrt(np.where(held, view.norms**2 + l2, 1.0))
        self.ridges = l2 * self.factors**2
        overlaps = [view.correlate(each) * self.factors for each in self.basis.T.copy()]
        self.overlaps = np.reshape(overlaps, (-1, view.shape[1]))
        self.squares = held - (self.overlaps**2).sum(axis=0)
        self.candidates = (self.squares > DEPENDENT).nonzero()[0]

        target = project_out(self.basis, project_out(self.basis, problem.null.residual))
        self.length = float(np.linalg.norm(target))
        is_fitted = self.length <= 1e-12 * np.linalg.norm(problem.null.residual)
        self.target = np.zeros(len(target)) if is_fitted else target / self.length
        self.correlations = view.correlate(self.target) * self.factors
        self.nodes, self._rows, self._seen = 0, dict[int, np.ndarray](), dict[Support, Moves]()
        self._gram: np.ndarray | None = None
        self._room = np.empty((2, 0, 0))

    def _row(self, j: int) -> np.ndarray:
        """A row of the Gram matrix. Each costs a pass over X, until all of it is cheaper."""
        if j not in self._rows:
            view, (n, p) = self.view, self.view.shape
            if len(self._rows) * p > _CACHE:
                del self._rows[next(iter(self._rows))]
            is_due = isinstance(view, DenseView) and n >= p and 40 * len(self._rows) >= p
            if self._gram is None and is_due and isinstance(view, DenseView):
                self._gram = view.gram()
            if self._gram is None:
                self.problem.rounds += 1
                row = view.correlate(view.gather(np.array([j]))[0])
            else:
                row = self._gram[j]
            row = row * (self.factors * self.factors[j])
            if len(self.free):
                row -= self.overlaps[:, j] @ self.overlaps
            row[j] += self.ridges[j]
            self._rows[j] = row
        return self._rows[j]

    def moves(self, support: Support) -> Moves:
        """Weigh every addition, swap and removal at once."""
        if support in self._seen:
            return self._seen[support]
        columns, size = list(support), len(support)
        if size >= self._room.shape[1]:  # fresh arrays would cost more than the arithmetic
            self._room = np.empty((2, 2 * size + 8, len(self.squares)))
        rows, loadings = self._room[:, :size]
        for place, j in enumerate(support):
            rows[place] = self._row(j)
        root = _inverse_root(rows[:, columns])
        if root is None:
            return Moves(np.inf)
        inverse, along = root @ root.T, self.correlations[columns] @ root
        coef, pivots = root @ along, inverse.diagonal().copy()
        squares, correlations = self.squares.copy(), self.correlations.copy()
        squares[columns] = np.nan  # which keeps them from being chosen again
        np.matmul(inverse, rows, out=loadings)
        added, place, swapped = best_moves(rows, loadings, coef, pivots, squares, correlations)

        def changed(out: int, *new: int) -> Support:
            return tuple(sorted([*support[:out], *support[out + 1 :], *new]))

        self._seen[support] = moves = Moves(
            1 - along @ along,
            changed(size, added) if added >= 0 else None,
            changed(place, int(swapped)) if place >= 0 else None,
            changed(int((coef**2 / pivots).argmin())) if size else None,
        )
        return moves

    def _descend(self, support: Support) -> Support:
        """Make the best swap until none helps."""
        while (here := self.moves(support)).swapped and self.moves(
            here.swapped
        ).rss < here.rss - TIE:
            support = here.swapped
        return support

    def by_swaps(self, largest: int) -> list[Support]:
        """For each size up to `largest`, a support that no swap improves.

        Each size is started from forward selection, and from the best supports of the sizes beside
        it, until nothing changes. Where a step is cheap, it also starts from the columns most
        correlated with the target, and from the neighbours of a few runners-up.
        """
        best: dict[int, Support] = {0: ()}
        pending: list[Support | None] = []
        runners_up, room = defaultdict[int, set[Support]](set), 0
        if len(self.candidates) <= _THOROUGH:
            order = np.argsort(-np.abs(self.correlations[self.candidates]), kind="stable")
            ranked, room = self.candidates[order[: min(largest, _SMALL)]].tolist(), _RUNNERS_UP
            pending += [tuple(sorted(ranked[:size])) for size in range(len(ranked), 1, -1)]
        pending += self.by_steps(largest)[:0:-1]
        while pending:
            if (start := pending.pop()) is None or len(start) > largest:
                continue
            found, size = self._descend(start), len(start)
            moves, others = self.moves(found), runners_up[size]
            record = self.moves(best[size]).rss if size in best else np.inf
            if moves.rss < record - TIE:
                best[size] = found
            elif (
                record + TIE < moves.rss < 1.1 * record
                and found not in others
                and len(others) < room * (size <= _SMALL)
            ):
                others.add(found)
            else:
                continue
            pending += [moves.larger, moves.smaller]
        supports: list[Support] = [()]
        for size in range(1, largest + 1):  # a column must earn its place
            gain = self.moves(supports[-1]).rss - self.moves(best.get(size, ())).rss
            supports.append(best[size] if gain > TIE else supports[-1])
        return supports

    def by_steps(self, largest: int) -> list[Support]:
        """Forward selection: each step adds the column that lowers the objective most."""
        supports: list[Support] = [()]
        for _ in range(largest):
            larger = self.moves(supports[-1]).larger
            supports.append(larger if larger and self.moves(larger).rss < np.inf else supports[-1])
        return supports

    def by_matching_pursuit(self, largest: int) -> list[Support]:
        """Each step adds the column at the least angle to the residual."""
        supports: list[Support] = [()]
        left, squares = self.correlations.copy(), self.squares.copy()
        directions = np.zeros((largest, len(left)))  # each column's part along each new direction
        for step in range(largest):
            is_open = squares > DEPENDENT
            j = int(np.argmax(left**2 * is_open / np.maximum(self.squares, DEPENDENT)))
            if not is_open[j] or left[j] ** 2 <= TIE * squares[j]:
                return supports + supports[-1:] * (largest - step)
            new = (self._row(j) - directions[:step, j] @ directions[:step]) / np.sqrt(squares[j])
            left -= new * left[j] / new[j]
            squares -= new**2
            squares[j], directions[step] = 0.0, new
            supports.append(tuple(sorted([*supports[-1], j])))
        return supports

    def _triangle(self, columns: np.ndarray) -> np.ndarray:
        """The triangular factor of these columns and the target, which loses no precision."""
        n, count = self.view.shape[0], len(columns)
        stacked = np.zeros((count + 1, n + count + 1))
        stacked[:-1, :n], stacked[-1, :n] = self.view.gather(columns), self.target
        stacked[:-1] *= self.factors[columns, None]
        if len(self.free):
            stacked[:-1, :n] = project_out(self.basis, stacked[:-1, :n])
        stacked[range(count), range(n, n + count)] = np.sqrt(self.ridges[columns])
        return qr(stacked.T, overwrite_a=True, mode="raw", check_finite=False)[1]

    def prove(
        self, supports: list[Support], smallest: int, max_nodes: int
    ) -> tuple[list[Support], np.ndarray]:
        """Improve the supports from `smallest` on by branch and bound, and bound their RSS."""
        columns, largest = self.candidates, min(len(supports) - 1, len(self.candidates))
        if not largest:
            return supports, np.full(len(supports), np.inf)
        root = np.ascontiguousarray(self._triangle(columns))
        before = np.array([_fit(root, columns.searchsorted(each))[1] for each in supports])
        best, found = before[: largest + 1].copy(), np.zeros((largest + 1, largest), np.int64)
        bounds, self.nodes = branch_and_bound(root, min(smallest, largest), best, found, max_nodes)
        supports, least = list(supports), np.inf
        for size in range(len(supports)):
            if size <= largest and best[size] < min(before[size], least - TIE):
                supports[size] = tuple(sorted(columns[found[size, :size]].tolist()))
            elif before[size] > least - TIE:
                supports[size] = supports[size - 1]
            least = min(least, best[min(size, largest)])
        return supports, np.pad(bounds, (0, len(supports) - len(bounds)), "edge")

    def quick_bounds(self, supports: list[Support], sizes: np.ndarray) -> np.ndarray:
        """What is known of the least RSS of each size without branching."""
        floor, bounds = 0.0, np.zeros(len(sizes))
        if self._gram is not None or len(self.candidates) <= min(self.view.shape[0], 100):
            floor = self._floor()
        for place, (support, size) in enumerate(zip(supports, sizes)):
            if size <= 1 and not (size and support != self.by_steps(1)[1]):
                bounds[place] = np.inf  # every support has been tried
            elif self.ridges.any() and support:  # the dual of choosing fractions of columns
                columns, rows = list(support), np.array([self._row(j) for j in support])
                coef = np.linalg.solve(rows[:, columns], self.correlations[columns])
                pulls = self.correlations - coef @ rows
                pulls[columns] += self.ridges[columns] * coef
                gains = np.sort(pulls[self.candidates] ** 2 / self.ridges[self.candidates])[-size:]
                rss = 1 - coef @ self.correlations[columns]
                bounds[place] = rss**2 / (rss - self.ridges[columns] @ coef**2 + gains.sum())
        return np.maximum(bounds, floor)

    def _floor(self) -> float:
        """The RSS of all columns together, or zero if they are too near to dependent to tell."""
        columns = self.candidates
        gram = np.reshape([self._row(j)[columns] for j in columns], (len(columns),) * 2)
        try:
            factor = np.linalg.cholesky(gram)
        except np.linalg.LinAlgError:
            return 0.0
        along = solve_triangular(factor, self.correlations[columns], lower=True)
        return max(1 - along @ along, 0.0) * (factor.diagonal().min(initial=1) > 1e-3)

    def points(self, supports: list[Support], bounds: np.ndarray) -> list[Point]:
        """The fit on each support. Its gap is its distance from a bound on the RSS."""
        view, null, points = self.view, self.problem.null, []
        columns = np.array(sorted(set().union(*supports)), np.int64)
        root, scale = self._triangle(columns), self.length**2 / 2
        shares = view.gather(columns) @ self.inverse if len(self.free) else np.empty(0)
        for support, bound in zip(supports, bounds):
            places, coef = columns.searchsorted(support), np.zeros(view.shape[1])
            values, rss = _fit(root, places)
            coef[columns[places]] = values * self.factors[columns[places]] * self.length
            if len(self.free):
                coef[self.free] = null.residual @ self.inverse - coef[columns] @ shares
            gap = max(rss - bound, 0.0) * scale / (null.loss or 1.0)
            points.append(point_of(coef, null.intercepts[0], rss * scale, gap))
        return points


def _inverse_root(gram: np.ndarray) -> np.ndarray | None:
    """R with `R @ R.T = inv(gram)`, or None if the columns are dependent."""
    if not gram.size:
        return gram
    factor, failure = lapack.dpotrf(gram)
    root = factor if failure else lapack.dtrtri(factor)[0]
    return None if failure or not np.vdot(root, root) < 100 / DEPENDENT else root


def _fit(root: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares of a matrix's last column on some others: the coefficients and the RSS."""
    size = len(places)
    small = lapack.dgeqrf(root[:, [*places, -1]], overwrite_a=True)[0]
    coef = lapack.dtrtrs(small[:size, :size], small[:size, size])[0] if size else np.empty(0)
    return coef, float(small[size, size] ** 2)
