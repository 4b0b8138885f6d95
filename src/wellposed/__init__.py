"""Regularized learning and inverse problems, solved exactly."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names load on first use, which keeps `import wellposed` and `--help` instant.
_HOMES = {
    "read_table": "wellposed.io.table",
    "Table": "wellposed.io.table",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wellposed' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value
