"""Before-and-after pictures of a signal or an image."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from wellposed.report.style import BLUE, GREY, STYLE, label

_MOST_PIXELS, _MOST_NAMES = 1500, 30  # along one side; of groups under the axis


@contextmanager
def _figure(file: Path, height: float) -> Iterator[Figure]:
    settings = STYLE | {"agg.path.chunksize": 10_000}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield (figure := Figure(figsize=(11, height), layout="constrained"))
        figure.savefig(file, format="png", dpi=130)


def draw_lines(
    file: Path, runs: dict[str, tuple[np.ndarray, np.ndarray]], name: str, title: str
) -> None:
    """Each run's points before, and its curve after, one run beside the other."""
    with _figure(file, 3.8) as figure:
        axes, sizes = figure.subplots(), np.array([len(before) for before, _ in runs.values()])
        ends, gap = np.cumsum(sizes), np.array([np.nan])
        places = np.arange(1.0, ends[-1] + 1)
        before, after = (np.concatenate(parts) for parts in zip(*runs.values()))
        axes.plot(places, before, ".", color=GREY, markersize=3, label="before")
        broken = (np.insert(each, ends[:-1], gap) for each in (places, after))
        axes.plot(*broken, color=BLUE, drawstyle="steps-mid", label="after")
        if len(runs) > 1:
            axes.vlines(ends[:-1] + 0.5, *axes.get_ylim(), color=GREY, linewidth=0.4)
            shown = slice(None, None, 1 + len(runs) // _MOST_NAMES)
            axes.set_xticks((ends - sizes / 2)[shown], [label(group, 8) for group in runs][shown])
            axes.tick_params("x", labelsize=7)
        else:
            axes.set_xlabel("point")
        axes.set(ylabel=label(name), title=title, xlim=(0, ends[-1] + 1))
        figure.legend(loc="outside right upper")


def draw_images(file: Path, before: np.ndarray, after: np.ndarray, title: str) -> None:
    """Channels come last, and are averaged unless they are three. A volume shows one slice."""
    pair = [before, after]
    if before.ndim == 4:
        middle = len(before) // 2
        pair, title = [each[middle] for each in pair], f"{title}, slice {middle + 1}"
    step = 1 + max(pair[0].shape) // _MOST_PIXELS
    pair = [each[::step, ::step].astype(float) for each in pair]
    pair = [each if each.shape[2] == 3 else each.mean(axis=2) for each in pair]
    low, high = np.quantile(pair[1], [0.001, 0.999])
    with _figure(file, np.clip(5.5 * len(pair[0]) / pair[0].shape[1], 1, 8) + 0.4) as figure:
        for axes, image, name in zip(figure.subplots(1, 2), pair, ("before", f"after: {title}")):
            shades = (image - low) / (high - low) if high > low else image - low + 0.5
            axes.imshow(shades.clip(0, 1), cmap="gray", vmin=0, vmax=1)
            axes.set_title(name)
            axes.set_axis_off()
