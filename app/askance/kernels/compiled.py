"""The decorators behind every kernel: compiler flags and the on-disk cache, in one place."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_OWN_IMPORT = re.compile(
    r"^(?:from|import) askance\b([\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE
)

# No fastmath: NaN marks a missing value, and a fixed order of sums makes a row score the same
# alone and in a batch. No parallel: its thread pool does not survive a fork.
_FLAGS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk and releases the GIL."""
    return _cached(function, _nrt=True)


def light_kernel(function: Function) -> Function:
    """A kernel that may not allocate. Each array argument then costs half as much to pass."""
    return _cached(function, _nrt=False)


def step(function: Function) -> Function:
    """Compile a part of a kernel. It may not allocate, and so pays for no reference counts."""
    return cast(Function, numba.njit(_nrt=False, no_cpython_wrapper=True, **_FLAGS)(function))


def _cached(function: Function, **flags: bool) -> Function:
    folder = _cache_folder(Path(function.__code__.co_filename))
    # numba reads this setting once, when it wraps the function.
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        compiled = numba.njit(cache=bool(folder), nogil=True, **_FLAGS, **flags)(function)
        if folder:
            compiled._cache = _Cache(function)
        return cast(Function, compiled)
    finally:
        numba.config.CACHE_DIR = previous


class _Cache(FunctionCache):  # type: ignore[misc]
    """Before numba loads a kernel it imports all that it could compile, and SciPy's linear algebra:
    a quarter of a command's start-up. Machine code needs only the runtime, unless it hashes text.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, _RuntimeOnly(context))


class _RuntimeOnly:
    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


@cache
def _cache_folder(source: Path) -> str:
    """A writable folder named after `source` and all that it imports from this package, or "".

    numba watches only a kernel's own file, so it would keep running an edited helper's old code.
    """
    sources = [source]
    digest = hashlib.sha256()
    for path in sources:
        text, imports = _read(path)
        digest.update(text)
        sources += [imported for imported in imports if imported not in sources]
    try:
        root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root, "askance", f"{source.stem}-{digest.hexdigest()[:16]}")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # RuntimeError: this user has no home
        return ""
    return str(folder)


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """Its text, and the package's files that it imports at its top level, whole or by name."""
    text, files = source.read_text(encoding="utf-8"), []
    for module, names in _OWN_IMPORT.findall(text):
        path = _PACKAGE.joinpath(*module.split("."))
        if path.is_dir():
            files += [path / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))]
        else:
            files.append(path.with_suffix(".py"))
    return text.encode(), [file for file in files if file.exists()]
