"""The table of lists, for the terminal and the page."""

from typing import Any

_MEASURES = {
    "sensitivity": ("sensitivity", ".1%"),
    "specificity": ("specificity", ".1%"),
    "auc": ("AUC", ".3f"),
    "mcc": ("MCC", ".2f"),
    "r2": ("R²", ".3f"),
}


def list_table(summary: dict[str, Any], brief: bool = False) -> tuple[list[str], list[list[str]]]:
    """Header and rows. The brief form leaves out the measures besides the error."""
    form, first = ".1%" if summary["classes"] else ".3g", summary["lists"][0]
    classes, positive = summary["classes"], summary["positive"]
    sides = {}
    if positive is not None:
        (negative,) = set(classes) - {positive}
        sides = {"sensitivity": f" ({positive} found)", "specificity": f" ({negative} found)"}

    def row(entry: dict[str, Any]) -> dict[str, str]:
        cells, (low, high) = {"size": str(entry["size"])}, entry["cv_error_range"]
        if "mu" in entry:
            share = entry["contained_in_next"]
            cells = {
                "mu": f"{entry['mu']:g}",
                **cells,
                "inside next": "-" if share is None else f"{share:.0%}",
            }
        cells["CV error" if summary["classes"] else "CV RMSE"] = f"{entry['cv_error']:{form}}"
        if summary["protocol"]["repeats"] > 1:
            cells["range"] = f"{low:{form}} to {high:{form}}"
        if not brief:
            cells |= {
                name + sides.get(key, ""): f"{entry[key]:{spec}}"
                for key, (name, spec) in _MEASURES.items()
                if key in entry
            }
        if entry["p_value"] is not None:
            cells["p"] = f"{entry['p_value']:.2g}"
        if "test_errors" in entry:
            cells["test errors"] = f"{entry['test_errors']} of {summary['n_test']}"
        if "test_rmse" in entry:
            cells["test RMSE"] = f"{entry['test_rmse']:.3g}"
        return cells

    return list(row(first)), [list(row(entry).values()) for entry in summary["lists"]]
