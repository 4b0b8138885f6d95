"""Regularized learning and inverse problems, solved exactly."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names load on first use, which keeps `import wellposed` and `--help` instant.
_SUBPACKAGES = ("designs", "detection", "losses", "penalties")
_EXPORTS = {
    "solvers.api": ("solve", "path"),
    "solvers.results": ("Solution", "Path"),
    "solvers.structured.results": ("GroupSolution", "GroupPath"),
    "solvers.problem": ("ConvergenceWarning",),
    "estimators.linear": ("Regressor", "Classifier"),
    "estimators.named": ("Lasso", "ElasticNet"),
    "estimators.tikhonov": ("Tikhonov",),
    "estimators.kernel": ("KernelTikhonov", "KernelTikhonovClassifier"),
    "estimators.early_stopping": ("EarlyStopping",),
    "estimators.structured": ("GroupLasso", "Slope"),
    "estimators.multitask": ("MultiTaskRegressor", "MultiTaskClassifier"),
    "estimators.best_subset": ("BestSubset",),
    "estimators.lad": ("LADLasso",),
    "estimators.constrained": ("DantzigSelector", "BasisPursuit"),
    "estimators.laplacian": ("LaplacianClassifier", "LaplacianRegressor"),
    "inverse.denoising": ("denoise",),
    "inverse.segmentation": ("segment",),
    "inverse.inversion": ("invert",),
    "inverse.ensembles": ("invert_ensemble",),
    "estimators.table_model": ("TableModel",),
    "report.plots": ("plot_path", "plot_curve"),
    "signature.estimators": ("SignatureClassifier", "SignatureRegressor", "FeatureList"),
    "assessment.assess": ("assess",),
    "assessment.results": ("Assessment",),
    "io.models": ("save", "load"),
    "io.table": ("read_table", "Table"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = [*_SUBPACKAGES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
