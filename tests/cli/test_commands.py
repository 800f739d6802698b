import json
import os
import signal
import subprocess
import sys

import pytest

from coterie.cli.demo.walkthrough import create_portal_key
from coterie.service import keys, sites
from coterie.storage.migrations.schema import open_database
from tests.client import SiteClient

COTERIE = [sys.executable, "-m", "coterie.cli"]


def run_coterie(*arguments, data, **options):
    environment = os.environ | {"COTERIE_DATA": str(data)}
    return subprocess.run(
        [*COTERIE, *map(str, arguments)], env=environment, capture_output=True, text=True, **options
    )


@pytest.fixture
def usage_file(tmp_path):
    path = tmp_path / "usage.csv"
    path.write_text("user,item\na,x\na,y\nb,x\nb,y\nc,\n")
    return path


def test_import_and_build_need_no_server(tmp_path, usage_file):
    data = tmp_path / "data"
    sites.save_site(open_database(data), "default", {"min_item_visitors": 2})
    imported = run_coterie("import", usage_file, "-", data=data, input="user,item\nd,x\n")
    assert "5 rows: 4 accepted" in imported.stdout
    assert "line 6: has no item" in imported.stdout
    built = run_coterie(
        "build", "--json", "--recipe", '{"communities": [{"threshold": 0.5}]}', data=data
    )
    model = json.loads(built.stdout)
    assert (model["active"], model["counted"]["events"], model["communities"][0]["count"]) == (
        True,
        5,
        1,
    )


def test_a_running_service_serves_what_the_commands_built(service, usage_file):
    assert (
        run_coterie(
            "import", usage_file, "--site", "by-hand", data=service.data_directory
        ).returncode
        == 0
    )
    SiteClient(service, "by-hand").update_settings(min_item_visitors=2)
    assert run_coterie("build", "--site", "by-hand", data=service.data_directory).returncode == 0
    assert SiteClient(service, "by-hand").get_feature_sets() == {frozenset("xy")}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["build"], "no events"),
        (["build", "--site", "nowhere"], "no site"),
        (["build", "--recipe", '{"sinse": 1}'], "did you mean since"),
        (["import", "missing.csv"], "missing.csv"),
        (["import", "-", "--kind", "cats"], "kind must be one of"),
    ],
)
def test_a_failure_is_a_message_and_an_exit_status(tmp_path, arguments, cause):
    failed = run_coterie(*arguments, data=tmp_path / "data", input="")
    assert failed.returncode
    assert cause in failed.stderr
    assert "Traceback" not in failed.stderr


def test_a_port_in_use_is_named(service, tmp_path):
    assert "--port" in run_coterie("serve", "--port", service.port, data=tmp_path).stderr


def test_a_second_demo_in_one_directory_replaces_the_portal_key(db):
    sites.save_site(db, "demo", {})
    first, second = create_portal_key(db), create_portal_key(db)
    assert keys.authenticate_key(db, first) is None
    assert keys.authenticate_key(db, second).is_public


def test_the_curl_commands_that_the_demo_prints_succeed():
    with subprocess.Popen(
        [*COTERIE, "demo", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            lines = []
            while (line := demo.stdout.readline()) and "listening" not in line:
                lines.append(line.strip())
            commands = [
                line.replace("curl", "curl -fsS", 1) for line in lines if line.startswith("curl")
            ]
            responses = [json.loads(subprocess.check_output(line, shell=True)) for line in commands]
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0
    assert "synthetic" in lines[0]
    assert responses[3]["items"][0]["because"] == ["sourdough-bread"]
    assert responses[4]["state"] == "succeeded"
