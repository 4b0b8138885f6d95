"""Finding, suggesting and listing names."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from wellposed.checks import quoted as quoted
from wellposed.checks import some


def fold(name: str) -> str:
    """The name without differences of letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def positions(wanted: str, names: Sequence[str]) -> list[int]:
    """Where `wanted` is among the names: as written if it can be, otherwise folded."""
    wanted = wanted.strip()
    if wanted in names:
        return [i for i, name in enumerate(names) if name == wanted]
    wanted = fold(wanted)
    # One look at all names together is far quicker than one at each, and usually says no.
    if wanted not in fold(" ".join(names)):
        return []
    return [i for i, name in enumerate(names) if fold(name) == wanted]


def position(wanted: str, names: Sequence[str]) -> int | None:
    """The one place of `wanted` among the names, or None."""
    found = positions(wanted, names)
    if len(found) > 1:
        raise ValueError(
            f"{len(found)} columns answer to {wanted!r}: {listed(names[i] for i in found)}. "
            "Rename all but one."
        )
    return found[0] if found else None


def not_found(wanted: str, names: Sequence[str], advice: str = "") -> ValueError:
    spelling = {fold(name): name for name in names if name}
    near = difflib.get_close_matches(fold(wanted), spelling, n=3)
    near += [name for name in spelling if fold(wanted) in name and name not in near][:2]
    if near:
        hint = f"Did you mean {' or '.join(repr(spelling[name]) for name in near)}?"
    else:
        hint = f"The columns are {listed(spelling.values())}.{advice}"
    return ValueError(f"There is no column {wanted!r}. {hint}")


def listed(names: Iterable[str], most: int = 5) -> str:
    return some(names, most)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def distinct(names: list[str]) -> list[str]:
    """Number repeats as `A`, `A#2`: unlike a position, that survives adding other columns."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        if seen[name] > 1:
            name = f"{name}#{seen[name]}"
            while name in taken:
                name += "#"
            taken.add(name)
        result.append(name)
    return result
