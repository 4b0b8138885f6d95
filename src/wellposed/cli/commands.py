"""One function for each command."""

import shutil
import sys
import tempfile
import warnings
from argparse import Namespace
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

from wellposed.cli.arguments import parser
from wellposed.cli.terminal import note, progress_bar, say, show_table
from wellposed.io.atomic import replacing
from wellposed.io.results import check_destination, new_result, read_json, write_csv, write_rows
from wellposed.io.table import read_annotations
from wellposed.kernels.compiler import announcing_compilation

_COMPILING = "Compiling the solvers. This happens once after installing, and takes about 20 s."


def run(options: Namespace) -> None:
    commands: dict[str, Any] = {
        "select": select,
        "predict": predict,
        "report": report,
        "demo": demo,
    }
    with warnings.catch_warnings(), announcing_compilation(lambda: note(_COMPILING)):
        warnings.showwarning = lambda message, *_: note(f"warning: {message}")
        commands[options.command](options)


def select(options: Namespace, keep_data: bool = False) -> dict[str, Any]:
    check_destination(options.out, options.overwrite)
    from wellposed.report.page import write_report
    from wellposed.report.tables import list_table
    from wellposed.study.cohort import Source
    from wellposed.study.selection import Study

    given = vars(options)
    annotations = read_annotations(options.annotations) if options.annotations else {}
    parameters = {name: given[name] for name in ("tau", "strict", "preprocess", "standardize")}
    parameters |= {"random_state": options.seed} | ({"mus": options.mu} if options.mu else {})
    protocol = {name: given[name] for name in ("folds", "repeats", "permutations", "positive")}
    protocol |= {"random_state": options.seed, "n_jobs": options.jobs}
    study = Study(
        Source(**{each.name: given[each.name] for each in fields(Source)}), parameters, protocol
    )
    if annotations and annotations.keys().isdisjoint(study.train.X.columns):
        raise ValueError(f"the first column of {options.annotations} names none of the features")
    with progress_bar("Assessing") as progress, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        study.run(progress)
    study.notes += dict.fromkeys(f"Warning: {each.message}" for each in caught)
    with new_result(options.out, options.overwrite) as folder:
        study.write(folder, annotations)
        write_report(folder)
        if keep_data:
            shutil.copy(options.data, folder)

    summary = read_json(options.out, "summary")
    say(summary["verdict"], "bold green" if summary["beats_shuffled"] else "bold red")
    tested = f" and {summary['n_test']} test" * bool(summary["n_test"])
    say(
        f"{summary['n_train']} training{tested} samples, "
        f"{summary['n_features']:,} features, tau = {summary['tau']:.3g}"
    )
    show_table(*list_table(summary, brief=True))
    for line in summary["notes"]:
        say(line)
    say(f"Report: {options.out / 'report.html'}")
    return summary


def demo(options: Namespace) -> None:
    from wellposed.study import demo

    free = (Path("wellposed-demo" + f"-{number}" * (number > 1)) for number in count(1))
    options.out = options.out or next(
        path for path in free if options.overwrite or not path.exists()
    )
    with tempfile.TemporaryDirectory() as scratch:
        demo.write_table(data := Path(scratch, "demo.csv"), options.seed)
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

    if options.out and options.out.exists() and not options.overwrite:
        raise FileExistsError(f"{options.out} exists; choose another --out, or add --overwrite")
    notes: list[str] = []
    table = predict_table(
        options.folder, options.data, options.samples, options.id_column, options.mu, notes
    )
    for line in notes:
        note(line)
    if options.out is None:
        write_rows(sys.stdout, *table)
    else:
        with replacing(options.out) as staged:
            write_csv(staged, *table)


def report(options: Namespace) -> None:
    from wellposed.report.page import write_report

    write_report(
        options.folder, read_annotations(options.annotations) if options.annotations else None
    )
    say(f"Report: {options.folder / 'report.html'}")
