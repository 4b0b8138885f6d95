"""Libraries that only some features need."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the {extra} extra. "
            f'In your clone of wellposed, run: pip install ".[{extra}]"'
        ) from error
