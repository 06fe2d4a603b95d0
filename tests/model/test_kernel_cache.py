"""A cached kernel is used only while every source is as it was, and a bad cache costs only a compilation."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nearvote.model
from servers import with_file_limit

KERNEL = """
import numba
from nearvote.model.compiled import kernel
from nearvote.model.constants import STEP

@kernel(numba.int64)
def advance(number):
    return number + STEP
"""
CALL = "from nearvote.model.counter import advance; print(advance(1), len(advance.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """The real compiler and cache, in a package with one small kernel whose constant is in another file."""
    folder = tmp_path / "nearvote" / "model"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    for name in ("__init__.py", "compiled.py", "kernel_cache.py"):
        shutil.copy(Path(nearvote.model.__file__).with_name(name), folder)
    (folder / "constants.py").write_text("STEP = 16")
    (folder / "counter.py").write_text(KERNEL)
    return folder


def call(package, before=()):
    """The kernel's answer in a new process, and whether it came from the cache."""
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    output = subprocess.check_output([*before, sys.executable, "-Bc", CALL], cwd=package.parents[1], env=environment)
    return tuple(map(int, output.split()))


def test_a_change_in_another_file_compiles_the_kernel_anew(package):
    assert [call(package), call(package)] == [(17, False), (17, True)]
    (package / "constants.py").write_text("STEP = 32")
    assert [call(package), call(package)] == [(33, False), (33, True)]
    assert len(list(package.rglob("*.nbc"))) == 1


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_file_that_was_cut_short_is_replaced(package, suffix):
    call(package)
    [path] = package.rglob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:100])
    assert [call(package), call(package)] == [(17, False), (17, True)]


def test_a_full_disk_is_no_error(package):
    assert call(package, with_file_limit(50)) == (17, False)
    assert not list(package.rglob("*.nbc"))
