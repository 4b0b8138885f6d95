"""What the semi-supervised classifier and regressor share: the graph, the fit and new points."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.devices import fetch
from wellposed.estimators.base import random_generator, read_groups
from wellposed.estimators.kernel import count_centres
from wellposed.estimators.kernel_functions import kernel_function
from wellposed.estimators.neighbours import distinct_rows, edges_to, neighbour_graph
from wellposed.estimators.tikhonov import certified, closed_form_rule
from wellposed.estimators.tuned import Tuned, candidates
from wellposed.losses import Squared
from wellposed.similarity import as_similarity, as_weights
from wellposed.tuning.family import Task
from wellposed.tuning.graphs import Harmonic, Manifold

_FADING_KERNELS = ("rbf", "laplacian")
_FADED = 1e-12  # the sum of such a kernel over all centres, at a point far from them


class GraphModel(Tuned):
    """Subclasses give `_labelled`, which reads y, and `_conclude`, which ends the fit."""

    scoring = noise_variance = class_weight = None

    def __init__(
        self,
        alpha: float | str = "auto",
        *,
        affinity: Any = "neighbors",
        n_neighbors: int = 10,
        kernel: Any = None,
        smoothness: Any = 1000.0,
        gamma: Any = None,
        degree: int = 3,
        coef0: float = 1.0,
        n_centres: Any = "auto",
        alphas: Any = None,
        cv: Any = 5,
        standardize: bool = False,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._is("precomputed")
        return tags

    def _is(self, affinity: str) -> bool:
        return isinstance(self.affinity, str) and self.affinity == affinity

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Weights count a label's repeats, and a row of weight zero stays out of the graph."""
        self._check_form()
        X = self._read_training(X)
        X, n = sparse.csr_array(X) if sparse.issparse(X) else X, X.shape[0]
        weights = checks.as_sample_weights(sample_weight, n)
        labels, labelled = self._labelled(fetch(y), weights > 0)
        rows = np.flatnonzero(labelled)
        groups = read_groups(groups, n)
        task = self._task(
            rows, labels, weights[rows], None if groups is None else groups[rows], Squared()
        )
        self.prior_ = np.average(task.targets, axis=1, weights=task.weights)
        similarity, firsts, nodes = self._graph(X, weights)
        if self.kernel is None:
            self._fit_harmonic(Harmonic(task, similarity, nodes[rows]))
            values, self.reached_ = self.values_[nodes], self.nodes_reached_[nodes]
            if len(dropped := np.flatnonzero(weights == 0)):
                values[dropped], self.reached_[dropped] = self._extend(X[dropped])
        else:
            self._fit_kernel(X, weights, task, similarity, firsts, nodes[rows])
            values, self.reached_ = self._extend(X)
        _warn_of_unreached(self.reached_, "`reached_`")
        self._conclude(values, weights)
        return self

    def _check_form(self) -> None:
        is_matrix = hasattr(self.affinity, "shape") or isinstance(self.affinity, list)
        if not (is_matrix or self._is("neighbors") or self._is("precomputed")):
            raise ValueError(
                f"affinity is {self.affinity!r}, but must be 'neighbors', 'precomputed' or a matrix"
            )
        if is_matrix and self.kernel is None:
            raise ValueError("without a kernel, pass the matrix as X, with affinity='precomputed'")
        if self._is("precomputed") and self.kernel is not None:
            raise ValueError("a kernel needs features as X; pass the matrix itself as affinity")
        if self.kernel == "precomputed":
            raise ValueError("kernel='precomputed' is not supported here; pass a function")

    def _graph(self, X: Any, weights: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        """The nodes' similarity, a row for each node, and a node for each row in the graph."""
        kept, nodes = np.flatnonzero(weights), np.zeros(len(weights), int)
        if self._is("neighbors"):
            count = checks.as_count(self.n_neighbors, "n_neighbors", 1)
            # Equal rows are one node, or else they would be each other's only neighbours.
            self.metric_ = kernel_function(X, weights, "rbf", 1, 1, 0, bool(self.standardize), True)
            points = self.metric_.prepare(X if weights.all() else X[kept])
            firsts, nodes[kept] = distinct_rows(points)
            similarity, radii = neighbour_graph(points := points[firsts], count)
            if self.kernel is None:
                self.points_, self.radii_ = points, radii
            return similarity, kept[firsts], nodes
        matrix, name = (X, "X") if self.kernel is None else (self.affinity, "affinity")
        similarity = as_similarity(matrix, len(weights), name)
        self.rows_, nodes[kept] = kept, np.arange(len(kept))
        return similarity if weights.all() else similarity[kept][:, kept], kept, nodes

    def _fit_harmonic(self, family: Harmonic) -> None:
        rule = 0.0 if self.alpha == "auto" else self.alpha
        if isinstance(rule, str) and rule not in ("cv", "cv-1se", "loo"):
            raise ValueError(f"alpha is {rule!r}, but must be a number, auto, cv, cv-1se or loo")
        self._tune([family], rule)
        fit = family.extend(self.alpha_)
        self.values_, self.nodes_reached_ = fit.values, fit.reached
        self.gap_, self.n_iter_ = fit.gap, fit.iterations

    def _fit_kernel(
        self,
        X: Any,
        weights: np.ndarray,
        task: Task,
        similarity: sparse.csr_array,
        firsts: np.ndarray,
        labelled: np.ndarray,
    ) -> None:
        count = count_centres(self.n_centres, len(firsts))
        seed = int(random_generator(self.random_state).integers(2**32))
        settings, families = [], []
        for gamma in candidates(self.gamma, "gamma"):
            kernel = kernel_function(
                X, weights, self.kernel, gamma, self.degree, self.coef0, self.standardize, True
            )
            between = kernel.between_rows(X[firsts])
            for each in candidates(self.smoothness, "smoothness"):
                smoothness = checks.as_number(each, "smoothness")
                settings.append((between, smoothness))
                families.append(
                    Manifold(task, smoothness * similarity, labelled, between, count, seed)
                )
        rule = closed_form_rule(self.alpha, task.sampling.groups)
        best, alphas, index = self._tune(list(families), rule)
        fits = families[best].fit(alphas[index : index + 1])
        centres, (self.dual_coef_,) = families[best].expansion(fits)
        between, self.smoothness_ = settings[best]
        self.kernel_, self.centres_ = between.kernel, between.centres(centres)
        self.gamma_ = self.kernel_.gamma
        self.intercept_, self.gap_ = fits.effects[0].sum(axis=1), certified(fits)
        self.is_exact_ = len(centres) == len(firsts)

    def _extend(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The values at new points, by point and output, and which of them a label reaches."""
        if self.kernel is not None:
            coef = np.vstack([self.dual_coef_, np.ones(self.dual_coef_.shape[1])])
            sums = self.kernel_.expand(X, self.centres_, coef)
            values = sums[:, :-1] + self.intercept_
            reached = (sums[:, -1] > _FADED) | (self.kernel not in _FADING_KERNELS)
        else:
            if self._is("precomputed"):
                edges = as_weights(X, "X")[:, self.rows_]
            else:
                checks.check_finite(X, "X")
                edges = edges_to(
                    self.points_, self.radii_, self.n_neighbors, self.metric_.prepare(X)
                )
            edges.data *= self.nodes_reached_[edges.indices]
            reached = (totals := edges.sum(axis=1)) > 0
            edges.data /= np.repeat(np.where(reached, totals, 1), np.diff(edges.indptr))
            values = edges @ self.values_
        values[~reached] = self.prior_
        return values, reached

    def _at(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        X = self._read_columns(X)
        values, reached = self._extend(X)
        _warn_of_unreached(reached, "`reaches(X)`")
        return values, reached

    def reaches(self, X: Any) -> np.ndarray:
        """Which points some label reaches. The others get the labels' mean as their prediction."""
        X = self._read_columns(X)
        return self._extend(X)[1]


def _warn_of_unreached(reached: np.ndarray, mask: str) -> None:
    if not reached.all():
        warnings.warn(
            f"No label reaches {np.sum(~reached)} of {len(reached)} points, which get the labels' "
            f"mean or class shares. {mask} marks the others.",
            stacklevel=3,
        )
