"""Keeps compiled templates on disk, since compiling them takes as long as training on a small table."""

from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket

_PACKAGE = Path(__file__).parent


class TemplateCache(jinja2.FileSystemBytecodeCache):
    """Whatever goes wrong with it costs a compilation, and nothing else."""

    def __init__(self) -> None:
        super().__init__(str(_PACKAGE / "__pycache__"), "template-%s.cache")
        code = [path.read_text(encoding="utf-8") for path in sorted(_PACKAGE.glob("*.py"))]
        self._compiled_by = "".join([jinja2.__version__, *code])

    def get_source_checksum(self, source: str) -> str:
        """Jinja checks only the template. But its own version, its settings and the filters are baked in too."""
        return super().get_source_checksum(self._compiled_by + source)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # Unpickling a file that was cut short can raise nearly anything.
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):  # The disk may be full or read-only.
            super().dump_bytecode(bucket)
