"""The one `jit` decorator, with a disk cache that cannot go stale."""

import hashlib
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numba.extending
from numba.core import event

_IMPORT = re.compile(r"^from wellposed\.kernels(\.\w+| import \([^)]*| import .*)", re.MULTILINE)

intrinsic: Callable[..., Any] = numba.extending.intrinsic  # its own types include the context


@cache
def _version(module: str) -> str:
    """A hash of a kernel file and of all that it imports, since Numba misses a callee's change."""
    file = Path(__file__).with_name(f"{module}.py")
    source = file.read_text(encoding="utf-8") if file.exists() else ""
    imported = re.findall(r"\w+", " ".join(_IMPORT.findall(source)))
    return hashlib.sha256("".join([source, *map(_version, imported)]).encode()).hexdigest()[:12]


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, and cache beside the package or else in the user's cache folder.

    Sums may be reordered, so that they vectorize. Where the order matters, use `difference`.
    """
    version = _version(function.__module__.rpartition(".")[2])
    function.__qualname__ += f"_{version}"  # Numba names its cache files after this
    kernel = numba.njit(  # type: ignore[call-overload]
        nogil=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        fastmath={"reassoc", "contract", "nsz"},  # NaN and infinity keep their meaning
        **options,
    )(function)
    with suppress(RuntimeError):  # no folder is writable: every process compiles for itself
        kernel.enable_caching()
    return kernel


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jit`, for a function of numbers whose call would keep a loop from being vectorized."""
    return jit(function, forceinline=True)


@intrinsic
def difference(typing_context: Any, a: Any, b: Any) -> Any:
    """`a - b` in float64, rounded before any later operation, as centring requires."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = [context.cast(builder, *pair, numba.float64) for pair in zip(values, signature.args)]
        return builder.fsub(*wide, flags=["nsz"])  # Numba adds its own flags only where none is set

    return numba.float64(a, b), generate


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self.pending = [announce]

    def on_start(self, event: event.Event) -> None:
        if self.pending:
            self.pending.pop()()

    def on_end(self, event: event.Event) -> None:
        pass


def announcing_compilation(announce: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within this context, call `announce` once if a kernel is not in the cache."""
    return event.install_listener("numba:compile", _FirstCompilation(announce))
