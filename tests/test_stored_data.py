"""Each archive in `stored_data` has a synthetic data directory that a release wrote, with a row in
every table, and `answers.json`, the responses that the release gave from it.

`c749d70.tar.xz` has three sites:

- `portal` has two models. Model 1 has topics learned from text. Model 2 has fitted ranker weights.
- `intranet` was imported from Apache and Squid logs, in which some logins are escaped.
- `interrupted` has a purge whose worker exited, since `erasures` and `spared_names` have rows only
  until a purge completes.

It also has `keys.json`, with the secrets of the keys of `portal`, and `backup.zip`, which
`coterie backup` wrote after model 1 was built. `backup_answers.json` has the backup's responses.
"""

import json
import re
import shutil
import sqlite3
import tarfile
import time
from contextlib import closing
from itertools import groupby
from pathlib import Path

import jwt
import pytest
from click.testing import CliRunner

from coterie.cli.main import main
from coterie.service.privacy.restore_replay import restore_backup
from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.connection import DATABASE_URL_VARIABLE, open_shared_database
from coterie.storage.maintenance import backups
from tests.client import SiteClient, ValidatingService, wait_until

# Without a job worker, no resumed purge changes rows during a comparison.
API_ONLY = {"COTERIE_ROLE": "api"}

# The stored spellings in `intranet`, and what the migration makes of them.
DECODED_LOGINS = {
    r"jos\xc3\xa9": "josé",
    "jos%c3%a9": "josé",
    "CORP%5cada": r"CORP\ada",
    r"CORP\\grace": r"CORP\grace",
}

only_c749d70 = pytest.mark.parametrize("data_directory", ["c749d70"], indirect=True)


@pytest.fixture(params=["0.1.0", "c749d70"])
def data_directory(request, tmp_path):
    with tarfile.open(Path(__file__).parent / "stored_data" / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "data"


def read_json(path):
    return json.loads(path.read_bytes())


def select_rows(execute, columns):
    return {table: set(execute(f"SELECT {names} FROM {table}")) for table, names in columns.items()}


def read_rows(directory, columns=None):
    with closing(sqlite3.connect(directory / "coterie.db")) as db:
        tables = db.execute(
            "SELECT name FROM sqlite_master WHERE name NOT LIKE '%sqlite%' AND type = 'table'"
        )
        columns = columns or {
            table: ", ".join(
                f'"{column[1]}"' for column in db.execute(f"PRAGMA table_info({table})")
            )
            for (table,) in tables.fetchall()
        }
        return columns, select_rows(db.execute, columns)


def sort_ties(topics):
    """Sort each run of equal scores by id, since rounding errors decide the order within it."""
    runs = groupby(topics, lambda topic: round(topic.get("score", 0), 6))
    return [topic for _, run in runs for topic in sorted(run, key=lambda topic: topic["id"])]


def assert_matches(actual, expected, location):
    """`actual` may have fields that `expected` lacks, and may word a note differently."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert name in actual, location
            if name == "note":
                assert bool(actual[name]) == bool(value), location
            elif name == "topics" and isinstance(value, list):
                assert_matches(sort_ties(actual[name]), sort_ties(value), f"{location}.{name}")
            else:
                assert_matches(actual[name], value, f"{location}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, f"{location}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-4, abs=1e-6), location
    else:
        assert actual == expected, location


def assert_recorded_responses(service, answers_path):
    for record in read_json(answers_path):
        path = f"/v1/sites/{record.get('site', 'portal')}{record['route']}"
        location = f"{path} {record['query']}"
        if login := DECODED_LOGINS.get(record["query"].get("user")):
            if login == "josé":
                continue  # Two users become one: see test_escaped_logins_are_decoded_and_merged.
            spellings = (json.dumps(name) for name in (record["query"]["user"], login))
            record.update(json.loads(json.dumps(record).replace(*spellings)))
        elif (record.get("site"), record["route"]) == ("intranet", ""):
            record["answer"]["counts"]["users"] -= 1
        response = service.send("GET", path, query=record["query"])
        assert response.status == 200, (location, response.body)
        body = response.body.decode() if isinstance(response.body, bytes) else response.body
        assert_matches(body, record["answer"], location)


def assert_build_and_rollback(service, expected_model_number):
    site = SiteClient(service, "portal")
    assert site.run_build()["number"] == expected_model_number
    assert site.post("/models/1/activate")["active"]


def assert_key_authentication(service, keys_path):
    site, keys = SiteClient(service, "portal"), read_json(keys_path)
    expected = site.get("/recommendations", user="reader-2")["items"]
    assert expected

    server = site.copy_with_key(keys["server"]["key"])
    assert server.get("/recommendations", user="reader-2")["items"] == expected
    server.expect_error("POST", "/builds", {}, status=403)

    public = site.copy_with_key(keys["public"]["key"])
    assert public.get("/popular")["items"]
    public.expect_error("GET", "/recommendations", status=403, user="reader-2")

    # `exp` may be at most an hour ahead, so the archive stores the secret instead of a token.
    claims = {"sub": "reader-2", "exp": int(time.time()) + 900}
    token = jwt.encode(claims, jwt.Key.load(keys["public"]["signing_secret"], "HS256"))
    signed_in = site.copy_with_key(keys["public"]["key"], token)
    assert signed_in.get("/recommendations", user="reader-2")["items"]

    site.copy_with_key(keys["revoked"]["key"]).expect_error("GET", "/popular", status=401)


def decode_stored_logins(directory):
    """The expected effect of the one migration that changes rows."""
    with closing(sqlite3.connect(directory / "coterie.db")) as db, db:
        keys = dict(db.execute("SELECT name, key FROM names WHERE kind = 1"))
        if user := keys.get("jos%c3%a9"):
            guest = keys[r"jos\xc3\xa9"]
            db.execute("UPDATE events SET visitor = ? WHERE visitor = ?", (user, guest))
            db.execute("INSERT INTO merges VALUES (?, 3, ?)", (guest, user))
            db.execute(
                "UPDATE sites SET merges = 1, data_revision = data_revision + 1, "
                "choice_revision = choice_revision + 1 WHERE key = 3"
            )
            for name in DECODED_LOGINS.keys() - {r"jos\xc3\xa9"}:
                db.execute("UPDATE names SET name = ? WHERE name = ?", (DECODED_LOGINS[name], name))


@only_c749d70
def test_escaped_logins_are_decoded_and_merged(data_directory):
    with ValidatingService(data_directory, workers=1) as service:
        site = SiteClient(service, "intranet")
        for login, event_count in ("josé", 14), (r"CORP\ada", 3), (r"CORP\grace", 7):
            result = site.send("DELETE", "/user", user=login, wait=60).body["result"]
            assert result["erased"]["events"] == event_count
    for path in data_directory.glob("coterie.db*"):
        assert not re.search(rb"jos[\\%\xc3]|CORP", path.read_bytes()), path.name


def test_released_data_keeps_its_rows(data_directory, tmp_path):
    decode_stored_logins(shutil.copytree(data_directory, tmp_path / "expected"))
    columns, expected = read_rows(tmp_path / "expected")
    assert all(expected.values())
    with ValidatingService(data_directory, workers=1, variables=API_ONLY):
        assert read_rows(data_directory, columns)[1] == expected


def test_released_data_gives_the_recorded_responses(data_directory, tmp_path):
    with ValidatingService(data_directory, workers=1) as service:
        assert_recorded_responses(service, tmp_path / "answers.json")
        assert_build_and_rollback(service, expected_model_number=3)


def test_released_data_moves_to_postgresql(data_directory, postgres, tmp_path):
    url = postgres.create_database()

    def run_move():
        arguments = ["move", "--data", str(data_directory)]
        return CliRunner().invoke(main, arguments, env={DATABASE_URL_VARIABLE: url})

    with ValidatingService(data_directory, workers=1):
        wait_until(lambda: SqliteDatabase(data_directory).has_job_worker())
        assert "Stop the service" in run_move().stderr
    assert run_move().exit_code == 0
    assert "already holds data" in run_move().stderr
    columns, expected = read_rows(data_directory)
    with closing(open_shared_database(tmp_path / "reader", url)) as db:
        assert select_rows(db.fetch_all, columns) == expected
    with ValidatingService(
        tmp_path / "node", workers=1, variables={DATABASE_URL_VARIABLE: url}
    ) as service:
        assert_recorded_responses(service, tmp_path / "answers.json")
        if (tmp_path / "keys.json").exists():
            assert_key_authentication(service, tmp_path / "keys.json")
        assert_build_and_rollback(service, expected_model_number=3)


def test_backup_and_restore_do_not_migrate_released_data(data_directory, tmp_path):
    expected = read_rows(data_directory)
    backups.write_backup(data_directory, tmp_path / "new_backup.zip")
    restore_backup(tmp_path / "new_backup.zip", tmp_path / "copy")
    assert read_rows(data_directory) == read_rows(tmp_path / "copy") == expected


@only_c749d70
def test_released_keys_authenticate_unless_revoked(data_directory, tmp_path):
    with ValidatingService(data_directory, workers=1) as service:
        assert_key_authentication(service, tmp_path / "keys.json")


@only_c749d70
def test_released_model_gives_a_public_key_no_item_with_under_five_visitors(data_directory):
    with ValidatingService(data_directory, workers=1, variables=API_ONLY) as service:
        site = SiteClient(service, "intranet")
        public = site.copy_with_key(site.create_key("public")["key"])
        for_admin, for_public = (
            {item["id"] for item in caller.get("/popular", limit=100)["items"]}
            for caller in (site, public)
        )
    four_visitors, five_visitors = "/baking/croissants", "/astronomy/black-holes"
    assert {four_visitors, five_visitors} <= for_admin
    assert five_visitors in for_public
    assert four_visitors not in for_public


@only_c749d70
def test_released_backup_restores(data_directory, tmp_path):
    output_directory = tmp_path / "restored"
    arguments = ["restore", str(data_directory.parent / "backup.zip")]
    result = CliRunner().invoke(main, [*arguments, "--data", str(output_directory)])
    assert result.exit_code == 0, result.output
    with ValidatingService(output_directory, workers=1) as service:
        assert_recorded_responses(service, tmp_path / "backup_answers.json")
        assert_key_authentication(service, tmp_path / "keys.json")
        assert_build_and_rollback(service, expected_model_number=2)


@only_c749d70
def test_interrupted_purge_of_a_release_completes(data_directory):
    assert b"pending-user" in (data_directory / "coterie.db").read_bytes()
    with ValidatingService(data_directory, workers=1) as service:
        site = SiteClient(service, "interrupted")
        [purge] = site.get("/jobs")["jobs"]
        assert site.get(f"/jobs/{purge['id']}", wait=60)["state"] == "succeeded"
        assert len(site.get("/user/export", user="retained-user")["events"]) == 2
    for path in data_directory.glob("coterie.db*"):
        assert b"pending-user" not in path.read_bytes(), path.name


@pytest.mark.parametrize(
    "command",
    ["serve --port 0", "import -", "build", "demo --no-serve", "keys list", "backup new.zip"],
)
def test_newer_data_is_refused_and_not_modified(data_directory, command, monkeypatch):
    monkeypatch.chdir(data_directory.parent)
    monkeypatch.setenv("COTERIE_LOG_LEVEL", "info")  # `serve` sets it, and teardown restores it.
    with closing(sqlite3.connect(data_directory / "coterie.db")) as db, db:
        db.execute("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('coterie', 'x')")
    expected = read_rows(data_directory)
    result = CliRunner().invoke(main, [*command.split(), "--data", str(data_directory)], input="")
    assert result.exit_code == 1
    assert "written by a newer Coterie" in result.stderr
    assert "Upgrade Coterie" in result.stderr
    assert read_rows(data_directory) == expected
