"""The decorators that compile a function with numba and cache the result on disk."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.extending import register_jitable

from coterie.core.runtime.kernel_cache import enable_caching


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a build kernel. It releases the GIL, so that the job's heartbeat thread runs."""
    return _compile_with_cache(function, nogil=True)


def request_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a request kernel. It holds the GIL, since reacquiring it outlasts the kernel."""
    return _compile_with_cache(function, nogil=False)


def subkernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. Omitting its Python wrapper saves time."""
    return register_jitable(no_cfunc_wrapper=True)(function)


def jit_without_refcounts[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a subkernel without reference counting, which can dominate a short function.

    The function must neither allocate nor return an array.
    """
    return register_jitable(no_cfunc_wrapper=True, _nrt=False)(function)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a subkernel that is inlined into its callers, to avoid the call overhead."""
    return register_jitable(forceinline=True)(function)


def jit_inline_without_refcounts[Function: Callable[..., Any]](function: Function) -> Function:
    """Combine `jit_inline` and `jit_without_refcounts`, for the innermost loops of a request."""
    return register_jitable(no_cfunc_wrapper=True, _nrt=False, forceinline=True)(function)


def _compile_with_cache[Function: Callable[..., Any]](function: Function, nogil: bool) -> Function:
    dispatcher = numba.njit(nogil=nogil)(function)
    enable_caching(dispatcher, function)
    return cast(Function, dispatcher)
