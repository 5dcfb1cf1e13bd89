"""How every numba kernel is compiled: cached on disk, free of the GIL, announced once."""

import contextlib
import functools
import gc
import hashlib
import re
import sys
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numba
from numba.core import caching, codegen, compiler, config, event, types

# Reordering sums lets loops vectorise. The flags that assume finite values stay off, since
# an illegal model has a log weight of minus infinity.
VECTORISE = {"reassoc", "contract", "arcp", "nsz"}
# A kernel's ``hints``. LLVM unrolls and vectorises no loop of a COMPACT one, which is soon done.
# It never copies one that is APART into its callers.
COMPACT, APART = ("optsize",), ("noinline",)
_IMPORT = re.compile(
    rf"^(?:lazy )?(?:from|import) ({__package__}[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE
)
_NAME = re.compile(r"(\w+)(?: as \w+)?|#.*")
_OWN = f"_ZN{len(__package__ or '')}{__package__}"  # how numba's names for our functions start
_CONFIGURING = threading.Lock()


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile ``function`` on first call. Other ``options`` than ``hints`` go to ``numba.njit``."""
    if function is None:
        return functools.partial(kernel, **options)
    settings: Any = config
    if settings.DISABLE_JIT:
        return function
    with _CONFIGURING:
        usual = settings.CACHE_LOCATOR_CLASSES
        settings.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"
        try:
            compiled: Any = _declared(function, cache=True, nogil=True, **_OPTIONS | options)
        finally:
            settings.CACHE_LOCATOR_CLASSES = usual
    compiled.compile = functools.partial(_compile, compiled.compile)
    return compiled


def inner_kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """A kernel that only kernels call, and that is cached as a part of them. It cannot allocate."""
    if function is None:
        return functools.partial(inner_kernel, **options)
    compiled: Any = _declared(function, **INNER | options)
    if template := getattr(compiled, "get_call_template", None):
        # numba would compile it again for each constant that it is passed.
        compiled.get_call_template = lambda args, kws: template(_plain(args), kws)
    return compiled


def is_compiled(compiled: Any) -> bool:
    """Whether a `kernel` is in memory or on disk, for some types of argument."""
    if getattr(compiled, "overloads", True):
        return True
    indices = f"*.{compiled.__name__}-*-{_stamp(compiled.__module__)}.*.nbi"
    return any(Path(compiled.stats.cache_path).glob(indices))


def _declared(function: Any, hints: tuple[str, ...] = (), **options: Any) -> Any:
    function.hints = hints
    if hints:
        options["forceinline"] = False  # which it would inherit from its first caller
    return numba.njit(function, **options)


def _plain(arguments: Any) -> Any:
    return tuple(map(types.unliteral, arguments))


def _compile(compile: Callable[[Any], Any], signature: Any) -> Any:
    collecting = gc.isenabled()
    gc.disable()  # numba makes millions of objects that last until it is done
    try:
        return compile(signature)
    except OSError:
        # The cache is read-only or full. numba keeps the code before it saves it.
        return compile(signature)
    finally:
        if collecting:
            gc.enable()


class _Library(codegen.JITCodeLibrary):
    """A kernel's code, on which LLVM spends no more time than it needs to."""

    hints: tuple[str, ...] = ()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # it only unpacks Python's arguments
                function.attributes.update(("noinline", "optnone"))
            elif function.name.startswith(_OWN) and not function.is_declaration:
                function.attributes.update(self.hints)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.name.startswith(_OWN) and function.linkage.name == "linkonce_odr":
                function.linkage = "internal"  # so that unused arguments and copies are dropped
        super()._optimize_final_module()


class _InnerLibrary(_Library):
    """Only to be linked into callers. numba would optimise and assemble it here, and in each."""

    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        kind = _InnerLibrary if state.flags.no_cpython_wrapper else _Library
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.hints = getattr(state.func_id.func, "hints", ())
        state.library.enable_object_caching()
        return super().define_pipelines()


_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
}
INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}


class Locator(caching.InTreeCacheLocator):
    """The first of numba's folders that can be written, filled from read-only ones before it."""

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self.module = function.__module__
        self.folder = Path(super().get_cache_path())

    @classmethod
    def from_function(cls, function: Any, file: str) -> Self:
        self = cls(function, file)
        name = re.sub("[<>]", "", f"{Path(file).stem}.{function.__qualname__}")
        kinds: list[Any] = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        if config.CACHE_DIR:  # type: ignore[attr-defined]
            kinds.insert(0, caching.UserProvidedCacheLocator)
        read_only: list[Path] = []
        for kind in kinds:
            folder = Path(kind(function, file).get_cache_path())
            if kind.from_function(function, file):
                self.folder = folder
                for index in read_only:
                    _copy_if_newer(index, folder)
                return self
            read_only += folder.glob(f"{name}-{self.get_disambiguator()}.*.nbi")
        if read_only:
            self.folder = read_only[0].parent
        return self

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_disambiguator(self) -> str:
        # numba watches only the kernel's own file, and would miss a change in one that it calls.
        # It also unpickles an index before it finds it stale, which fails once a class has moved.
        return f"{super().get_disambiguator()}-{_stamp(self.module)}"


def _copy_if_newer(index: Path, folder: Path) -> None:
    """Copy a kernel's code, and last the index that lists it."""
    copy = folder / index.name
    with contextlib.suppress(OSError):
        if copy.exists() and copy.stat().st_mtime >= index.stat().st_mtime:
            return
        copy.unlink(missing_ok=True)
        for file in (*index.parent.glob(f"{index.stem}.*.nbc"), index):
            file.copy(folder / uuid.uuid4().hex).replace(folder / file.name)


@functools.cache
def _source(module: str) -> bytes:
    path = Path(__file__).parents[1].joinpath(*module.split("."))
    files = (path / "__init__.py", path.with_suffix(".py"))
    return next((file.read_bytes() for file in files if file.is_file()), b"")


@functools.cache
def _imports(module: str) -> list[str]:
    """A package counts only for a name that is not one of its modules."""
    imports = []
    for home, names in _IMPORT.findall(_source(module).decode()):
        members = [f"{home}.{name}" for name in _NAME.findall(names) if name] or [home]
        imports += [member if _source(member) else home for member in members]
    return imports


@functools.cache
def _stamp(module: str) -> str:
    """A digest of a module and of all that it imports from this package."""
    modules = [module]
    for known in modules:
        modules += [name for name in dict.fromkeys(_imports(known)) if name not in modules]
    return hashlib.sha256(b"".join(map(_source, modules))).hexdigest()[:12]


class _CompileNotice(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith(f"{__package__}.") and not self.announced:
            self.announced = True
            print("bmsbridge: compiling for this machine; later runs reuse it.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
