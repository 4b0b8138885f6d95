"""The estimator behind each `--model` of `wellposed fit`."""

from typing import Any

import wellposed as wp
from wellposed.study.pathways import Pathways

_OPTIONS = {
    "lasso": {"alpha", "loss", "adaptive", "relax"},
    "elastic-net": {"alpha", "loss", "adaptive", "relax", "l1_ratio"},
    "ridge": {"alpha", "loss"},
    "group-lasso": {"alpha", "loss", "l1_ratio"},
    "slope": {"alpha", "loss", "q"},
    "best-subset": {"size"},
    "lad": {"alpha", "adaptive", "relax", "quantile"},
    "dantzig": {"alpha", "refit"},
    "basis-pursuit": {"alpha"},
    "kernel": {"alpha", "kernel", "gamma"},
    "early-stopping": {"kernel", "gamma"},
}
_L1_RATIOS = {"lasso": 1.0, "elastic-net": 0.5, "ridge": 0.0, "group-lasso": 0.0}
_FOR_NUMBERS = {
    "best-subset": "BestSubset",
    "lad": "LADLasso",
    "dantzig": "DantzigSelector",
    "basis-pursuit": "BasisPursuit",
    "early-stopping": "EarlyStopping",
}
_CLASS_LOSSES = ("logistic", "hinge", "squared_hinge")


def implied_task(model: str | None, loss: str | None) -> str | None:
    """How a model or a loss reads a target of numbers, unless it suits both tasks."""
    if model in _FOR_NUMBERS or loss in ("poisson", "huber", "absolute"):
        return "regression"
    return "classification" if loss in _CLASS_LOSSES else None


def new_estimator(
    model: str,
    has_classes: bool,
    has_covariates: bool,
    pathways: Pathways | None,
    shared: dict[str, Any],
    given: dict[str, Any],
) -> Any:
    """`given` holds the options that the user set. Classes are weighted to count equally."""
    if stray := sorted(given.keys() - _OPTIONS[model]):
        raise ValueError(f"--{stray[0].replace('_', '-')} does not apply to --model {model}")
    if (model == "group-lasso") != (pathways is not None):
        raise ValueError("--model group-lasso and --groups FILE.gmt go together")
    if has_covariates and model in ("kernel", "early-stopping"):
        raise ValueError(f"--model {model} takes no covariates")
    if has_classes and given.get("loss") == "poisson":
        raise ValueError("--loss poisson needs a numeric target")
    if not has_classes and given.get("loss") in _CLASS_LOSSES:
        raise ValueError(f"--loss {given['loss']} needs a target of classes")
    if model == "early-stopping" and "gamma" in given:
        if "kernel" not in given or len(given["gamma"]) > 1:
            raise ValueError("--model early-stopping takes one --gamma, and only with --kernel")
        given = given | {"gamma": given["gamma"][0]}
    options: dict[str, Any] = shared | given | ({"class_weight": "balanced"} if has_classes else {})
    if model in _FOR_NUMBERS:
        if has_classes:
            raise ValueError(f"--model {model} needs a numeric target")
        default = {"alpha": "auto"} if model == "basis-pursuit" else {}  # measurements have noise
        return getattr(wp, _FOR_NUMBERS[model])(**default | options)
    if model == "kernel":
        return (wp.KernelTikhonovClassifier if has_classes else wp.KernelTikhonov)(**options)
    is_squared = not has_classes and options.get("loss", "squared") == "squared"
    if model == "ridge" and is_squared and not has_covariates:
        options.pop("loss", None)
        return wp.Tikhonov(**options)
    if model == "slope":
        penalties = [wp.penalties.SortedL1(q=q) for q in options.pop("q", (0.1,))]
    else:
        penalty: Any = pathways.penalty if pathways else wp.penalties.L1L2
        penalties = list(map(penalty, options.pop("l1_ratio", (_L1_RATIOS[model],))))
    return (wp.Classifier if has_classes else wp.Regressor)(penalties, **options)
