"""Run the benchmarks, and rewrite the figures and the chart of docs/benchmarks.md.

It takes about two hours. `--only` reruns some sections and keeps the others. Install the peers
with `pip install ".[benchmarks]"`; those that need an environment of their own get one.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/benchmarks.md"
SECTION = re.compile(r"<!-- (\w+)\.py([^>]*) -->\n(.*?)<!-- end -->", re.DOTALL)


def spelled(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1e3 * seconds:.3g} ms"


def figures(script, options):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "figures")
        command = [sys.executable, HERE / f"{script}.py", *options.split()]
        subprocess.run(command, env=os.environ | {"WELLPOSED_FIGURES": str(file)}, check=True)
        return [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]


def shown(theirs, ours, is_cut_off):
    ratio, over = theirs / ours, "> " * is_cut_off
    text = over + (f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}")
    return text if ratio >= 0.95 else "unknown" if over else f"**{text}**"


def cell(ours, theirs, is_cut_off, excess, tightened, **_):
    if ours == np.inf:
        return "cut off" if theirs is None or is_cut_off else f"**cut off**; {spelled(theirs)}"
    if theirs is None:
        return spelled(ours)
    after = f", then {shown(tightened, ours, False)}" if tightened else ""
    return f"{shown(theirs, ours, is_cut_off)}{'†' * (excess > 1e-6)}{after} ({spelled(ours)})"


def grid(found):
    cells = {(each["row"], each["column"]): cell(**each) for each in found if "row" in each}
    rows, columns = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
    lines = [["Method", *columns], ["---"] * (len(columns) + 1)]
    lines += [[row, *(cells.get((row, column), "") for column in columns)] for row in rows]
    return [f"| {' | '.join(line)} |" for line in lines] if cells else []


def table(found):
    lines = ["| Case | Ours | Peer | Ratio | Accuracy: ours; the peer's |", "|---" * 5 + "|"]
    last = None
    for row in (each for each in found if "case" in each):
        ratio = shown(row["theirs"], row["ours"], row["is_cut_off"])
        peer = f"{row['peer']}, {'> ' * row['is_cut_off']}{spelled(row['theirs'])}"
        cells = [row["case"] * (row["case"] != last), spelled(row["ours"]), peer, ratio]
        lines, last = [*lines, f"| {' | '.join(cells)} | {row['accuracy']} |"], row["case"]
    notes = [f"- {each['note']}" for each in found if "note" in each]
    parts = grid(found), lines * bool(last), notes
    return "".join("\n" + "\n".join(part) + "\n" for part in parts if part) + "\n"


def draw(text):
    """Every ratio on the page, by its heading."""
    ratios = {}
    for part in text.split("\n## ")[1:]:
        cells = re.findall(
            r"^\|[^|]*\|[^|]*\|[^|]*\| \**(?:> )?([\d.,]+)\** \|", part, re.MULTILINE
        )
        cells += re.findall(r"\| \**(?:> )?([\d.,]+)\**†?(?:, then \S+)? \(", part)
        if cells:
            ratios[part.partition("\n")[0]] = np.array(
                [float(each.replace(",", "")) for each in cells]
            )
    figure = Figure((8, 0.42 * len(ratios) + 0.9), layout="constrained")
    axes = figure.subplots()
    for place, values in enumerate(ratios.values()):
        spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(values))
        axes.scatter(
            values,
            place + spread,
            16,
            np.where(values < 0.95, "#D55E00", "#0072B2"),
            alpha=0.8,
            lw=0,
        )
    axes.axvline(1, color="black", lw=0.8)
    axes.set_yticks(range(len(ratios)), ratios)
    axes.set(xscale="log", xlabel="The peer's time over ours, for each row below (orange: we lose)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.parent / "images/benchmarks.png", dpi=110)


if __name__ == "__main__":
    scripts = [match[1] for match in SECTION.finditer(PAGE.read_text(encoding="utf-8"))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=scripts, default=scripts)
    for script in parser.parse_args().only:
        (options,) = (
            match[2]
            for match in SECTION.finditer(PAGE.read_text(encoding="utf-8"))
            if match[1] == script
        )
        new = table(figures(script, options))
        text = PAGE.read_text(encoding="utf-8")
        (old,) = (match for match in SECTION.finditer(text) if match[1] == script)
        PAGE.write_text(text[: old.start(3)] + new + text[old.end(3) :], encoding="utf-8")
    draw(PAGE.read_text(encoding="utf-8"))
