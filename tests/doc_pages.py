"""Readers for the documentation pages and their fenced code blocks.

On a task page every `sh` block is run, and a `text` block after it holds lines that it must print.
A block that needs root, Docker or a terminal of its own is fenced as `sh not-run`.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOC_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK_PATTERN = re.compile(r"^```(.*?)\n(.*?)^```$", re.S | re.M)


def read_doc_page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def find_code_blocks(text):
    """Return (info string, content) for each fenced block."""
    return CODE_BLOCK_PATTERN.findall(text)


def strip_code_blocks(text):
    return CODE_BLOCK_PATTERN.sub("", text)
