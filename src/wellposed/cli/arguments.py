"""The commands' options. This module imports nothing slow."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from wellposed import __version__
from wellposed.cli import signals
from wellposed.cli.values import (
    at_least,
    names,
    number_or_rule,
    strength,
    strength_or_auto,
    strengths,
)

_MODELS = (
    "lasso elastic-net ridge group-lasso slope best-subset lad dantzig basis-pursuit kernel "
    "early-stopping"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see '{self.prog} --help')\n")


class _Groups(argparse.Action):
    """Groups of samples are named by a column, and groups of genes by a file."""

    def __call__(self, parser: Any, options: Any, text: Any, option: Any = None) -> None:
        is_file = text.lower().endswith(".gmt")
        if is_file and not self.const:
            parser.error("gene sets are for 'wellposed fit'; here --groups names a column")
        if getattr(options, name := "gene_sets" if is_file else "groups"):
            parser.error("--groups takes one column and one .gmt file at most")
        setattr(options, name, Path(text) if is_file else text)


def _add_table(add: Callable[..., Any]) -> None:
    add("--samples", type=Path, metavar="SHEET", help="a sample sheet, matched by sample name")
    add("--id-column", metavar="COLUMN", help="the column of sample names, if it is not found")


def _add_source(command: argparse.ArgumentParser, takes_gene_sets: bool) -> None:
    command.add_argument("data", type=Path, metavar="DATA", help="a table, in either orientation")
    add = command.add_argument_group("the data").add_argument
    add("--target", required=True, metavar="COLUMN", help="the classes or number to predict")
    _add_table(add)
    add("--drop", type=names, default=(), metavar="A,B", help="columns that are not features")
    add("--classes", type=names, metavar="A,B", help="keep only these classes")
    add("--task", choices=["classification", "regression"], help="how to read a numeric target")
    add("--split", metavar="COLUMN", help="marks samples as train or test")
    add("--test-value", metavar="VALUE", help="what marks a test sample, if not 'test'")
    purpose = "a column of patients or batches that folds must keep together"
    if takes_gene_sets:
        purpose += "; or gene sets in a .gmt file, to select pathways. Repeat it to give both"
    add(
        "--groups",
        action=_Groups,
        const=takes_gene_sets,
        metavar="COLUMN" + "|FILE.gmt" * takes_gene_sets,
        help=purpose,
    )
    command.set_defaults(gene_sets=None)
    add("--covariates", type=names, default=(), metavar="A,B", help="columns always in the model")
    add(
        "--factors",
        type=names,
        default=(),
        metavar="A,B",
        help="covariates that are categories, even if written as numbers",
    )
    add("--annotations", type=Path, metavar="TABLE", help="symbols or descriptions of features")
    add("--no-standardize", dest="standardize", action="store_false", help="only centre features")
    add = command.add_mutually_exclusive_group().add_argument
    add(
        "--log",
        dest="preprocess",
        action="store_const",
        const="log",
        help="use log2(1 + max(x, 0))",
    )
    add(
        "--counts",
        dest="preprocess",
        action="store_const",
        const="counts",
        help="use log2(1 + counts per million), for RNA-seq counts",
    )


def _add_protocol(command: argparse.ArgumentParser, permutations: int = 99) -> None:
    add = command.add_argument_group("the assessment").add_argument
    add(
        "--permutations",
        type=at_least(0),
        default=permutations,
        metavar="B",
        help=f"0 skips the test ({permutations})",
    )
    add("--repeats", type=at_least(1), default=3, metavar="R", help="of the outer loop (3)")
    add("--folds", type=at_least(2), default=5, metavar="K", help="outer folds (5)")
    add(
        "--positive",
        metavar="CLASS",
        help="the class that sensitivity refers to (the one facing a control, or last by name)",
    )
    add(
        "--seed",
        dest="random_state",
        type=at_least(0),
        default=0,
        metavar="S",
        help="for folds and shuffles (0)",
    )
    add(
        "--jobs",
        dest="n_jobs",
        type=at_least(1),
        default=-1,
        metavar="N",
        help="processes (all cores)",
    )
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler, whose workers take their place")
    add("--device", metavar="NAME", help="where PyTorch is to hold the data, such as cuda")


def _add_model(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the model").add_argument
    add(
        "--model",
        choices=_MODELS.split(),
        metavar="MODEL",
        help=f"{_MODELS.replace(' ', ', ')} (lasso, or group-lasso with gene sets)",
    )
    add(
        "--loss",
        choices=["squared", "huber", "absolute", "poisson", "logistic", "hinge", "squared_hinge"],
        help="(squared for numbers, logistic for classes)",
    )
    add(
        "--alpha",
        type=number_or_rule(strength),
        metavar="A",
        help="a number, or auto, cv, cv-1se, loo, gcv, aic, aicc, bic, ebic, mdl, discrepancy, "
        "balancing (auto)",
    )
    add(
        "--l1-ratio",
        type=strengths,
        metavar="A,B",
        help="of the elastic net (0.5) or group lasso (0); several are tuned",
    )
    add("--adaptive", type=strength, metavar="POWER", help="use adaptive L1 weights")
    add("--relax", type=strengths, metavar="A,B", help="refit with this share of the L1 term")
    add("--q", type=strengths, metavar="A,B", help="of SLOPE's weights; several are tuned (0.1)")
    add(
        "--size",
        type=number_or_rule(at_least(0)),
        metavar="K",
        help="of the best subset: a number or a rule (mdl)",
    )
    add("--quantile", type=strength, metavar="Q", help="that the LAD lasso fits (0.5)")
    add(
        "--refit",
        action="store_const",
        const=True,
        help="least squares on the Dantzig selector's features",
    )
    add(
        "--kernel",
        choices=["rbf", "laplacian", "polynomial", "linear"],
        help="(rbf; for early-stopping, none)",
    )
    add(
        "--gamma",
        type=strengths,
        metavar="A,B",
        help="the kernel's scale; --model kernel tunes several",
    )


def _add_output(command: argparse.ArgumentParser, required: bool) -> None:
    command.add_argument("--out", type=Path, required=required, metavar="DIR", help="result folder")
    command.add_argument("--overwrite", action="store_true", help="replace the result in DIR")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="wellposed",
        description="Find the variables that matter, with an honest error estimate.",
    )
    top.add_argument("--version", action="version", version=f"wellposed {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose[0].upper() + purpose[1:] + "."
        )

    select = command("select", "find nested lists of features, assess them, and write a report")
    _add_output(select, required=True)
    _add_source(select, takes_gene_sets=False)
    add = select.add_argument_group("the lists").add_argument
    add(
        "--tau",
        type=strength_or_auto,
        default="auto",
        metavar="T",
        help="the L1 strength (auto: cross-validated)",
    )
    add("--mu", type=strengths, metavar="A,B,C", help="one list for each (0,0.1,0.3,1,3)")
    add("--strict", action="store_true", help="make each list contain the one before")
    _add_protocol(select)

    fit = command("fit", "fit one regularized model, assess it, and write a report")
    _add_output(fit, required=True)
    _add_source(fit, takes_gene_sets=True)
    _add_model(fit)
    _add_protocol(fit, permutations=0)

    predict = command("predict", "apply a result's model to new samples")
    predict.add_argument("folder", type=Path, metavar="DIR", help="a result folder")
    predict.add_argument(
        "data", type=Path, metavar="NEW_TABLE", help="on the scale of the original"
    )
    _add_table(predict.add_argument)
    predict.add_argument(
        "--mu", type=strength, metavar="M", help="whose list to use (the smallest)"
    )
    predict.add_argument("--out", type=Path, metavar="FILE", help="a CSV file (standard output)")
    predict.add_argument("--overwrite", action="store_true", help="replace FILE")
    predict.add_argument("--force", action="store_true", help="accept values on another scale")

    report = command("report", "redraw a result's report and figures")
    report.add_argument("folder", type=Path, metavar="DIR", help="a result folder")
    report.add_argument(
        "--annotations", type=Path, metavar="TABLE", help="symbols or descriptions of features"
    )

    signals.add_commands(command)

    demo = command("demo", "run select on simulated genes, and show what it recovers")
    _add_output(demo, required=False)
    _add_protocol(demo)
    return top
