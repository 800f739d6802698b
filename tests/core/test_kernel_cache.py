"""Each test runs a kernel in new processes, from a copy of the package."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import coterie.core

KERNEL = """
from coterie.core.runtime.jit import kernel
from coterie.core.factor import get_factor

@kernel
def scale(value):
    return value * get_factor()
"""
FACTOR = """
from coterie.core.runtime.jit import subkernel

@subkernel
def get_factor():
    return {}
"""
PROGRAM = "from coterie.core.scaling import scale; print(scale(1), len(scale.stats.cache_hits))"


@pytest.fixture
def core_directory(tmp_path):
    directory = tmp_path / "coterie" / "core"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(coterie.core.__file__).parent, directory, ignore=ignore)
    (directory / "scaling.py").write_text(KERNEL)
    (directory / "factor.py").write_text(FACTOR.format(2))
    return directory


def run_kernel(core_directory, **variables):
    """Return the kernel's result, and whether it was loaded from the cache."""
    root = core_directory.parents[1]
    environment = {
        "PYTHONPATH": os.pathsep.join([str(root), sysconfig.get_path("purelib")]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HOME": str(root / "home"),
    }
    command = [sys.executable, "-S", "-P", "-c", PROGRAM]
    result, hit_count = subprocess.check_output(command, env=environment | variables).split()
    return int(result), int(hit_count) > 0


def test_a_change_to_a_callee_or_a_compiler_setting_invalidates_the_cache(core_directory):
    assert run_kernel(core_directory) == (2, False)
    assert run_kernel(core_directory) == (2, True)
    (core_directory / "factor.py").write_text(FACTOR.format(3))
    assert run_kernel(core_directory) == (3, False)
    assert run_kernel(core_directory, NUMBA_BOUNDSCHECK="1") == (3, False)


def test_a_read_only_install_uses_the_home_directory_or_no_cache(core_directory, tmp_path):
    # A regular file prevents creating the directory, even for root.
    (core_directory / "__pycache__").touch()
    assert run_kernel(core_directory) == (2, False)
    assert run_kernel(core_directory) == (2, True)
    assert run_kernel(core_directory, HOME=os.devnull) == (2, False)
