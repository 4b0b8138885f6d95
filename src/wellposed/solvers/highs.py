"""HiGHS, told only what has changed from one linear program to the next."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

TOLERANCE = 1e-10  # absolute, of bounds and of costs
_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,  # callers scale, so that the tolerances mean what they intend
    "primal_feasibility_tolerance": TOLERANCE,
    "dual_feasibility_tolerance": TOLERANCE,
    "no_unnecessary_rebuild_refactor": False,  # the answer comes from a fresh factor
    "small_matrix_value": 1e-12,
    "infinite_cost": np.inf,
}


class Ranges(NamedTuple):
    """Rows or columns of a program. A name that recurs must come with the same matrix entries."""

    names: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Highs:
    def __init__(self) -> None:
        import highspy

        self._highs: Any = highspy.Highs()
        for option in _OPTIONS.items():
            self._highs.setOptionValue(*option)
        self._rows = self._columns = np.empty(0, np.int64)

    def solve(
        self, matrix: Any, costs: np.ndarray, rows: Ranges, columns: Ranges, limit: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `Program.solve`, in at most so many pivots."""
        highs = self._highs
        down, across = self._load(matrix, rows.names, columns.names)
        every_row, every_column = (np.arange(len(each), dtype=np.int32) for each in (down, across))
        highs.changeRowsBounds(len(down), every_row, rows.lower[down], rows.upper[down])
        highs.changeColsBounds(
            len(across), every_column, columns.lower[across], columns.upper[across]
        )
        highs.changeColsCost(len(across), every_column, costs[across])
        highs.setOptionValue("simplex_iteration_limit", limit)
        highs.run()
        if highs.getModelStatus().name not in ("kOptimal", "kIterationLimit"):
            highs.clearSolver()  # an inherited basis can be too near to singular
            highs.run()
        solution, x, multipliers = highs.getSolution(), np.zeros(len(across)), np.zeros(len(down))
        if solution.value_valid and solution.dual_valid:
            x[across], multipliers[down] = solution.col_value, solution.row_dual
        return x, multipliers

    def _load(
        self, matrix: Any, rows: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tell HiGHS what has changed. Returns the places in `matrix` of its rows and columns."""
        highs = self._highs
        gone_rows, down, new_rows = compare(self._rows, rows)
        gone_columns, across, new_columns = compare(self._columns, columns)
        if len(gone_columns):
            highs.deleteCols(len(gone_columns), gone_columns)
        if len(gone_rows):
            highs.deleteRows(len(gone_rows), gone_rows)
        if count := len(new_columns):
            highs.addCols(count, *np.zeros((3, count)), *_packed(matrix[down][:, new_columns].T))
            across = np.concatenate([across, new_columns])
        if count := len(new_rows):
            highs.addRows(count, *np.zeros((2, count)), *_packed(matrix[new_rows][:, across]))
            down = np.concatenate([down, new_rows])
        self._rows, self._columns = rows[down], columns[across]
        return down, across


def compare(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places in `old` of the names that go, and in `new` of those that stay and those that come."""
    order = new.argsort()
    places = order[new.searchsorted(old, sorter=order) % len(new)]
    stays, comes = new[places] == old, np.ones(len(new), bool)
    comes[places[stays]] = False
    return (~stays).nonzero()[0].astype(np.int32), places[stays], comes.nonzero()[0]


def _packed(block: Any) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """A matrix by rows, as HiGHS takes it."""
    if sparse.issparse(block):
        block = block.tocsr()
        return block.nnz, block.indptr[:-1], block.indices, block.data
    count, width = block.shape
    return block.size, np.arange(count) * width, np.tile(np.arange(width), count), block.ravel()
