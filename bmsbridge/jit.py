"""How every numba kernel is compiled: cached on disk, free of the GIL, announced once."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Reordering sums lets loops vectorise. The flags that assume finite values stay off, since
# an illegal model has a log weight of minus infinity.
VECTORISE = {"reassoc", "contract", "arcp", "nsz"}
_IMPORT = re.compile(r"^from (bmsbridge[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile ``function`` on first call. ``options`` go to ``numba.njit``."""
    if function is None:
        return functools.partial(kernel, **options)
    compiled: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
    # Where no folder is writable, or the JIT is switched off, there is nothing to cache in.
    with contextlib.suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
        # numba watches only the kernel's own file, so after an update of a file that it calls
        # into, it would go on running the old code.
        compiled._cache._cache_file._source_stamp = _stamp(function.__module__)
    return compiled


# For kernels that only kernels call. They allocate nothing, so they count no references.
inner_kernel = functools.partial(kernel, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


@functools.cache
def _source(module: str) -> bytes:
    path = Path(__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


@functools.cache
def _imports(module: str) -> list[str]:
    imports = []
    for package, names in _IMPORT.findall(_source(module).decode()):
        imports += [package, *(f"{package}.{name}" for name in re.findall(r"\b[a-z]\w*", names))]
    return imports


@functools.cache
def _stamp(module: str) -> str:
    """A digest of a module and of all that it imports from this package."""
    modules = [module]
    for known in modules:
        modules += [name for name in _imports(known) if name not in modules and _source(name)]
    return hashlib.sha256(b"".join(map(_source, modules))).hexdigest()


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
