"""The study of `wellposed fit`: one model of any estimator."""

from typing import Any

import numpy as np

import wellposed as wp
from wellposed.io.results import annotation_names, leading_lines
from wellposed.study.base import PATH_LINES, Annotations, Sheet, Study
from wellposed.study.models import new_estimator
from wellposed.study.pathways import Pathways

_PENALTY_SETTINGS = {"elastic-net": "l1_ratio", "group-lasso": "l1_ratio", "slope": "q"}


def _by_output(coef: np.ndarray) -> np.ndarray:
    """A row for each score, of which two classes have one."""
    coefs = np.atleast_2d(coef)
    return np.diff(coefs, axis=0) if len(coefs) == 2 else coefs


class FitStudy(Study):
    command = "fit"

    def _new_model(self) -> Any:
        given = {name: value for name, value in self.parameters.items() if value is not None}
        model, preprocess = given.pop("model"), given.pop("preprocess", None)
        shared = {name: given.pop(name) for name in ("standardize", "random_state")}
        train, file = self.train, self.source.gene_sets
        self.pathways = Pathways(file, train.X.columns) if file else None
        self.notes += self.pathways.notes() if self.pathways else []
        estimator = new_estimator(
            model, train.has_classes, bool(train.covariates), self.pathways, shared, given
        )
        return wp.TableModel(estimator, preprocess=preprocess)

    def _inspect(self) -> None:
        if not len(self.model.used_columns()):
            self.notes.append("The model uses no feature.")

    def _variants(self) -> list[dict[str, Any]]:
        return [{}]

    def _covariate_coefs(self) -> list[np.ndarray]:
        return [_by_output(self.model.estimator_.coef_)[:, self.model.n_features_in_ :]]

    def _intercepts(self) -> list[np.ndarray]:
        if not hasattr(self.model, "coef_"):
            return []
        return [_by_output(np.reshape(self.model.estimator_.intercept_, (-1, 1)))[:, 0]]

    def _own_summary(self) -> dict[str, Any]:
        estimator, used = self.model.estimator_, self.model.used_columns()
        names = {wp.EarlyStopping: ["n_iter", "gamma"], wp.BestSubset: ["size"]}.get(
            type(estimator), ["alpha", "gamma"]
        )
        names += ["relax"] * bool(self.parameters["relax"])
        chosen = {name: getattr(estimator, f"{name}_", None) for name in names}
        if name := _PENALTY_SETTINGS.get(self.parameters["model"]):
            chosen[name] = getattr(estimator, f"{name}_")
        entry = {
            "size": len(used),
            "gap": getattr(estimator, "gap_", None),
            "features": self.model.feature_names_in_[used],
        }
        return {
            "parameters": self.parameters,
            "estimator": type(estimator).__name__,
            "loss": getattr(estimator, "loss", "squared"),
            "rule": getattr(estimator, "rule_", None),
            "noise_variance": getattr(estimator, "noise_variance_", None),
            "is_exact": getattr(estimator, "is_exact_", True),
            "status": getattr(estimator, "status_", None),
            "chosen": {name: value for name, value in chosen.items() if value is not None},
            "pathways": self._pathways(),
            "lists": [entry],
        }

    def _pathways(self) -> dict[str, Any] | None:
        model = self.model
        if self.pathways is None:
            return None
        return self.pathways.describe(model.estimator_.parts_, model.deviations_)

    def _own_details(self, annotations: Annotations) -> tuple[dict[str, Any], dict[str, Sheet]]:
        model = self.model
        frequency = self.assessment.frequency
        null = self.assessment.null_frequency
        curve, features = getattr(model.estimator_, "curve_", None), []
        if frequency is not None:
            coefs, used = _by_output(model.coef_), model.used_columns()
            strengths = np.abs(coefs[:, used]).max(axis=0) * model.deviations_[used]
            for column in used[np.argsort(-strengths, kind="stable")]:
                name = model.feature_names_in_[column]
                feature = {
                    "name": name,
                    "annotation": annotations.get(name, {}),
                    "first_list": 0,
                    "coefs": [coefs[:, column]],
                    "deviation": model.deviations_[column],
                    "frequency": frequency[:, column],
                    "null_frequency": None if null is None else null[:, column],
                }
                features.append(feature)
        content = {
            "features": features,
            "curve": curve
            and {name: values[np.isfinite(curve.errors)] for name, values in vars(curve).items()},
            "path": self._path(),
        }
        extra = annotation_names(features)
        rows = [
            [
                each["name"],
                *(each["annotation"].get(name, "") for name in extra),
                *each["coefs"][0],
                *each["frequency"],
            ]
            for each in features
        ]
        sheets: dict[str, Sheet] = {}
        if rows:
            header = ["feature", *extra, *self.per_output("coefficient"), "frequency"]
            sheets["features"] = header, rows
        if pathways := self._pathways():
            members = [
                [each["name"], each["strength"], gene]
                for each in pathways["chosen"]
                for gene in each["genes"]
            ]
            sheets["pathways"] = ["pathway", "strength", "gene"], members
        return content, sheets

    def _path(self) -> dict[str, Any] | None:
        model, path = self.model, getattr(self.model.estimator_, "path_", None)
        if path is None or len(path) < 2:
            return None
        outputs, columns = np.divmod(
            np.arange(path.coefs.shape[1]), model.estimator_.n_features_in_
        )
        deviations = np.pad(model.deviations_, (0, len(model.covariate_means_)))[columns]
        sizes = abs(path.coefs).max(axis=0).toarray().ravel() * deviations
        place = np.abs(path.alphas - model.estimator_.alpha_).argmin()
        chosen = np.abs(path.coefs[[place]].toarray().ravel()) * deviations
        shown = leading_lines(sizes, chosen, PATH_LINES)
        lines = path.coefs[:, shown].toarray().T * deviations[shown, None]
        names = model.feature_names_in_[columns[shown]]
        content = {
            "grid": path.alphas,
            "features": names,
            "outputs": outputs[shown],
            "coefs": lines,
        }
        return content if len(shown) else None
