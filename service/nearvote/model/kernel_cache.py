"""Keeps compiled kernels on disk, under a name that changes whenever any source that they may depend on does.

numba by itself checks a cached kernel against the kernel's own file only. But a kernel also bakes in the steps and
constants that it imports, and pip leaves caches behind on an upgrade, so that check would let stale code answer.
These classes extend numba's private ones, which is why pyproject.toml caps its version.
"""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache


@cache
def _sources_digest() -> str:
    """A digest of every Python file of `nearvote.model`, which is all that a kernel can import."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


class _NamedAfterSources(CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{_sources_digest()}", abiflags)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. Whatever goes wrong with it costs a compilation, and nothing else."""

    _impl_class = _NamedAfterSources

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all of its compiler, and SciPy with it, which a compiled kernel does not need."""
        try:
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a file that was cut short can raise nearly anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # The disk may be full or read-only, and then a damaged index is still there too.
            super().save_overload(signature, compiled)
            self._delete_outdated()

    def _delete_outdated(self) -> None:
        kernel_name = self._impl.filename_base.partition("-")[0]
        for path in Path(self.cache_path).glob(f"{kernel_name}-*.nb[ci]"):
            if _sources_digest() not in path.name:
                path.unlink()
