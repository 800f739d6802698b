"""The Makefile's interpreter selection, tested with stub interpreters on an isolated PATH."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
VERSION = (ROOT / ".python-version").read_text().strip()


@pytest.fixture
def checkout(tmp_path):
    for name in "Makefile", ".python-version", "pyproject.toml", "constraints.txt":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "tools").mkdir()
    for name in "cat", "make", "test":
        (tmp_path / "tools" / name).symlink_to(shutil.which(name))
    return tmp_path


def create_interpreter(path, version):
    """Write a stub that prints `version`, or fails like a pyenv shim if `version` is None."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {version}\n" if version else "#!/bin/sh\nexit 127\n")
    path.chmod(0o755)
    return path


def run_make(checkout, *arguments):
    path = os.pathsep.join(str(checkout / name) for name in ["shims", "local bin", "tools"])
    return subprocess.run(
        ["make", *arguments], cwd=checkout, env={"PATH": path}, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", [f"python{VERSION}", "python3"])
def test_skips_failing_shims_and_other_versions(checkout, name):
    create_interpreter(checkout / "shims" / f"python{VERSION}", None)
    create_interpreter(checkout / "shims/python3", "3.99")
    expected = create_interpreter(checkout / "local bin" / name, VERSION)
    assert f"'{expected}' -m venv .venv" in run_make(checkout, "--dry-run", "demo").stdout


def test_python_variable_overrides_the_search(checkout):
    create_interpreter(checkout / "shims/python3", VERSION)
    expected = create_interpreter(checkout / "custom/python", "3.99")
    result = run_make(checkout, "--dry-run", "demo", f"PYTHON={expected}")
    assert f"{expected} -m venv .venv" in result.stdout


@pytest.mark.parametrize("target", ["demo", "test", "pins"])
def test_fails_before_installing_if_no_interpreter_matches(checkout, target):
    create_interpreter(checkout / "shims/python3", "3.99")
    result = run_make(checkout, target)
    assert result.returncode != 0
    assert f"Python {VERSION} was not found" in result.stderr
    assert result.stdout == ""


def test_fails_if_the_python_variable_is_not_executable(checkout):
    result = run_make(checkout, "demo", "PYTHON=missing")
    assert result.returncode != 0
    assert "PYTHON=missing failed to run" in result.stderr


@pytest.mark.parametrize("venv_version", ["3.11", None])
def test_rejects_a_venv_of_another_version(checkout, venv_version):
    create_interpreter(checkout / "shims/python3", VERSION)
    create_interpreter(checkout / ".venv/bin/python", venv_version)
    (checkout / ".venv/pyvenv.cfg").touch()
    (checkout / ".venv/.installed").touch()
    result = run_make(checkout, "demo")
    assert result.returncode != 0
    assert f"not {VERSION}. Delete .venv" in result.stderr


def test_installs_only_wheels(checkout):
    create_interpreter(checkout / "shims/python3", VERSION)
    commands = run_make(checkout, "--dry-run", "benchmarks", "pins").stdout.splitlines()
    installs = [command for command in commands if "pip install" in command]
    assert installs
    assert all("--only-binary :all:" in command for command in installs)
