from . import designs, detection, losses, penalties
from .assessment.assess import assess
from .assessment.results import Assessment
from .estimators.best_subset import BestSubset
from .estimators.constrained import BasisPursuit, DantzigSelector
from .estimators.early_stopping import EarlyStopping
from .estimators.kernel import KernelTikhonov, KernelTikhonovClassifier
from .estimators.lad import LADLasso
from .estimators.laplacian import LaplacianClassifier, LaplacianRegressor
from .estimators.linear import Classifier, Regressor
from .estimators.multitask import MultiTaskClassifier, MultiTaskRegressor
from .estimators.named import ElasticNet, Lasso
from .estimators.structured import GroupLasso, Slope
from .estimators.table_model import TableModel
from .estimators.tikhonov import Tikhonov
from .inverse.denoising import denoise
from .inverse.ensembles import EnsembleSolution, invert_ensemble
from .inverse.inversion import invert
from .inverse.segmentation import Segmentation, segment
from .inverse.signals import Recovery
from .io.models import load, save
from .io.table import Table, read_table
from .report.plots import plot_curve, plot_path
from .signature.estimators import FeatureList, SignatureClassifier, SignatureRegressor
from .solvers.api import path, solve
from .solvers.problem import ConvergenceWarning
from .solvers.results import Path, Solution
from .solvers.structured.results import GroupPath, GroupSolution

__version__: str
__all__ = [
    "Assessment",
    "BasisPursuit",
    "BestSubset",
    "Classifier",
    "ConvergenceWarning",
    "DantzigSelector",
    "EarlyStopping",
    "ElasticNet",
    "EnsembleSolution",
    "FeatureList",
    "GroupLasso",
    "GroupPath",
    "GroupSolution",
    "KernelTikhonov",
    "KernelTikhonovClassifier",
    "LADLasso",
    "LaplacianClassifier",
    "LaplacianRegressor",
    "Lasso",
    "MultiTaskClassifier",
    "MultiTaskRegressor",
    "Path",
    "Recovery",
    "Regressor",
    "Segmentation",
    "SignatureClassifier",
    "SignatureRegressor",
    "Slope",
    "Solution",
    "Table",
    "TableModel",
    "Tikhonov",
    "assess",
    "denoise",
    "designs",
    "detection",
    "invert",
    "invert_ensemble",
    "load",
    "losses",
    "path",
    "penalties",
    "plot_curve",
    "plot_path",
    "read_table",
    "save",
    "segment",
    "solve",
]
