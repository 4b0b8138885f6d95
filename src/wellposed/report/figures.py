"""The figures of a report."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.cluster import hierarchy

from wellposed.report.plots import draw_curve, draw_path, line_labels, strength_axis
from wellposed.report.style import (
    BLUE,
    BY_CLASS,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    direction,
    distinct_labels,
    label,
    render,
)
from wellposed.tuning.cross_validation import Curve

_SHUFFLED: dict[str, Any] = {"color": GREY, "alpha": 0.35, "lw": 0, "label": "shuffled, 5% to 95%"}


class Figures:
    def __init__(
        self, summary: dict[str, Any], details: dict[str, Any], symbols: dict[str, str]
    ) -> None:
        self.summary, self.details, self.symbols = summary, details, symbols
        self.mus = [f"{entry['mu']:g}" for entry in summary["lists"] if "mu" in entry]
        self.tuned: tuple[str, float] = (
            ("tau", summary["tau"]) if self.mus else next(iter(summary["chosen"].items()))
        )
        self.null = np.array(details["null_errors"])
        self.classes = list(summary["classes"] or ())
        self.direction = direction(self.classes) if len(self.classes) == 2 else ""

    def render_all(self) -> dict[str, str]:
        """The SVG of each figure that this result has the data for."""
        drawings = {
            "null": self.null.size and self.null_distribution,
            "path": self.details["path"] and self.path,
        }
        if self.mus:
            drawings |= {"error": self.error, "size": self.size, "heat-map": self.heat_map}
            drawings["cross-validation"] = self.details["curve"] and self.cross_validation
            drawings["frequency"] = self.null.size and self.frequency
        else:
            drawings |= {"held-out": self.held_out, "tuning": self.details["curve"] and self.tuning}
        return {name: render(draw) for name, draw in drawings.items() if draw}

    def _error_axis(self, axis: Any, prefix: str) -> None:
        if self.summary["classes"]:
            axis.set_major_formatter(PercentFormatter(1, decimals=0))
            axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        axis.set_label_text(f"{prefix} {'balanced error' if self.summary['classes'] else 'RMSE'}")

    def _by_mu(self, figure: Figure, spread: Any, values: Any, names: tuple[str, str]) -> Axes:
        axes, places = figure.subplots(), np.arange(len(self.mus))
        offsets = np.linspace(-0.12, 0.12, len(spread) + 2)[1:-1, None]
        axes.plot(
            (places + offsets).ravel(), np.ravel(spread), ".", color=BLUE, alpha=0.3, label=names[0]
        )
        axes.plot(places, values, "o-", color=BLUE, label=names[1])
        axes.set_xticks(places, self.mus)
        axes.set(xlabel="mu", xlim=(-0.5, len(places) - 0.5))
        return axes

    def error(self, figure: Figure) -> None:
        errors = self.details["errors"]
        axes = self._by_mu(figure, errors, np.mean(errors, axis=0), ("one repeat", "mean"))
        if self.null.size:
            low, high = np.quantile(self.null, [0.05, 0.95], axis=0)
            edges = np.arange(len(self.mus) + 1) - 0.5
            axes.stairs(high, edges, baseline=low, fill=True, **_SHUFFLED)
        axes.set_ylim(0, max(axes.get_ylim()[1] * 1.05, 0.05 * bool(self.summary["classes"])))
        self._error_axis(axes.yaxis, "Cross-validated")
        figure.legend(loc="outside upper center", ncols=3)

    def size(self, figure: Figure) -> None:
        sizes = [entry["size"] for entry in self.summary["lists"]]
        axes = self._by_mu(figure, self.details["sizes"], sizes, ("one outer fold", "final list"))
        axes.set(ylabel="Features in the list", ylim=(0, None))
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        figure.legend(loc="outside upper center", ncols=2)

    def null_distribution(self, figure: Figure) -> None:
        axes, best = figure.subplots(), min(entry["cv_error"] for entry in self.summary["lists"])
        shuffled = self.null.min(axis=1)
        edges = np.linspace(0, max(shuffled.max(), best) * 1.02 + 1e-300, 41)
        axes.hist(shuffled, list(edges), color=GREY, edgecolor="white", label="shuffled labels")
        axes.axvline(
            best, color=ORANGE, lw=2, label=f"true labels, p = {self.summary['p_value']:.2g}"
        )
        axes.set(ylabel="Permutations", xlim=(0, None))
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        self._error_axis(axes.xaxis, "Best list's" if self.mus else "Cross-validated")
        figure.legend(loc="outside upper center", ncols=2)

    def cross_validation(self, figure: Figure) -> None:
        axes, curve = figure.subplots(), self.details["curve"]
        shades = colormaps["Greys"](np.linspace(0.35, 0.75, len(curve["ridges"])))
        lines = zip(
            curve["ridges"],
            np.transpose(curve["errors"]),
            np.transpose(curve["standard_errors"]),
            shades,
        )
        for ridge, errors, spread, shade in lines:
            chosen = ridge == self.summary["ridge"]
            axes.plot(
                curve["grid"],
                errors,
                ".-",
                color=BLUE if chosen else shade,
                lw=1 + chosen,
                label=f"ridge {ridge:g}",
            )
            if chosen:
                axes.fill_between(
                    curve["grid"], errors - spread, errors + spread, color=BLUE, alpha=0.15, lw=0
                )
        axes.set_ylabel("Held-out squared error")
        strength_axis(axes, *self.tuned)
        figure.legend(loc="outside upper center", ncols=4, columnspacing=1)

    def path(self, figure: Figure) -> None:
        path, (name, chosen) = self.details["path"], self.tuned
        names = [self.symbols.get(feature) or feature for feature in path["features"]]
        places = path.get("outputs")  # optional in format 1
        outputs = distinct_labels(self.details["outputs"], 16) if places else [""]
        axes, entries = figure.subplots(), line_labels(names, places, outputs)
        draw_path(axes, path["grid"], np.array(path["coefs"]), entries, name, chosen)
        signs = BY_CLASS if len(outputs) > 1 else self.direction
        axes.set_ylabel("Coefficient per standard deviation" + signs)
        if len(outputs) > 1:  # room for the longer legend
            figure.set_figheight(3.7)

    def tuning(self, figure: Figure) -> None:
        curve = Curve(**{name: np.array(values) for name, values in self.details["curve"].items()})
        draw_curve(figure.subplots(), curve, *self.tuned, self.summary["rule"])

    def held_out(self, figure: Figure) -> None:
        axes = figure.subplots()
        samples = [each for each in self.details["samples"] if each["set"] == "train"]
        samples = samples[:: 1 + len(samples) // 2000]
        targets = [each["target"] for each in samples]
        if classes := self.classes:
            places = np.array([classes.index(target) for target in targets])
            scores = [
                each["scores"][0][place * (len(classes) > 2)]
                for each, place in zip(samples, places)
            ]
            axes.plot(
                places + np.random.default_rng(0).uniform(-0.2, 0.2, len(places)),
                scores,
                ".",
                color=BLUE,
                alpha=0.6,
            )
            axes.set_xticks(
                range(len(classes)),
                distinct_labels(classes, 14),
                rotation=90 * (len(classes) > 4),
            )
            axes.axhline(0, color=INK, ls=":", lw=1)
            axes.set_ylabel("Held-out score" + (self.direction or " toward its own class"))
        else:
            axes.plot(
                targets, [each["predicted"][0] for each in samples], ".", color=BLUE, alpha=0.6
            )
            axes.axline((targets[0], targets[0]), slope=1, color=INK, ls=":", lw=1)
            axes.set(xlabel=label(self.summary["input"]["target"]), ylabel="Held-out prediction")

    def frequency(self, figure: Figure) -> None:
        axes, ranked = figure.subplots(), self.details["ranked_frequency"]
        ranks = np.arange(len(ranked["true"])) + 1
        axes.plot(ranks, ranked["true"], ".-", color=BLUE, label="true labels")
        axes.fill_between(ranks, ranked["low"], ranked["high"], **_SHUFFLED)
        axes.set(xlabel="Rank of the feature", ylabel="Selection frequency", ylim=(0, 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(loc="outside upper center", ncols=2)

    def heat_map(self, figure: Figure) -> None:
        content = self.details["heat_map"]
        values, targets = np.array(content["values"]), np.array(content["targets"])
        body = max(0.125 * len(values), 0.8)
        figure.set_size_inches(9.6, body + 1.5)
        panels = figure.subplot_mosaic(
            ".t;.c;lm", width_ratios=[1, 9], height_ratios=[0.6, 0.14, body]
        )
        layout: Any = figure.get_layout_engine()
        layout.set(h_pad=0.01, w_pad=0.01, hspace=0, wspace=0)
        rows = _cluster(values, panels["l"], "left")
        columns = _cluster(values.T, panels["t"], "top")
        cells: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest", "origin": "lower"}
        image = panels["m"].imshow(
            values[np.ix_(rows, columns)], cmap="RdBu_r", vmin=-2.5, vmax=2.5, **cells
        )
        names = [
            label(f"{name}  {self.symbols.get(name, '')}".strip()) for name in content["features"]
        ]
        panels["m"].set_yticks(range(len(rows)), [names[row] for row in rows], fontsize=7)
        panels["m"].tick_params(
            left=False, labelleft=False, labelright=True, bottom=False, labelbottom=False
        )
        panels["m"].spines[:].set_visible(False)
        bar: dict[str, Any] = {
            "ax": panels["m"],
            "location": "bottom",
            "shrink": 0.3,
            "aspect": 25,
            "pad": 0.015,
        }
        figure.colorbar(image, label="Standard deviations from the mean", **bar)

        levels, places = np.unique(targets, return_inverse=True)
        if self.summary["classes"]:
            colours = (
                to_rgba_array(PALETTE)
                if len(levels) <= len(PALETTE)
                else colormaps["turbo"](np.linspace(0, 1, len(levels)))
            )
            keys = dict(zip(distinct_labels(levels, 28), colours))
        else:
            colours = colormaps["viridis"]((levels - levels[0]) / (np.ptp(levels) or 1))
            keys = {
                f"lowest target, {levels[0]:.3g}": colours[0],
                f"highest, {levels[-1]:.3g}": colours[-1],
            }
        panels["c"].imshow(colours[places[columns]][None], **cells)
        panels["c"].set_axis_off()
        figure.legend(
            [Patch(color=colour) for colour in keys.values()],
            list(keys),
            loc="outside upper center",
            ncols=7,
        )


def _cluster(values: np.ndarray, axes: Axes, side: Any) -> list[int]:
    """Draw the rows' dendrogram, by Ward's method, and return their order."""
    axes.set_axis_off()
    if len(values) < 2:
        return [0]
    tree = hierarchy.linkage(values, "ward", optimal_ordering=True)
    drawn = hierarchy.dendrogram(
        tree, ax=axes, orientation=side, no_labels=True, link_color_func=lambda _: "#52606d"
    )
    for lines in axes.collections:
        lines.set_linewidth(0.6)
    return drawn["leaves"]
