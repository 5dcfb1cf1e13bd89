"""How every numba kernel is compiled: cached on disk, free of the GIL, announced once."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event

# Reordering sums lets loops vectorise. The flags that assume finite values stay off, since
# an illegal model has a log weight of minus infinity.
VECTORISE = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile ``function`` on first call. ``options`` go to ``numba.njit``."""
    if function is None:
        return functools.partial(kernel, **options)
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    # Where no folder is writable, or the JIT is switched off, there is nothing to cache in.
    with contextlib.suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return compiled


class _CompileNotice(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("bmsbridge") and not self.announced:
            self.announced = True
            print("bmsbridge: compiling for this machine; later runs reuse it.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
