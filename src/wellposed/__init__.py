"""Regularized learning and inverse problems, solved exactly."""

import lazy_loader

__version__ = "0.1.0"

# The names of `__init__.pyi` load on first use, which keeps the import and `--help` instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
