"""Libraries that only some formats need."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str, suffix: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"Reading {suffix} files needs the {extra} extra. "
            f'In your clone of wellposed, run: pip install ".[{extra}]"'
        ) from error
