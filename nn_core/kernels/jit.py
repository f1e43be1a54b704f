"""How kernels are compiled, and where the machine code is kept."""

import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba.extending
import platformdirs
from numba.core.registry import cpu_target

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so reference counting (_nrt) would be pure cost. Of the fast-math
# liberties only fused multiply-add is taken: NaN must survive to be noticed.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def _compiler(**options: object) -> Callable[[Function], Function]:
    return cast(Callable[[Function], Function], numba.njit(**_OPTIONS | options))


kernel = _compiler(no_cpython_wrapper=True)
inlined = _compiler(no_cpython_wrapper=True, forceinline=True)
# A sum vectorises only if its terms may be added in any order.
summing = _compiler(no_cpython_wrapper=True, forceinline=True, fastmath={"contract", "reassoc"})


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by the LLVM instructions that it stands for."""
    return cast(Callable[..., Any], numba.extending.intrinsic(typer))


def _cache_folder() -> Path:
    # Numba misses a change to a callee in another file, so the folder is named after all sources.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    target = repr((numba.__version__, cpu_target.target_context.codegen().magic_tuple()))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("neurond")
    return Path(root, "kernels-" + hashlib.sha256(sources + target.encode()).hexdigest()[:16])


_CACHE_FOLDER = str(_cache_folder())


def is_cached() -> bool:
    """Whether the long compilation has been done on this machine."""
    return any(Path(_CACHE_FOLDER).glob(f"*/loop.*.py{sys.version_info.major}{sys.version_info.minor}*.nbc"))


def entry_point(function: Function) -> Function:
    """Compile a kernel that Python calls: it releases the GIL and is cached on disk."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        return _compiler(cache=True, nogil=True)(function)
    finally:
        numba.config.CACHE_DIR = usual
