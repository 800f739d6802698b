"""Escaped login names are decoded on import, and the stored ones by a migration."""

import pytest

from coterie.core.ingestion.logs import visitors
from coterie.core.ingestion.logs.visitors import decode_login
from coterie.service.privacy import erasure
from coterie.storage.connection import open_shared_database
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import id_mapping, users
from coterie.storage.repositories.id_mapping import IdKind
from tests.core.log_lines import NOON_TIMESTAMP, format_log_line
from tests.service.test_tombstones import (
    erase_person,
    get_items,
    get_site,
    import_text,
    is_stored,
    post_events,
)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (r"jos\xc3\xa9", "josé"),
        (r"jos\xC3\xA9", "josé"),
        (r"jos\xe9", "josé"),
        ("jos%c3%a9", "josé"),
        ("CORP%5cada", r"CORP\ada"),
        (r"CORP\\xc3", r"CORP\xc3"),
        (r"CORP\x5Cada", r"CORP\ada"),
        (r"o\"hara", 'o"hara'),
        ("ann%20lee", "ann lee"),
        ("a%2520b", "a%20b"),
        *((name, name) for name in (r"CORP\tom", "id%41", "100%", "a%00", "a%0ab", "a%80")),
    ],
)
def test_only_escapes_that_a_server_writes_are_decoded(written, expected):
    assert decode_login(written) == expected


@pytest.mark.parametrize(
    "log_format", ["common", "combined", "squid", "w3c", "nginx_json", "caddy_json"]
)
def test_logins_are_decoded_on_import(db, log_format):
    header = "#Fields: date time c-ip cs-username cs-method cs-uri-stem sc-status cs(User-Agent)\n"
    text = format_log_line(log_format, "http://example.org/a", login="jos%c3%a9")
    import_text(db, header * (log_format == "w3c") + text, format=log_format)
    assert len(get_items(db, user="josé")) == 1


def rerun_migration(db):
    """Record the imports as the released schema did, and mark the step as pending."""
    db.execute(
        "INSERT INTO event_files (site, digest, first_arrival, received) "
        "SELECT site, digest, first_arrival, received FROM event_imports"
    )
    steps = "schema_steps" if db.is_shared else "_sqlite_migrations"
    db.execute(f"DELETE FROM {steps} WHERE name = 'decoded_logins'")
    (
        open_shared_database(db.data_directory, db._pool.conninfo)
        if db.is_shared
        else open_database(db.data_directory)
    ).close()


def test_stored_logins_are_merged_and_other_ids_are_unchanged(db, monkeypatch):
    logins = (r"jos\xc3\xa9", "jos%c3%a9", "CORP%5cada")
    lines = [
        format_log_line(target=path, login=login) for login in logins for path in ("/a", "/a", "/b")
    ]
    log = "\n".join([*lines, format_log_line(target="/robots.txt", login="CORP%5cada")])
    with monkeypatch.context() as patch:
        patch.setattr(visitors, "decode_login", str)
        assert import_text(db, log)["accepted"] == 9
    literal_ids = ["id%41", "a%40b", "CORP%5cgrace", "josé"]
    post_events(
        db, *({"user": user, "item": "/posted", "time": NOON_TIMESTAMP} for user in literal_ids)
    )
    import_text(db, "user,item\ntable%5cid,/table\n")
    with get_site(db).transaction():
        user_key = int(id_mapping.find_keys(get_site(db), IdKind.USER, ["jos%c3%a9"])[0])
        db.execute("INSERT INTO users VALUES ($1, 1, 1, '{}')", (user_key,))

    rerun_migration(db)

    assert sorted(get_items(db, user="josé")) == ["/a"] * 4 + ["/b"] * 2 + ["/posted"]
    assert users.read_user(get_site(db), "josé")["discoverable"]
    exported = erasure.export_subject(get_site(db), user=r"CORP\ada")
    assert (len(exported["events"]), len(exported["robot_days"])) == (3, 1)
    for user in *literal_ids[:-1], "table%5cid":
        assert len(get_items(db, user=user)) == 1
    assert import_text(db, log)["accepted"] == 0
    assert erase_person(db, user="josé")["events"] == 7
    assert not is_stored(db, "jos%c3%a9")
    assert import_text(db, log)["ignored"]["erased"] == 6
