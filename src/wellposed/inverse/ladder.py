"""Searching a geometric ladder of alphas, where each rung costs a solve."""

from collections.abc import Callable


def lowest_rung(
    criterion: Callable[[float], float], start: float, ratio: float, patience: int, rungs: int = 60
) -> float:
    """Walk up, then down, until `patience` rungs in a row bring no gain. Ties keep the earlier."""
    best, lowest = 0, criterion(start)
    for direction in (1, -1):
        rung = direction
        while (rung - best) * direction <= patience and abs(rung) <= rungs:
            if (value := criterion(start * ratio**rung)) < lowest - 1e-6 * abs(lowest):
                best, lowest = rung, value
            rung += direction
    return float(start * ratio**best)
