"""Penalties: the second term of `loss + alpha * penalty(coef)`."""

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
