"""One function for each command."""

import shutil
import sys
import tempfile
import warnings
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

from wellposed.atomic import replacing
from wellposed.cli import signals
from wellposed.cli.arguments import parser
from wellposed.cli.terminal import note, progress_bar, say, show_table
from wellposed.extras import require
from wellposed.io.reading.names import counted
from wellposed.io.results import (
    check_destination,
    check_files,
    new_result,
    read_json,
    write_csv,
    write_rows,
)
from wellposed.io.table import read_annotations
from wellposed.kernels.compiler import announcing_compilation

_LONG_STUDY = 50  # permutations
_COMPILING = "Compiling solvers for this kind of data. It happens once, and takes up to a minute."


def run(options: Namespace) -> None:
    commands: dict[str, Any] = {
        "select": select,
        "fit": fit,
        "predict": predict,
        "report": report,
        "denoise": signals.run,
        "segment": signals.run,
        "demo": demo,
    }
    with (
        warnings.catch_warnings(),
        announcing_compilation(lambda: note(_COMPILING)),
        _workers(options),
    ):
        warnings.showwarning = lambda message, *_: note(f"warning: {message}")
        commands[options.command](options)


def _workers(options: Namespace) -> Any:
    """Only a long study on this machine is sure to need them."""
    given = vars(options)
    if given.get("permutations", 0) < _LONG_STUDY or given.get("cluster") or given.get("device"):
        return nullcontext()
    from wellposed.assessment.workers import starting

    return starting(given.get("n_jobs", -1))


def select(options: Namespace, keep_data: bool = False) -> dict[str, Any]:
    check_destination(options.out, options.overwrite)
    from wellposed.study.selection import SelectionStudy

    parameters = {"tau": options.tau, "strict": options.strict}
    if options.mu:
        parameters["mus"] = options.mu
    summary = _conduct(SelectionStudy, options, parameters, {}, keep_data)
    _show(summary, {"tau": summary["tau"]}, options.out)
    return summary


def fit(options: Namespace) -> None:
    check_destination(options.out, options.overwrite)
    from wellposed.study.fitting import FitStudy

    names = ("model", "loss", "alpha", "l1_ratio", "adaptive", "relax", "kernel", "gamma")
    parameters = {
        name: getattr(options, name) for name in (*names, "q", "size", "quantile", "refit")
    }
    parameters["model"] = options.model or ("group-lasso" if options.gene_sets else "lasso")
    summary = _conduct(FitStudy, options, parameters, {"stability_pairs": 0})
    _show(summary, summary["chosen"], options.out)


def _conduct(
    kind: Any,
    options: Namespace,
    parameters: dict[str, Any],
    protocol: dict[str, Any],
    keep_data: bool = False,
) -> dict[str, Any]:
    """Run a study, write its folder, and return its summary."""
    from wellposed.assessment.checkpoint import discard, is_checkpoint
    from wellposed.report.page import write_report
    from wellposed.study.cohort import Source

    given = vars(options)
    parameters |= {name: given[name] for name in ("preprocess", "standardize", "random_state")}
    protocol |= {
        name: given[name]
        for name in ("folds", "repeats", "permutations", "positive", "random_state", "n_jobs")
    }
    study = kind(
        Source(**{each.name: given[each.name] for each in fields(Source)}), parameters, protocol
    )
    annotations = _annotations(options.annotations, study.train.X.columns)
    out = options.out.resolve()
    unfinished = out.with_name(f"{out.name}.unfinished")
    if is_checkpoint(unfinished):
        note(f"Found unfinished work in {unfinished}.")
    with (
        _client(options.cluster),
        progress_bar("Assessing") as progress,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        study.run(progress, unfinished, options.device)
    study.notes += list(dict.fromkeys(f"Warning: {each.message}" for each in caught))[:10]
    with new_result(options.out, options.overwrite) as folder:
        study.write(folder, annotations or {})
        write_report(folder)
        if keep_data:
            shutil.copy(options.data, folder)
    discard(unfinished)
    return read_json(options.out, "summary")


def _client(address: str | None) -> Any:
    if address is None:
        return nullcontext()
    client = require("distributed", "dask", "--cluster").Client(address, timeout=10)
    if not client.nthreads():
        note(f"Waiting for a worker to join {address}.")
        client.wait_for_workers(1)
    return client


def _annotations(file: Path | None, features: list[str]) -> dict[str, dict[str, str]] | None:
    annotations = read_annotations(file) if file else None
    if annotations is not None and annotations.keys().isdisjoint(features):
        raise ValueError(f"the first column of {file} names none of the features")
    return annotations


def _show(summary: dict[str, Any], chosen: dict[str, float], folder: Path) -> None:
    from wellposed.report.tables import list_table

    say(
        summary["verdict"],
        {True: "bold green", False: "bold red", None: "bold"}[summary["beats_shuffled"]],
    )
    tested = f" and {summary['n_test']} test" * bool(summary["n_test"])
    features = counted(summary["n_features"], "feature")
    size = f"{summary['n_train']} training{tested} samples by {features}"
    say(", ".join([size, *(f"{name} = {value:.3g}" for name, value in chosen.items())]))
    show_table(*list_table(summary, brief=True))
    if (pathways := summary.get("pathways")) and (found := pathways["chosen"]):
        rows = [
            [each["name"], str(len(each["genes"])), f"{each['strength']:.3g}"] for each in found
        ]
        show_table([f"pathway ({len(found)} chosen)", "genes", "strength"], rows[:10])
    for line in summary["notes"]:
        say(line)
    say(f"Report: {folder / 'report.html'}")


def demo(options: Namespace) -> None:
    from wellposed.study import demo

    free = (Path("wellposed-demo" + f"-{number}" * (number > 1)) for number in count(1))
    options.out = options.out or next(
        path for path in free if options.overwrite or not path.exists()
    )
    with tempfile.TemporaryDirectory() as scratch:
        demo.write_table(data := Path(scratch, "demo.csv"), options.random_state)
        defaults = parser().parse_args(
            ["select", str(data), "--target=label", "--split=split", "--out=."]
        )
        summary = select(Namespace(**vars(defaults) | vars(options)), keep_data=True)
    say(
        f"\nThe diagnosis was simulated from {len(demo.GROUPS)} groups "
        f"of {demo.GROUP_SIZE} correlated genes. Recovered:"
    )
    header = ["mu", *(f"group {group}" for group in demo.GROUPS), "noise genes"]
    show_table(
        header,
        [
            [f"{each['mu']:g}", *map(str, demo.recovered(each["features"]))]
            for each in summary["lists"]
        ],
    )
    say(f"The simulated table is {options.out / 'demo.csv'}.")


def predict(options: Namespace) -> None:
    from wellposed.study.prediction import predict_table

    if options.out:
        inputs = [options.data, options.samples, options.folder / "model.npz"]
        check_files([options.out], inputs, options.overwrite)
    reading = {"samples": options.samples, "id_column": options.id_column}
    table, notes = predict_table(options.folder, options.data, reading, options.mu, options.force)
    for line in notes:
        note(line)
    if options.out is None:
        write_rows(sys.stdout, *table)
    else:
        with replacing(options.out) as staged:
            write_csv(staged, *table)


def report(options: Namespace) -> None:
    from wellposed.report.page import write_report

    features = [each["name"] for each in read_json(options.folder, "details")["features"]]
    write_report(options.folder, _annotations(options.annotations, features))
    say(f"Report: {options.folder / 'report.html'}")
