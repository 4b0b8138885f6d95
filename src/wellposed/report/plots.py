"""Plots of a path and of a tuning curve."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from wellposed.io.results import leading_lines
from wellposed.report.style import (
    BLUE,
    BY_CLASS,
    GREY,
    INK,
    PALETTE,
    direction,
    distinct_labels,
    label,
)
from wellposed.tuning.criteria import PENALIZED_LIKELIHOODS
from wellposed.tuning.cross_validation import Curve

_MOST_LINES = 500
_CRITERION_SPAN = 50.0
_COUNTS = {"n_iter": "Steps", "size": "Features"}
_VALUES = {
    "gcv": "GCV",
    "discrepancy": "Distance from the noise variance",
    "balancing": "Imbalance",
}


def plot_path(model: Any, ax: Axes | None = None) -> Axes:
    """Plot the coefficients of a `Path`, or of an estimator's `path_`, against alpha.

    The largest few of the chosen model are named, with their class or task if there are several.
    Returns the axes, which are new unless given.

    >>> import numpy as np, wellposed as wp
    >>> from matplotlib.figure import Figure
    >>> X = np.random.default_rng(0).normal(size=(40, 20))
    >>> wp.plot_path(wp.Lasso().fit(X, X[:, 3]), Figure().subplots()).get_xlabel()
    'alpha (dotted: chosen)'
    """
    path = getattr(model, "path_", model)
    if not hasattr(path, "coefs") or len(path) < 2:
        raise ValueError(
            "plot_path needs a Path, or a Regressor or Classifier whose alpha is a rule"
        )
    sizes, p = abs(path.coefs).max(axis=0).toarray().ravel(), len(path[0].coef)
    strength, chosen = _strength_of(model)
    at_choice = sizes
    if chosen is not None:
        at_choice = abs(path.coefs[[_place(path.alphas, strength, chosen)]]).toarray().ravel()
    shown = leading_lines(sizes, at_choice, _MOST_LINES)
    names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(p)])
    order = np.argsort(path.alphas)
    ax, lines = ax or _new_axes(), path.coefs[:, shown].toarray()[order].T
    outputs, classes = _outputs_of(model, path.coefs.shape[1] // p), getattr(model, "classes_", ())
    entries = line_labels([names[j % p] for j in shown], shown // p, outputs)
    draw_path(ax, path.alphas[order], lines, entries, strength, chosen)
    if _has_score_by_class(model):
        ax.set_ylabel(ax.get_ylabel() + BY_CLASS)
    elif len(classes) == 2:
        ax.set_ylabel(ax.get_ylabel() + direction(classes))
    return ax


def _has_score_by_class(model: Any) -> bool:
    has_tasks = hasattr(model, "tasks_") or getattr(model, "multi_output_", False)
    return hasattr(model, "classes_") and not has_tasks and np.size(model.intercept_) > 1


def _outputs_of(model: Any, count: int) -> list[str]:
    if _has_score_by_class(model):
        return distinct_labels(model.classes_, 16)
    if hasattr(model, "tasks_"):
        return [f"task {name}" for name in distinct_labels(model.tasks_, 12)]
    return [f"output {place}" for place in range(count)]


def line_labels(features: list[str], places: Any, outputs: list[str]) -> list[str]:
    """A feature has a line for each output, so with several a line is named after both."""
    names = [label(feature, 16) for feature in features]
    if len(outputs) == 1:
        return names
    return [f"{name} ({outputs[place]})" for name, place in zip(names, places)]


def plot_curve(model: Any, ax: Axes | None = None) -> Axes:
    """Plot the curve that an estimator was tuned on, with one standard error where it has one.

    >>> import numpy as np, wellposed as wp
    >>> from matplotlib.figure import Figure
    >>> X = np.random.default_rng(0).normal(size=(40, 20))
    >>> wp.plot_curve(wp.Tikhonov("gcv").fit(X, X[:, 3]), Figure().subplots()).get_ylabel()
    'GCV'
    """
    if (curve := getattr(model, "curve_", None)) is None:
        raise ValueError("plot_curve needs a fitted estimator that has been tuned")
    if curve.errors.ndim > 1:  # a signature's, at the chosen ridge
        curve = Curve(
            curve.grid, curve.errors[:, curve.best[1]], curve.standard_errors[:, curve.best[1]]
        )
    ax = ax or _new_axes()
    draw_curve(ax, curve, *_strength_of(model), getattr(model, "rule_", None))
    if getattr(model, "scoring", None) is not None:
        ax.set_ylabel("Minus the held-out score")
    return ax


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def draw_path(
    axes: Axes, grid: Any, lines: np.ndarray, names: list[str], strength: str, chosen: float | None
) -> None:
    """`lines` has a row for each coefficient, in the order of `leading_lines`.

    If a model was chosen, only its own coefficients are named.
    """
    named = np.arange(len(lines))
    if chosen is not None and (at_choice := lines[:, _place(grid, strength, chosen)]).any():
        named = np.flatnonzero(at_choice)
    grid, named = _positions(grid, strength), named[:6]
    axes.plot(grid, lines.T, color=GREY, lw=0.6)
    handles = [
        axes.plot(grid, lines[row], color=colour, lw=1.5)[0] for row, colour in zip(named, PALETTE)
    ]
    entries = [names[row] for row in named]
    widest = max(map(len, entries), default=0)
    legend = axes.legend(
        handles,
        entries,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3 if widest <= 16 else 2 if widest <= 28 else 1,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set_ylabel("Coefficient")
    strength_axis(axes, strength, chosen)


def draw_curve(axes: Axes, curve: Curve, strength: str, chosen: float, rule: str | None) -> None:
    errors = np.where(np.isfinite(curve.errors), curve.errors, np.nan)
    grid = _positions(curve.grid, strength)
    axes.plot(grid, errors, color=BLUE)
    axes.fill_between(
        grid,
        errors - curve.standard_errors,
        errors + curve.standard_errors,
        color=BLUE,
        alpha=0.15,
        lw=0,
    )
    axes.set_ylabel(
        "Held-out loss"
        if rule is None or rule in ("cv", "cv-1se", "loo")
        else _VALUES.get(rule, rule.upper())
    )
    if rule in PENALIZED_LIKELIHOODS:
        _zoom_to_minimum(axes, errors)
    strength_axis(axes, strength, chosen)


def _zoom_to_minimum(axes: Axes, values: np.ndarray) -> None:
    """A few units of a criterion decide, and a poor model's thousands would hide them."""
    ranked = np.sort(values[np.isfinite(values)])
    span = max(_CRITERION_SPAN, 1.2 * np.ptp(ranked[:3]))
    if np.ptp(ranked) > span:
        axes.set_ylim(ranked[0] - 0.05 * span, ranked[0] + span)


def _place(grid: Any, strength: str, chosen: float) -> int:
    return int(np.abs(np.asarray(_positions(grid, strength)) - chosen).argmin())


def _positions(grid: Any, strength: str) -> np.ndarray:
    """A best subset's alpha is `1 / (1 + size)`."""
    return 1 / np.asarray(grid) - 1 if strength == "size" else grid


def _strength_of(model: Any) -> tuple[str, Any]:
    """What a path or an estimator varies, and the value that was chosen."""
    known = (name for name in ("tau", "size", "alpha", "n_iter") if hasattr(model, f"{name}_"))
    name = next(known, "alpha")
    return name, getattr(model, f"{name}_", None)


def strength_axis(axes: Axes, name: str, chosen: float | None) -> None:
    """An axis along which the penalty weakens: a count, or else a log scale."""
    if chosen is not None:
        axes.axvline(chosen, color=INK, ls=":", lw=1)
    axes.set_xlabel(_COUNTS.get(name, name) + " (dotted: chosen)" * (chosen is not None))
    if name in _COUNTS:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    if high < 300 * low:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.invert_xaxis()
