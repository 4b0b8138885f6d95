"""One self-contained page, and its figures as SVG files."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from wellposed.atomic import replacing
from wellposed.io.reading.names import counted
from wellposed.io.results import annotation_names, read_json
from wellposed.report.figures import Figures
from wellposed.report.tables import list_table
from wellposed.tuning.criteria import PENALIZED_LIKELIHOODS

_CORRELATED = 0.5  # a later feature is shown as a companion from this absolute correlation on


def write_report(folder: Path, annotations: dict[str, dict[str, str]] | None = None) -> None:
    """Draw `report.html` and `figures/` from the folder's JSON files."""
    summary, details = read_json(folder, "summary"), read_json(folder, "details")
    features = details["features"]
    if annotations is not None:
        for feature in features:
            feature["annotation"] = annotations.get(feature["name"], {})
    symbols = {each["name"]: next(iter(each["annotation"].values()), "") for each in features}
    figures = Figures(summary, details, symbols).render_all()
    environment = Environment(
        loader=PackageLoader("wellposed.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["spell"] = lambda value, form="g": (
        "" if value is None else format(value, form)
    )
    environment.filters["counted"] = counted
    page = environment.get_template(
        f"{'select' if summary['command'] == 'select' else 'fit'}.html"
    ).render(
        summary=summary,
        details=details,
        list_table=list_table(summary),
        images={name: b64encode(svg.encode()).decode() for name, svg in figures.items()},
        symbols=symbols,
        annotation_names=annotation_names(features),
        effects=[_effect(feature) for feature in features],
        companions=_companions(features),
        correlated=_CORRELATED,
        criteria=PENALIZED_LIKELIHOODS,
    )
    (folder / "figures").mkdir(exist_ok=True)
    files = {f"figures/{name}.svg": svg for name, svg in figures.items()} | {"report.html": page}
    for name, text in files.items():
        with replacing(folder / name) as staged:
            staged.write_text(text, encoding="utf-8")


def _effect(feature: dict[str, Any]) -> tuple[float | None, int]:
    """The largest coefficient per standard deviation in a feature's first list, and its output."""
    if feature["first_list"] is None:
        return None, 0
    coefs = np.array(feature["coefs"][feature["first_list"]]) * feature["deviation"]
    output = int(np.abs(coefs).argmax())
    return coefs[output], output


def _companions(features: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """For each feature of the smallest list, those that follow it, in order of joining."""
    followers: dict[str, list[dict[str, Any]]] = {
        each["name"]: [] for each in features if each["first_list"] == 0
    }
    close = [
        each
        for each in features
        if each.get("anchor") is not None and abs(each["correlation"]) >= _CORRELATED
    ]
    for feature in sorted(close, key=lambda each: (each["first_list"], -abs(each["correlation"]))):
        followers[feature["anchor"]].append(feature)
    return {name: members for name, members in followers.items() if members}
