"""The commands of the task pages, run in a clone against `coterie serve`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.service_process import ServiceProcess
from tests.doc_pages import ROOT, find_code_blocks, read_doc_page

END_OF_BLOCK = "--- end of block ---"


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    if missing := [name for name in ("bash", "curl", "jq") if not shutil.which(name)]:
        pytest.skip(f"The task pages need {', '.join(missing)}")
    clone = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "docs/samples", clone / "docs/samples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("COTERIE_")}

    with ServiceProcess(clone / "coterie-data", workers=1, key=None) as service:

        def run_script(script):
            result = subprocess.run(
                ["bash", "-euo", "pipefail", "-c", script.replace(":8000", f":{service.port}")],
                cwd=clone,
                env=environment | {"PATH": path, "HOME": str(clone)},
                capture_output=True,
                text=True,
            )
            assert result.returncode == 0, result.stdout + result.stderr
            return result.stdout

        yield run_script


def read_steps(page):
    """Return each `sh` block with its expected output lines."""
    steps = []
    for kind, content in find_code_blocks(read_doc_page(page)):
        assert kind in {"sh", "text", "sh not-run", "crontab", "ini", "nginx"}, content
        if kind == "sh":
            steps.append((content, []))
        elif kind == "text":
            steps[-1][1].extend(content.splitlines())
    return steps


@pytest.mark.parametrize("pages", ["portal deploying", "shop rebuilding backups"])
def test_the_commands_print_what_the_page_shows(shell, pages):
    for page in pages.split():
        scripts, expected_outputs = zip(*read_steps(page), strict=True)
        assert any(expected_outputs), page
        outputs = shell(f"echo '{END_OF_BLOCK}'\n".join(scripts)).split(END_OF_BLOCK)
        for script, expected_lines, output in zip(scripts, expected_outputs, outputs, strict=True):
            output_lines = iter(output.splitlines())
            for line in expected_lines:
                assert any(line in actual for actual in output_lines), (
                    f"{script}\nprinted:\n{output}"
                )
