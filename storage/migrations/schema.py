"""The schema, as an ordered list of steps. A released step never changes: add another.

A script is a `string.Template`. Each backend substitutes its own syntax for the `$` variables.
"""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from string import Template

import sqlite_utils
from sqlite_utils.migrations import Migrations

from coterie.storage.backends.sqlite import DATABASE_FILE, SqliteDatabase, bind_parameters
from coterie.storage.errors import StorageError
from coterie.storage.migrations.escaped_logins import Execute, decode_logins
from coterie.storage.system.locks import lock_file

migrations = Migrations("coterie")

_SQLITE_SYNTAX = {
    "INTEGER": "INTEGER",
    "REAL": "REAL",
    "TEXT": "TEXT",
    "SERIAL_KEY": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "WITHOUT_ROWID": "WITHOUT ROWID",
    "USER": "user",
    "IS_TRUE": "",
}


# Kinds 1 and 2 are users and sessions. The names are `PLACEHOLDERS` as of this step.
_PLACEHOLDER_KEYS = """(
    SELECT key FROM names WHERE site IN (SELECT key FROM sites) AND kind IN (1, 2) AND name IN (
        'undefined', 'UNDEFINED', 'null', 'NULL', '(null)', '<null>', '\\N', 'nil', '<nil>', 'None',
        'none', 'NaN', 'nan', 'NaT', 'NA', '<NA>', 'N/A', 'n/a', '#N/A', 'false', 'False',
        '[object Object]', '-', '""', '(none)', '(not set)', '00000000-0000-0000-0000-000000000000'
    ))"""

type MigrationScript = str | Callable[[Execute], None]

MIGRATION_SCRIPTS: dict[str, MigrationScript] = {
    "first_schema": """
CREATE TABLE sites (
    key $SERIAL_KEY,
    name $TEXT NOT NULL UNIQUE,
    settings $TEXT NOT NULL DEFAULT '{}',
    active_model $INTEGER,
    last_model $INTEGER NOT NULL DEFAULT 0,
    catalogue_revision $INTEGER NOT NULL DEFAULT 0,
    events $INTEGER NOT NULL DEFAULT 0,
    interests $INTEGER NOT NULL DEFAULT 0,
    types $INTEGER NOT NULL DEFAULT 0,
    merges $INTEGER NOT NULL DEFAULT 0,
    choices $INTEGER NOT NULL DEFAULT 0,
    choice_revision $INTEGER NOT NULL DEFAULT 0,
    arrivals $INTEGER NOT NULL DEFAULT 0
);
INSERT INTO sites (name) VALUES ('default');

CREATE TABLE names (
    key $SERIAL_KEY,
    site $INTEGER NOT NULL,
    kind $INTEGER NOT NULL,
    name $TEXT NOT NULL,
    UNIQUE (site, kind, name)
);

CREATE TABLE events (
    site $INTEGER NOT NULL,
    visitor $INTEGER NOT NULL,
    time $INTEGER NOT NULL,
    target $INTEGER NOT NULL,
    type $INTEGER NOT NULL,
    session $INTEGER NOT NULL,
    repeat $INTEGER NOT NULL,
    arrival $INTEGER NOT NULL,
    id $INTEGER,
    PRIMARY KEY (site, visitor, time, target, type, session, repeat)
) $WITHOUT_ROWID;
CREATE INDEX events_by_session ON events (session) WHERE session <> 0 AND session <> visitor;
CREATE UNIQUE INDEX events_by_id ON events (id) WHERE id IS NOT NULL;

CREATE TABLE event_files (
    site $INTEGER NOT NULL,
    digest $TEXT NOT NULL,
    first_arrival $INTEGER NOT NULL,
    received $INTEGER NOT NULL,
    PRIMARY KEY (site, digest)
) $WITHOUT_ROWID;

CREATE TABLE merges (
    visitor $INTEGER PRIMARY KEY,
    site $INTEGER NOT NULL,
    $USER $INTEGER NOT NULL
);
CREATE INDEX merges_by_user ON merges (site, $USER);

CREATE TABLE robot_days (
    site $INTEGER NOT NULL,
    kind $INTEGER NOT NULL,
    name $TEXT NOT NULL,
    day $INTEGER NOT NULL,
    PRIMARY KEY (site, kind, name, day)
) $WITHOUT_ROWID;

CREATE TABLE interests (
    site $INTEGER NOT NULL,
    $USER $INTEGER NOT NULL,
    position $INTEGER NOT NULL,
    interest $INTEGER NOT NULL,
    PRIMARY KEY (site, $USER, position)
) $WITHOUT_ROWID;

CREATE TABLE users (
    key $INTEGER PRIMARY KEY,
    site $INTEGER NOT NULL,
    discoverable $INTEGER NOT NULL,
    attributes $TEXT NOT NULL
);
CREATE INDEX discoverable_users ON users (site) WHERE discoverable$IS_TRUE;

CREATE TABLE chosen_communities (
    key $SERIAL_KEY,
    site $INTEGER NOT NULL,
    id $TEXT NOT NULL,
    features $TEXT NOT NULL,
    UNIQUE (site, id, features)
);

CREATE TABLE choices (
    site $INTEGER NOT NULL,
    $USER $INTEGER NOT NULL,
    chosen $INTEGER NOT NULL,
    joined $INTEGER NOT NULL,
    revision $INTEGER NOT NULL,
    PRIMARY KEY (site, $USER, chosen)
) $WITHOUT_ROWID;
CREATE INDEX choices_by_community ON choices (chosen, joined, revision);

CREATE TABLE items (
    key $INTEGER PRIMARY KEY,
    site $INTEGER NOT NULL,
    revision $INTEGER NOT NULL,
    hidden $INTEGER NOT NULL,
    withdrawn $INTEGER NOT NULL,
    title $TEXT,
    url $TEXT,
    categories $TEXT,
    attributes $TEXT,
    text $TEXT
);
CREATE INDEX items_by_site ON items (site);
CREATE INDEX items_by_revision ON items (site, revision);

CREATE TABLE aliases (
    site $INTEGER NOT NULL,
    item $INTEGER NOT NULL,
    alias $INTEGER NOT NULL,
    current $INTEGER NOT NULL,
    PRIMARY KEY (site, item, alias)
) $WITHOUT_ROWID;
CREATE INDEX current_aliases ON aliases (alias) WHERE current$IS_TRUE;

CREATE TABLE pages (
    key $INTEGER PRIMARY KEY,
    site $INTEGER NOT NULL,
    fetched $INTEGER NOT NULL,
    title $TEXT,
    text $TEXT
);
CREATE INDEX pages_by_site ON pages (site);

CREATE TABLE taxonomy (
    site $INTEGER NOT NULL,
    position $INTEGER NOT NULL,
    path $TEXT NOT NULL,
    PRIMARY KEY (site, position)
) $WITHOUT_ROWID;

CREATE TABLE topic_edits (
    site $INTEGER NOT NULL,
    topic $TEXT NOT NULL,
    label $TEXT,
    hidden $INTEGER NOT NULL,
    anchors $TEXT NOT NULL,
    PRIMARY KEY (site, topic)
);

CREATE TABLE jobs (
    id $SERIAL_KEY,
    site $INTEGER NOT NULL,
    kind $TEXT NOT NULL,
    request $TEXT NOT NULL,
    upload $TEXT,
    state $TEXT NOT NULL DEFAULT 'queued',
    stage $TEXT,
    progress $REAL NOT NULL DEFAULT 0,
    result $TEXT,
    error $TEXT,
    attempt $INTEGER NOT NULL DEFAULT 0,
    lease_until $INTEGER NOT NULL DEFAULT 0,
    cancel_requested $INTEGER NOT NULL DEFAULT 0,
    stored $INTEGER NOT NULL DEFAULT 0,
    created $INTEGER NOT NULL,
    started $INTEGER,
    finished $INTEGER
);
CREATE INDEX jobs_by_site ON jobs (site, id);
CREATE INDEX open_jobs ON jobs (site, id) WHERE finished IS NULL;

CREATE TABLE models (
    site $INTEGER NOT NULL,
    number $INTEGER NOT NULL,
    created $INTEGER NOT NULL,
    report $TEXT NOT NULL,
    PRIMARY KEY (site, number)
)
""",
    "keys_and_revisions": """
CREATE TABLE keys (
    id $SERIAL_KEY,
    site $INTEGER NOT NULL,
    digest $TEXT NOT NULL UNIQUE,
    hint $TEXT NOT NULL,
    name $TEXT NOT NULL,
    scopes $TEXT NOT NULL,
    created $INTEGER NOT NULL
);
CREATE INDEX keys_by_site ON keys (site, id);

ALTER TABLE sites ADD COLUMN data_revision $INTEGER NOT NULL DEFAULT 0;
ALTER TABLE models ADD COLUMN built_from $TEXT NOT NULL DEFAULT ''
""",
    "erasures": """
CREATE TABLE erasures (
    id $SERIAL_KEY,
    site $INTEGER NOT NULL,
    last_import $INTEGER NOT NULL,
    kind $INTEGER NOT NULL,
    name $TEXT,
    key $INTEGER NOT NULL,
    whole_session $INTEGER NOT NULL
);
CREATE INDEX erasures_by_site ON erasures (site, last_import);

CREATE TABLE withheld_items (
    key $INTEGER PRIMARY KEY,
    site $INTEGER NOT NULL,
    revision $INTEGER NOT NULL,
    last_model $INTEGER
);
CREATE INDEX withheld_by_revision ON withheld_items (site, revision);

CREATE TABLE spared_names (
    key $INTEGER PRIMARY KEY,
    site $INTEGER NOT NULL
);

CREATE TABLE vacuums (next_after $INTEGER NOT NULL);
INSERT INTO vacuums VALUES (0);

ALTER TABLE sites ADD COLUMN deleted $INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sites ADD COLUMN erasure_revision $INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sites ADD COLUMN sweeping $INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sites ADD COLUMN oldest_scanned $INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sites ADD COLUMN oldest_added $INTEGER NOT NULL DEFAULT 0
""",
    # Kind 3 is items, and kinds 1, 8 and 9 are users, addresses and cookies.
    "name_counts": """
ALTER TABLE sites ADD COLUMN item_names $INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sites ADD COLUMN user_names $INTEGER NOT NULL DEFAULT 0;
UPDATE sites SET
    item_names = (SELECT count(*) FROM names WHERE site = sites.key AND kind = 3),
    user_names = (SELECT count(*) FROM names WHERE site = sites.key AND kind IN (1, 8, 9))
""",
    # PostgreSQL needs a boolean condition, and SQLite uses a partial index only if it matches.
    "plain_conditions": """
DROP INDEX discoverable_users;
CREATE INDEX discoverable_users ON users (site) WHERE discoverable = 1;
DROP INDEX current_aliases;
CREATE INDEX aliases_by_alias ON aliases (alias)
""",
    "key_revision": "ALTER TABLE sites ADD COLUMN key_revision $INTEGER NOT NULL DEFAULT 0",
    "decoded_logins": decode_logins,
    # Kind 6 is event ids. The prefix of its id is the only record of an older event's key.
    "public_events": """
ALTER TABLE events ADD COLUMN from_public_key $INTEGER NOT NULL DEFAULT 0;
UPDATE events SET from_public_key = 1 WHERE id IS NOT NULL AND id IN (
    SELECT key FROM names WHERE site IN (SELECT key FROM sites) AND kind = 6
    AND name >= 'public:' AND substr(name, 1, 7) = 'public:')
""",
    "catalogue_history": """
CREATE TABLE catalogue_imports (
    job $INTEGER PRIMARY KEY,
    site $INTEGER NOT NULL,
    kind $TEXT NOT NULL,
    last_name_key $INTEGER NOT NULL,
    last_model $INTEGER NOT NULL,
    previous $TEXT NOT NULL
);
CREATE INDEX catalogue_imports_by_site ON catalogue_imports (site, kind, job);

CREATE TABLE item_changes (
    id $SERIAL_KEY,
    site $INTEGER NOT NULL,
    job $INTEGER NOT NULL,
    key $INTEGER NOT NULL,
    record $TEXT NOT NULL
);
CREATE INDEX item_changes_by_job ON item_changes (site, job, id);
CREATE INDEX item_changes_by_item ON item_changes (key);
CREATE INDEX hidden_items ON items (site) WHERE hidden = 1;

ALTER TABLE sites ADD COLUMN catalogue_complete $INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sites ADD COLUMN catalogue_reset $INTEGER NOT NULL DEFAULT 0
""",
    "tombstones": """
CREATE TABLE tombstones (
    site $INTEGER NOT NULL,
    digest $TEXT NOT NULL,
    erased_at $INTEGER NOT NULL,
    last_import $INTEGER NOT NULL,
    PRIMARY KEY (site, digest)
) $WITHOUT_ROWID;

CREATE TABLE expired_logins (
    site $INTEGER NOT NULL,
    session $INTEGER NOT NULL,
    $USER $INTEGER NOT NULL,
    PRIMARY KEY (session, $USER)
) $WITHOUT_ROWID;
CREATE INDEX expired_logins_by_user ON expired_logins (site, $USER);

CREATE TABLE purged_items (
    site $INTEGER NOT NULL,
    digest $TEXT NOT NULL,
    PRIMARY KEY (site, digest)
) $WITHOUT_ROWID
""",
    "revoked_sessions": (
        "CREATE TABLE revoked_sessions (id $TEXT PRIMARY KEY, expires $INTEGER NOT NULL)"
    ),
    # `event_files` has no line count, so the site's next arrival number bounds a file's range.
    "event_imports": """
CREATE TABLE event_imports (
    site $INTEGER NOT NULL,
    first_arrival $INTEGER NOT NULL,
    end_arrival $INTEGER NOT NULL,
    job $INTEGER NOT NULL,
    digest $TEXT NOT NULL,
    received $INTEGER NOT NULL,
    has_untimed_rows $INTEGER NOT NULL,
    text_length $INTEGER NOT NULL,
    options $TEXT NOT NULL,
    settings_digest $TEXT NOT NULL,
    event_count $INTEGER NOT NULL,
    is_undone $INTEGER NOT NULL,
    PRIMARY KEY (site, first_arrival)
) $WITHOUT_ROWID;
ALTER TABLE event_files ADD COLUMN end_arrival $INTEGER NOT NULL DEFAULT 0;
UPDATE event_files SET end_arrival = coalesce((SELECT arrivals FROM sites WHERE key = site), 0);

CREATE TABLE event_references (
    site $INTEGER NOT NULL,
    job $INTEGER NOT NULL,
    block $INTEGER NOT NULL,
    bits $INTEGER NOT NULL,
    PRIMARY KEY (site, job, block)
) $WITHOUT_ROWID;

ALTER TABLE robot_days ADD COLUMN jobs $TEXT NOT NULL DEFAULT '';
DROP INDEX events_by_id;
CREATE INDEX events_by_id ON events (id) WHERE id IS NOT NULL
""",
    # A merge with a placeholder puts many people's events in one user's history.
    "placeholder_merges": f"""
DELETE FROM merges WHERE visitor IN {_PLACEHOLDER_KEYS} OR "user" IN {_PLACEHOLDER_KEYS};
UPDATE sites SET merges = (SELECT count(*) FROM merges WHERE site = sites.key);
UPDATE users SET discoverable = 0 WHERE key IN {_PLACEHOLDER_KEYS}
""",
    "topic_predictions": """
ALTER TABLE items ADD COLUMN predicted_model $INTEGER;
ALTER TABLE items ADD COLUMN predicted_topic $INTEGER
""",
    "unacknowledged_revision": """
ALTER TABLE sites ADD COLUMN unacknowledged_revision $INTEGER NOT NULL DEFAULT 0
""",
    "robot_day_index": "CREATE INDEX robot_days_by_day ON robot_days (site, day)",
}


def _register_migration(name: str, script: MigrationScript) -> None:
    @migrations(name=name)
    def run_script(db: sqlite_utils.Database) -> None:
        if callable(script):
            script(lambda sql, values: db.execute(sql, bind_parameters(values)).fetchall())
        else:
            # One statement at a time, because `executescript` would commit.
            for statement in Template(script).substitute(_SQLITE_SYNTAX).split(";"):
                db.execute(statement)


for _name, _script in MIGRATION_SCRIPTS.items():
    _register_migration(_name, _script)


def open_database(directory: Path) -> SqliteDatabase:
    """Create the data directory if necessary, and migrate its database."""
    database = SqliteDatabase(directory.absolute())
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock_file(directory / "write.lock"):
            (directory / DATABASE_FILE).touch(mode=0o600)
            database.fetch_all("PRAGMA journal_mode = WAL")
        with database.transaction():
            check_schema_version(database, "The data directory")
            migrations.apply(sqlite_utils.Database(database.connection, execute_plugins=False))
    except (OSError, sqlite3.DatabaseError) as error:
        raise StorageError(f"The data directory {directory} cannot be opened: {error}.") from error
    return database


def check_schema_version(db: SqliteDatabase, subject: str) -> None:
    """Reject a newer schema without migrating, so that the release that wrote it can open it."""
    database = sqlite_utils.Database(db.connection, execute_plugins=False)
    table = database.table(migrations.migrations_table)
    if table.exists() and {step["name"] for step in table.rows} - MIGRATION_SCRIPTS.keys():
        raise create_version_error(subject)


def create_version_error(subject: str) -> StorageError:
    return StorageError(f"{subject} was written by a newer Coterie. Upgrade Coterie to open it.")
