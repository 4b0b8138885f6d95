"""The look of all figures, and their conversion to SVG."""

import io
import warnings
from collections.abc import Callable, Iterable

import matplotlib
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#9aa3ad", "#1f2933"
# Okabe and Ito's colours, which most colour-blind readers can tell apart.
PALETTE = [BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#f0e442", "#000000"]
BY_CLASS = "\nabove zero: toward the line's class\nbelow zero: away from it"  # ends an axis label

STYLE = {
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#52606d",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "wellposed",  # redrawing gives the same bytes
    "text.parse_math": False,  # a dollar sign in a name is not TeX
    "text.usetex": False,
}


def label(text: object, limit: int = 28) -> str:
    """A user's name for something, cut to fit and free of characters that XML forbids."""
    text = "".join(char if char.isprintable() else " " for char in str(text))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def distinct_labels(names: Iterable[object], limit: int) -> list[str]:
    """Labels that are cut no shorter than it takes to tell them apart."""
    texts = list(map(str, names))
    longest = max(map(len, texts))
    while limit < longest and len({label(text, limit) for text in texts}) < len(texts):
        limit += 1
    return [label(text, limit) for text in texts]


def direction(classes: Iterable[object]) -> str:
    """Further lines for the label of an axis whose sign tells two classes apart."""
    below, above = distinct_labels(classes, 20)
    return f"\nabove zero: toward {above}\nbelow zero: toward {below}"


def render(draw: Callable[[Figure], None]) -> str:
    """The SVG of a figure that `draw` fills."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text
        figure, stream = Figure(figsize=(4.7, 3.1), layout="constrained"), io.StringIO()
        draw(figure)
        figure.savefig(stream, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return stream.getvalue()
