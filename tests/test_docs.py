"""The docs cover every setting, command and route, and refer to nothing that is missing."""

import json
import re
import shlex
from dataclasses import asdict

import click
import pytest

from coterie.cli.main import main
from coterie.service.crawler.fetches import FetchSchema
from coterie.service.imports.options import ImportOptions
from coterie.service.models.recipes import MiningSchema, RecipeSchema, TreeRecipeSchema
from coterie.service.settings import Settings, SettingsSchema
from tests.client import ROUTES
from tests.doc_pages import DOC_PAGES, ROOT, find_code_blocks, read_doc_page, strip_code_blocks

DOCS_TEXT = "\n".join(page.read_text() for page in DOC_PAGES)
LAYERS = ["api", "cli", "core", "service", "storage"]

parametrize_pages = pytest.mark.parametrize("page", DOC_PAGES, ids=lambda page: page.name)


def read_table_rows(section):
    """Return the cells of each table row in a section of docs/settings.md."""
    text = read_doc_page("settings").split(f"\n## {section}\n")[1].split("\n## ")[0]
    lines = [line for line in text.splitlines() if line.startswith("| `")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def find_code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def iterate_commands(group=main, name="coterie"):
    for token, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from iterate_commands(command, f"{name} {token}")
        else:
            yield f"{name} {token}", command


def get_flags(command):
    return {flag for option in command.params for flag in option.opts if flag.startswith("--")}


def test_every_site_setting_is_listed_with_its_default():
    listed = {
        name.strip("`"): default.strip("`") for name, default, _ in read_table_rows("Site settings")
    }
    assert listed == {name: json.dumps(value) for name, value in asdict(Settings()).items()}
    assert set(listed) == set(SettingsSchema().fields)


@pytest.mark.parametrize(
    ("section", "schemas"),
    [
        ("Import options", [ImportOptions]),
        ("Recipes", [RecipeSchema, MiningSchema]),
        ("Fetch options", [FetchSchema]),
    ],
)
def test_every_option_of_a_job_is_listed(section, schemas):
    listed = {name for row in read_table_rows(section) for name in find_code_spans(row[0])}
    assert listed == {name for schema in schemas for name in schema().fields}


def test_every_option_of_the_topic_tree_is_listed():
    (description,) = [row[2] for row in read_table_rows("Recipes") if row[0] == "`topics`"]
    assert set(TreeRecipeSchema().fields) <= set(find_code_spans(description))


def test_every_command_is_listed_with_its_options():
    listed = {
        re.match(r"`([a-z ]*[a-z])", row[0])[1]: set(find_code_spans(row[1]))
        for row in read_table_rows("Commands")
    }
    listed["coterie import"] |= {f"--{name.replace('_', '-')}" for name in ImportOptions().fields}
    assert listed == {name: get_flags(command) for name, command in iterate_commands()}


def test_every_variable_is_listed():
    source = "".join(path.read_text() for name in LAYERS for path in (ROOT / name).rglob("*.py"))
    options = [
        option for _, command in iterate_commands() for option in command.params if option.envvar
    ]
    used = set(re.findall(r"COTERIE_\w+", source)) | {option.envvar for option in options}
    listed = {
        row[0].strip("`"): find_code_spans(row[1]) + find_code_spans(row[2])
        for row in read_table_rows("Variables")
    }
    assert {name for name in listed if name.startswith("COTERIE_")} == used
    for option in options:
        assert listed[option.envvar][0] in option.opts
        if isinstance(option.default, str | int):
            assert listed[option.envvar][1] == str(option.default)


def test_every_route_is_documented_with_its_method():
    lines = re.sub(r"{\w+}", "{}", strip_code_blocks(DOCS_TEXT)).splitlines()

    def is_documented(method, path):
        route = re.escape(re.sub(r"{\w+}", "{}", path.removeprefix("/v1/sites/{site}")))
        pattern = rf"[` ]{route}[`?]" if route else "on the site itself"
        return any(f"`{method}" in line and re.search(pattern, line) for line in lines)

    assert [route for route in ROUTES if not is_documented(*route)] == []


@parametrize_pages
def test_commands_and_their_options_exist(page):
    text = page.read_text()
    scripts = [
        body for kind, body in find_code_blocks(text) if kind.startswith(("sh", "crontab", "ini"))
    ]
    lines = "\n".join(scripts + find_code_spans(strip_code_blocks(text))).replace("\\\n", " ")
    calls = re.findall(r"(?:^ *|bin/|\$\(|&& )(coterie [a-z][^\n#&|)]*)", lines, re.M)
    commands = dict(iterate_commands())
    for call in calls:
        names = [name for name in commands if f"{call} ".startswith(f"{name} ")]
        assert names, call
        used_flags = {token.split("=")[0] for token in shlex.split(call) if token.startswith("--")}
        assert used_flags <= get_flags(commands[names[0]]) | {"--help"}, call


def find_anchors(page):
    headings = re.findall(r"^#+ (.+)", strip_code_blocks(page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_links_and_anchors_resolve(page):
    def is_valid_link(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in find_anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", strip_code_blocks(page.read_text()))
    assert [link for link in links if not is_valid_link(link)] == []


def test_readme_links_to_every_page():
    linked = re.findall(r"\]\(([\w/.]+\.md)", (ROOT / "README.md").read_text())
    assert {ROOT / name for name in linked} == set(DOC_PAGES) - {ROOT / "README.md"}


@parametrize_pages
def test_referenced_source_paths_exist(page):
    text = page.read_text()
    directories = "|".join([*LAYERS, "benchmarks", "clients", "examples", "src", "tests", r"\.ci"])
    paths = re.findall(rf"(?<![\w/.-])(?:{directories})/[\w/.-]*[\w/]", text)
    paths += [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", text)]
    assert [path for path in paths if not (ROOT / path).exists()] == []
