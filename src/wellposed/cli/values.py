"""From an option's text to its value."""

import argparse
import math
from collections.abc import Callable


def number_or_rule(number: Callable[[str], float]) -> Callable[[str], float | str]:
    def setting(text: str) -> float | str:
        return text if text[:1].isalpha() else number(text)

    return setting


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def strength(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of at least 0")


def strength_or_auto(text: str) -> float | str:
    return text if text == "auto" else strength(text)


def strengths(text: str) -> tuple[float, ...]:
    return tuple(map(strength, text.split(",")))


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return count
