"""From groups as users give them to arrays of column numbers."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from wellposed.checks import some
from wellposed.penalties.gene_sets import read_gmt


class Membership(NamedTuple):
    """Group g holds the columns `members[starts[g]:starts[g + 1]]`, in increasing order."""

    starts: np.ndarray
    members: np.ndarray

    @staticmethod
    def of_sizes(sizes: np.ndarray, members: np.ndarray) -> "Membership":
        return Membership(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64), members)

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]


def read_groups(groups: Any) -> tuple[list[Any], list[list[Any]], bool]:
    """The groups' labels and members, and whether they come from a file of gene sets."""
    is_file = isinstance(groups, str | os.PathLike)
    groups = read_gmt(groups) if is_file else groups
    if not isinstance(groups, Iterable):
        raise ValueError(f"groups is {groups!r}, but must be lists of columns, a dict or a file")
    pairs = list(groups.items() if isinstance(groups, Mapping) else enumerate(groups))
    if not pairs:
        raise ValueError("groups is empty")
    lists = []
    for label, members in pairs:
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise ValueError(f"group {label!r} is {members!r}, but must be a list of columns")
        lists.append(members.tolist() if isinstance(members, np.ndarray) else list(members))
        if not lists[-1]:
            raise ValueError(f"group {label!r} is empty")
    return [label for label, _ in pairs], lists, is_file


def locate_members(
    labels: list[Any], lists: list[list[Any]], n_features: int, names: Any, skip_unknown: bool
) -> Membership:
    """A member listed twice counts once. With `skip_unknown` a group may come out empty."""
    kinds = set(map(type, chain.from_iterable(lists)))
    if all(issubclass(kind, str) for kind in kinds):
        lists = _by_name(labels, lists, names, skip_unknown)
    elif not all(issubclass(kind, int | np.integer) and kind is not bool for kind in kinds):
        found = some(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"groups must hold either column numbers or names, but hold {found}")
    owners = np.arange(len(lists)).repeat(list(map(len, lists)))
    members = np.fromiter(chain.from_iterable(lists), np.int64, len(owners))
    if (outside := (members < 0) | (members >= n_features)).any():
        raise ValueError(
            f"group {labels[owners[outside.argmax()]]!r} holds column {members[outside.argmax()]}, "
            f"but the columns of X are 0 to {n_features - 1}"
        )
    keys = owners * n_features + members
    if not (keys[1:] > keys[:-1]).all():
        owners, members = np.divmod(np.unique(keys), n_features)
    return Membership.of_sizes(np.bincount(owners, minlength=len(lists)), members)


def _by_name(
    labels: list[Any], lists: list[list[str]], names: Any, skip_unknown: bool
) -> list[list[int]]:
    """All columns of that name; failing that, those that differ from it in letter case alone."""
    if names is None:
        raise ValueError("groups hold feature names, but X has no column names")
    exact, folded = defaultdict(list), defaultdict(list)
    for column, name in enumerate(map(str, names)):
        exact[name].append(column)
        folded[name.casefold()].append(column)
    located = []
    for label, members in zip(labels, lists):
        found = [exact.get(name) or folded.get(name.casefold(), []) for name in members]
        if not (skip_unknown or all(found)):
            unknown = [name for name, columns in zip(members, found) if not columns]
            raise ValueError(f"group {label!r} names {some(unknown)}, which X does not have")
        located.append(list(chain.from_iterable(found)))
    if not any(located):
        raise ValueError(
            f"no gene set names any feature: the sets hold {some(lists[0], 3)}, "
            f"and X has {some(names, 3)}"
        )
    return located
