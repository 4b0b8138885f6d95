"""Penalties: the second term of `loss + alpha * penalty(coef)`.

Pass an instance, or the name of one that needs no setting: `"l1"`, `"l2"`, `"sorted_l1"`,
`"row_l2"`, `"nuclear"`, `"mean_constrained"`, `"tv"` or `"potts"`.
"""

from typing import Any

from wellposed.penalties.base import Norm, Penalty
from wellposed.penalties.elastic_net import L1, L1L2, L2
from wellposed.penalties.groups import GroupL2, LatentGroupL2, RowL2
from wellposed.penalties.nuclear import Nuclear
from wellposed.penalties.sorted_l1 import SortedL1
from wellposed.penalties.task_laplacian import Clustered, MeanConstrained, TaskGraph
from wellposed.penalties.total_variation import Potts, TotalVariation

__all__ = [
    "L1",
    "L1L2",
    "L2",
    "Clustered",
    "GroupL2",
    "LatentGroupL2",
    "MeanConstrained",
    "Norm",
    "Nuclear",
    "Penalty",
    "Potts",
    "RowL2",
    "SortedL1",
    "TaskGraph",
    "TotalVariation",
]

_NAMED: dict[str, type[Penalty]] = {
    "l1": L1,
    "l2": L2,
    "sorted_l1": SortedL1,
    "row_l2": RowL2,
    "nuclear": Nuclear,
    "mean_constrained": MeanConstrained,
    "tv": TotalVariation,
    "potts": Potts,
}


def as_penalty(penalty: Any, other_names: tuple[str, ...] = ()) -> Penalty:
    """`other_names` are those that the caller handles itself, for the message."""
    if isinstance(penalty, Penalty):
        return penalty
    if isinstance(penalty, str) and penalty in _NAMED:
        return _NAMED[penalty]()
    names = ", ".join([*_NAMED, *other_names])
    raise (ValueError if isinstance(penalty, str) else TypeError)(
        f"penalty is {penalty!r}, but must be an instance such as penalties.L1(), or one of {names}"
    )
