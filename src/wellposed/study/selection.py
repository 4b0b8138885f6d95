"""The study of `wellposed select`: nested lists."""

from typing import Any

import numpy as np

import wellposed as wp
from wellposed import checks
from wellposed.study import details
from wellposed.study.base import Annotations, Sheet, Study


class SelectionStudy(Study):
    command = "select"

    def _new_model(self) -> Any:
        kind = wp.SignatureClassifier if self.train.has_classes else wp.SignatureRegressor
        return kind(**self.parameters)

    def _inspect(self) -> None:
        model, curve = self.model, self.model.curve_
        if not model.tau_max_:
            beyond = " beyond what the covariates explain" * bool(self.train.covariates)
            raise ValueError(f"no feature is selected: none varies with the target{beyond}")
        if not len(model.lists_[-1].columns):
            raise ValueError(f"no feature is selected: --tau must be below {model.tau_max_:.3g}")
        if curve is not None and len(curve.grid) > 1 and curve.best[0] == len(curve.grid) - 1:
            self.notes.append("The chosen tau is the smallest that was tried.")
        selected = {name for each in model.lists_ for name in model.features(each.mu)}
        if controls := sorted(name for name in selected if name.startswith(("AFFX", "ERCC-"))):
            names = checks.some(controls, 3)
            self.notes.append(f"Control probes were selected, which hints at an artefact: {names}.")

    def _variants(self) -> list[dict[str, Any]]:
        return [{"mu": each.mu} for each in self.model.lists_]

    def _covariate_coefs(self) -> list[np.ndarray]:
        return [each.covariate_coef for each in self.model.lists_]

    def _intercepts(self) -> list[np.ndarray]:
        return [each.intercept for each in self.model.lists_]

    def _own_summary(self) -> dict[str, Any]:
        model, stability = self.model, self.assessment.stability
        lists = [
            {
                "mu": each.mu,
                "size": len(each.columns),
                "contained_in_next": each.contained_in_next,
                "gap": each.gap,
                "features": model.features(each.mu),
            }
            for each in model.lists_
        ]
        stable = stability and {
            "features": model.feature_names_in_[stability.columns],
            "threshold": stability.threshold,
            "expected_false_at_most": stability.false_selections,
            "halves": stability.halves,
            "mean_size": stability.mean_size,
        }
        chosen = {"tau": model.tau_, "tau_max": model.tau_max_, "ridge": model.ridge_}
        return {"parameters": model.get_params(), **chosen, "stability": stable, "lists": lists}

    def _own_details(self, annotations: Annotations) -> tuple[dict[str, Any], dict[str, Sheet]]:
        content = details.collect(self.model, self.assessment, self.train, annotations)
        mus = [each.mu for each in self.model.lists_]
        return content, details.spreadsheets(
            mus, content["features"], self.per_output("coefficient")
        )
