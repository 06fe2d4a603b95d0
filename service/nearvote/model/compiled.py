"""How the inner loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

from nearvote.model.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])


def reads(dtype: str, dimensions: int = 1) -> Any:
    """The type of an array that a kernel only reads, which may therefore be a mapped file."""
    return numba.types.Array(getattr(numba, dtype), dimensions, "C", readonly=True)


def writes(dtype: str, dimensions: int = 1) -> Any:
    return numba.types.Array(getattr(numba, dtype), dimensions, "C")


def fields(kind: Any, **types: Any) -> Any:
    """The type of a NamedTuple of arrays. Inside one, an array that a kernel `reads` must really be `read_only`."""
    return numba.types.BaseTuple.from_types([types[name] for name in kind._fields], kind)


def read_only(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def kernel(*arguments: Any, reorder: bool = False) -> Callable[[F], F]:
    """Compile on import for these argument types, so that no call ever waits for the compiler.

    Kernels release the GIL and allocate nothing. With `reorder`, sums may be regrouped so that they vectorise,
    which is only for arithmetic whose error is covered by a margin.
    """

    def compile_now(function: F) -> F:
        compiled = numba.njit(**_options(reorder))(function)
        with suppress(RuntimeError):  # There is nowhere to write a cache, as in a read-only container.
            compiled._cache = KernelCache(function)
        compiled.compile(arguments)
        compiled.disable_compile()
        return compiled

    return compile_now


def step(*, reorder: bool = False) -> Callable[[F], F]:
    """A function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_options(reorder))


def _options(reorder: bool) -> dict[str, Any]:
    # Reference counts on array views would cost more than the arithmetic, so the runtime that keeps them is off.
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    return {"nogil": True, "error_model": "numpy", "_nrt": False, "fastmath": fastmath, "no_cfunc_wrapper": True}
