import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["api", "cli", "core", "service", "storage"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy that has no symbolic links, as a Windows checkout or an archive may be."""
    source_copy = tmp_path_factory.mktemp("source")
    for layer in LAYERS:
        shutil.copytree(
            ROOT / layer, source_copy / layer, ignore=shutil.ignore_patterns("__pycache__")
        )
    shutil.copytree(
        ROOT / "src",
        source_copy / "src",
        ignore=shutil.ignore_patterns("*.egg-info", "__pycache__", *LAYERS),
    )
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, source_copy)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source_copy],
        check=True,
        capture_output=True,
    )
    return next(source_copy.glob("dist/*.whl"))


def test_wheel_contains_every_source_file_under_one_package(wheel):
    source = {
        f"coterie/{path.relative_to(ROOT)}"
        for layer in LAYERS
        for path in (ROOT / layer).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    packaged = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packaged == source | {"coterie/__init__.py", "coterie/py.typed"}


def test_the_wheel_runs_outside_the_checkout(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    # -S skips the hook of the editable install, so that only the wheel can supply `coterie`.
    path = os.pathsep.join([str(tmp_path / "installed"), sysconfig.get_path("purelib")])
    output = subprocess.check_output(
        [sys.executable, "-S", "-m", "coterie.cli", "openapi"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        text=True,
    )
    assert output == (ROOT / "openapi.yaml").read_text()
