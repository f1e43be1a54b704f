"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba.extending

from nn_core.kernels import cache
from nn_core.kernels.linking import ProgramCompiler, register_subroutine

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so reference counting (_nrt) would be pure cost. Of the fast-math
# liberties only fused multiply-add is taken: NaN must survive to be noticed.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def _subroutine(**options: object) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        register_subroutine(function, _OPTIONS | options)
        return function

    return decorate


# For functions that only compiled code calls.
kernel = _subroutine(forceinline=False)  # unless told, Numba does as it did for the first caller
inlined = _subroutine(forceinline=True)
# A sum vectorises only if its terms may be added in any order.
summing = _subroutine(forceinline=True, fastmath={"contract", "reassoc"})


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by the LLVM instructions that it stands for."""
    return cast(Callable[..., Any], numba.extending.intrinsic(typer))


def is_cached() -> bool:
    """Whether the long compilation has been done on this machine."""
    return cache.holds("nn_core.kernels.loop.train")


def entry_point(function: Function) -> Function:
    """Compile a kernel that Python calls: it releases the GIL and is cached on disk."""
    return _cached(function, nogil=True)


def brief_entry_point(function: Function) -> Function:
    """An entry point that keeps the GIL, since getting that back would take longer than its usual work."""
    return _cached(function, nogil=False)


def _cached(function: Function, *, nogil: bool) -> Function:
    dispatcher: Any = numba.njit(nogil=nogil, pipeline_class=ProgramCompiler, **_OPTIONS)(function)
    dispatcher._cache = cache.KernelCache(f"{function.__module__}.{function.__name__}")
    return cast(Function, dispatcher)
