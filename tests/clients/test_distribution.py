import re
import shutil
import subprocess
import sys
import typing
import zipfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType

import pytest
import urllib3

from coterie.api.app import build_openapi_document
from coterie.api.auth.public_keys import MAX_TOKEN_SECONDS
from coterie.api.bodies import MAX_JSON_BYTES
from coterie.api.routing import MAX_BATCH_SIZE
from coterie_client import batches, shapes, tokens

ROOT = Path(__file__).parents[2]
SCHEMAS = build_openapi_document()["components"]["schemas"]
BASE_TYPES = {"Visitor", "Controls", "_ModelResponse"}
SHAPES = [name for name, shape in vars(shapes).items() if typing.is_typeddict(shape)]
JSON_TYPES = {
    **dict.fromkeys([str, datetime, typing.Literal], "string"),
    **dict.fromkeys([list, Sequence], "array"),
    **dict.fromkeys([dict, Mapping], "object"),
    **{int: "integer", float: "number", bool: "boolean", NoneType: "null"},
}


def assert_type_matches(hint, schema):
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if "$ref" in schema:
        assert (
            origin is dict
            or hint.__name__ == schema["$ref"].rpartition("/")[2]
            or origin is Mapping
        )
        return
    if "type" not in schema:
        return
    choices = arguments if origin in (UnionType, typing.Union) else [hint]
    json_types = {JSON_TYPES[typing.get_origin(choice) or choice] for choice in choices}
    assert json_types == (
        {schema["type"]} if isinstance(schema["type"], str) else set(schema["type"])
    )
    if origin is typing.Literal:
        assert set(arguments) == set(schema["enum"])
    if "items" in schema:
        assert_type_matches(typing.get_args(choices[0])[0], schema["items"])


@pytest.mark.parametrize("name", [name for name in SHAPES if name not in BASE_TYPES])
def test_a_type_agrees_with_the_openapi_document(name):
    shape, schema = getattr(shapes, name), SCHEMAS[name]
    hints = typing.get_type_hints(shape)
    assert hints.keys() == schema["properties"].keys()
    assert shape.__required_keys__ == set(schema.get("required", ()))
    for field, hint in hints.items():
        assert_type_matches(hint, schema["properties"][field])


def test_client_limits_do_not_exceed_the_service_limits():
    assert batches.MAX_ENTRIES <= MAX_BATCH_SIZE
    assert batches.MAX_BYTES <= MAX_JSON_BYTES
    assert tokens.MAX_SECONDS <= MAX_TOKEN_SECONDS


def test_the_manuals_example_runs_from_the_wheel_with_urllib3_alone(service, tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "clients/python", source, ignore=shutil.ignore_patterns("build"))
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(installed)
    assert (installed / "coterie_client/py.typed").exists()
    metadata = next(installed.glob("*.dist-info/METADATA")).read_text()
    assert re.findall(r"Requires-Dist: (\w+)", metadata) == ["urllib3"]
    shutil.copytree(Path(urllib3.__file__).parent, installed / "urllib3")

    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.S)
    # -S leaves out every installed package.
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", example],
        cwd=installed,
        env={"COTERIE_URL": service.url, "COTERIE_KEY": service.key},
        text=True,
    )
    assert output == "Assam because of ['teapot']\n"
