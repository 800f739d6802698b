"""The table declarations match the schema, and are all that a table of personal data needs."""

from contextlib import closing

import pytest

from coterie.api.routes.privacy import PersonSchema
from coterie.core.ingestion.records.times import DAY_MS
from coterie.service import clock, sites
from coterie.service.privacy import erasure, purges, retention
from coterie.storage.connection import open_shared_database
from coterie.storage.maintenance import transfer, unused_ids
from coterie.storage.repositories import id_mapping, personal_data, table_rows
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.tables import EVENTS, TABLES, Table
from tests.service.test_tombstones import erase_person, get_site, post_events, run_jobs

RATINGS = Table(
    "ratings",
    ("site", "user", "item"),
    id_columns=("user", "item"),
    subject_columns=("user",),
    export_columns=("user", "item", "stars", "time"),
    time_column="time",
)
RATINGS_MIGRATION = [
    """CREATE TABLE ratings (site BIGINT, "user" BIGINT, item BIGINT, stars BIGINT, time BIGINT,
                             PRIMARY KEY (site, "user", item))""",
    "CREATE INDEX ratings_by_time ON ratings (site, time)",
]


@pytest.fixture
def ratings(db, monkeypatch):
    """Declare `ratings`, with batches so small that every loop repeats."""
    monkeypatch.setattr(purges, "COOLDOWN_FACTOR", 0)
    monkeypatch.setattr(table_rows, "ROWS_PER_DELETE", 1)
    monkeypatch.setattr(unused_ids, "ROWS_PER_READ", 1)
    create_ratings(db)
    TABLES.append(RATINGS)
    yield
    TABLES.remove(RATINGS)


def create_ratings(db):
    for statement in RATINGS_MIGRATION:
        db.execute(statement)


def add_rating(site, user, item, stars=5, age_days=0):
    time = clock.now() - age_days * DAY_MS
    with site.transaction():
        [user_key] = id_mapping.intern_ids(site, IdKind.USER, [user]).tolist()
        [item_key] = id_mapping.intern_ids(site, IdKind.ITEM, [item]).tolist()
        row = (site.key, user_key, item_key, stars, time)
        site.db.execute("INSERT INTO ratings VALUES ($1, $2, $3, $4, $5)", row)
    return time


def read_stars(db):
    return sorted(stars for (stars,) in db.fetch_all("SELECT stars FROM ratings"))


def read_ids(db):
    return {name for (name,) in db.fetch_all("SELECT name FROM names")}


def explain_query(db, table, condition, values):
    rows = db.fetch_all(f"EXPLAIN QUERY PLAN SELECT * FROM {table.name} WHERE {condition}", values)
    return rows[0][-1]


@pytest.mark.embedded
def test_every_table_of_the_schema_is_declared(db):
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '%sqlite%'"
    assert sorted(table.name for table in TABLES) == sorted(name for (name,) in db.fetch_all(sql))


@pytest.mark.embedded
@pytest.mark.parametrize("table", [*TABLES, RATINGS], ids=lambda table: table.name)
def test_a_declaration_matches_its_table(db, table):
    create_ratings(db)
    rows = db.fetch_all("SELECT name, pk FROM pragma_table_info($1) ORDER BY pk", (table.name,))
    columns = {name for name, _ in rows}
    assert table.primary_key == tuple(name for name, position in rows if position)
    assert table.site_column == ("site" if "site" in columns else None)
    key_columns = {*table.id_columns, *table.cascade_columns}
    assert columns >= key_columns >= {*table.subject_columns, table.session_column} - {None}
    assert table.is_personal or not columns & {"user", "visitor", "session"}
    if table.is_personal and table.export_columns is not None:
        assert set(table.export_columns) == columns - {table.site_column}


@pytest.mark.embedded
@pytest.mark.parametrize("table", [*TABLES, RATINGS], ids=lambda table: table.name)
def test_erasure_retention_and_the_sweep_have_indexes(db, table):
    create_ratings(db)
    site = get_site(db)
    subject = personal_data.DataSubject([], [personal_data.Identifier(1, "ada", 1)], set(), True)
    filters = personal_data._build_filters(site, table, subject)
    filters += [(table.build_key_condition(name), (1, "[1]")) for name in table.cascade_columns]
    if table.time_column and table is not EVENTS:
        filters.append((f"site = $1 AND {table.time_column} < $2", (1, 1)))
    for row_filter in filters:
        plan = explain_query(db, table, *row_filter)
        assert plan.startswith("SEARCH")
        assert not plan.endswith("(site=?)")


@pytest.mark.usefixtures("ratings")
class TestNewTable:
    def test_it_is_exported(self, db):
        time = add_rating(get_site(db), "ada", "tea", stars=4)
        add_rating(get_site(db), "bob", "tea")
        exported = erasure.export_subject(get_site(db), user="ada")
        expected = {"user": "ada", "item": "tea", "stars": 4, "time": clock.format_iso(time)}
        assert PersonSchema().load(exported)["records"] == {"ratings": [expected]}
        assert "records" not in erasure.export_subject(get_site(db), user="nobody")

    def test_it_is_erased_and_counted(self, db):
        for user, item, stars in ("ada", "tea", 1), ("ada", "jam", 2), ("bob", "tea", 3):
            add_rating(get_site(db), user, item, stars)
        assert erase_person(db, user="ada")["ratings"] == 2
        assert (read_stars(db), read_ids(db)) == ([3], {"bob", "tea"})

    def test_it_expires_although_no_event_does(self, db):
        sites.save_site(db, "default", {"retention_days": 30})
        add_rating(get_site(db), "bob", "tea", stars=3, age_days=29)
        retention.enqueue_due_purges(db)
        run_jobs(db)
        for item in "tea", "jam":
            add_rating(get_site(db), "ada", item, age_days=31)
        retention.enqueue_due_purges(db)
        run_jobs(db)
        assert (read_stars(db), read_ids(db)) == ([3], {"bob", "tea"})

    def test_it_is_deleted_with_its_site(self, db):
        sites.save_site(db, "other", {})
        add_rating(sites.get_site(db, "other"), "bob", "tea", stars=3)
        for item in "tea", "jam":
            add_rating(get_site(db), "ada", item)
        sites.delete_site(get_site(db))
        run_jobs(db)
        assert read_stars(db) == [3]

    def test_its_ids_are_not_swept(self, db):
        expected_ids = set()
        for index in range(5):
            add_rating(get_site(db), f"user-{index}", f"item-{index}")
            expected_ids |= {f"user-{index}", f"item-{index}"}
        post_events(db, {"user": "ada", "item": "item-0"}, {"user": "ada", "item": "unused"})
        erase_person(db, user="ada")
        assert read_ids(db) == expected_ids

    @pytest.mark.embedded
    def test_it_is_moved_to_postgres(self, db, postgres):
        add_rating(get_site(db), "ada", "tea", stars=4)
        with closing(open_shared_database(db.data_directory, postgres.create_database())) as target:
            create_ratings(target)
            transfer.copy_database(db, target, lambda *_: None)
            assert (read_stars(target), read_ids(target)) == ([4], {"ada", "tea"})
