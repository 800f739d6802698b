"""One declaration per table of the schema.

Export, erasure, retention, the sweep of unused ids, site deletion and `coterie move` are driven by
`TABLES`. tests/storage/test_tables.py checks each declaration against the migrated schema.
"""

from dataclasses import dataclass

from coterie.core.ingestion.records.times import DAY_MS

KEY_LIST = "(SELECT value FROM json_each($2))"


@dataclass(frozen=True)
class Table:
    name: str
    primary_key: tuple[str, ...]
    # None for a table that belongs to no site.
    site_column: str | None = "site"
    # Whether the column of `sites` with the table's name counts its rows.
    has_site_counter: bool = False
    # Columns that lead a secondary index, where the site column does not.
    leading_columns: tuple[str, ...] = ()

    # Columns with keys of `names`. A row that satisfies `id_condition` keeps those ids in use.
    id_columns: tuple[str, ...] = ()
    id_condition: str = "true"
    # Columns with keys of `names` that keep no id in use: the row is deleted with the id.
    cascade_columns: tuple[str, ...] = ()

    # A row is personal data of each visitor whose key is in one of these columns.
    subject_columns: tuple[str, ...] = ()
    # The session of a signed-in visitor's row, or 0. Erasing a session alone includes these rows.
    session_column: str | None = None
    # The columns `kind` and `name` identify the visitor, who may have no key.
    has_subject_name: bool = False
    # Exported under `records`. None if `erasure.export_subject` has another field for the table.
    export_columns: tuple[str, ...] | None = ()
    # The field of `erased` that counts the rows: by default the table's name. None omits it.
    erased_field: str | None = ""

    # Retention deletes rows by this column, in units of `time_unit_ms` since 1970.
    time_column: str | None = None
    time_unit_ms: int = 1

    @property
    def is_personal(self) -> bool:
        return bool(self.subject_columns) or self.has_subject_name

    @property
    def row_key(self) -> tuple[str, ...]:
        """The primary key within one site."""
        return tuple(column for column in self.primary_key if column != self.site_column)

    def build_key_condition(self, column: str) -> str:
        """Return SQL that selects the rows of site $1 whose `column` is in the JSON array $2."""
        # A unary plus keeps the planner off the indexes that start with the site column.
        plus = "+" * (column in self.leading_columns or column == self.primary_key[0])
        return f'{plus}{self.name}.{self.site_column} = $1 AND "{column}" IN {KEY_LIST}'


NAMES = Table("names", ("key",))
JOBS = Table("jobs", ("id",))
EVENTS = Table(
    "events",
    ("site", "visitor", "time", "target", "type", "session", "repeat"),
    has_site_counter=True,
    leading_columns=("session",),
    id_columns=("visitor", "session", "target", "type", "id"),
    subject_columns=("visitor",),
    session_column="session",
    export_columns=None,
    time_column="time",
)
ROBOT_DAYS = Table(
    "robot_days",
    ("site", "kind", "name", "day"),
    has_subject_name=True,
    export_columns=None,
    time_column="day",
    time_unit_ms=DAY_MS,
)

# Site deletion follows this order. `names` is first, so that a request that writes meanwhile
# either has its rows deleted or leaves a name, for which another purge is queued.
TABLES = [
    NAMES,
    EVENTS,
    ROBOT_DAYS,
    Table(
        "users",
        ("key",),
        id_columns=("key",),
        subject_columns=("key",),
        export_columns=None,
        erased_field="user_records",
    ),
    Table(
        "interests",
        ("site", "user", "position"),
        has_site_counter=True,
        id_columns=("user", "interest"),
        subject_columns=("user",),
        export_columns=None,
    ),
    Table(
        "choices",
        ("site", "user", "chosen"),
        has_site_counter=True,
        id_columns=("user",),
        subject_columns=("user",),
        export_columns=None,
    ),
    Table(
        "merges",
        ("visitor",),
        has_site_counter=True,
        id_columns=("visitor", "user"),
        subject_columns=("visitor",),
        export_columns=None,
    ),
    Table(
        "expired_logins",
        ("session", "user"),
        id_columns=("user",),
        cascade_columns=("session",),
        subject_columns=("user", "session"),
        export_columns=None,
        erased_field=None,
    ),
    Table("items", ("key",), id_columns=("key",)),
    Table(
        "aliases",
        ("site", "item", "alias"),
        leading_columns=("alias",),
        id_columns=("alias",),
        id_condition="EXISTS (SELECT 1 FROM items WHERE key = item)",
        cascade_columns=("item", "alias"),
    ),
    Table("pages", ("key",), cascade_columns=("key",)),
    Table("event_files", ("site", "digest")),
    Table("event_imports", ("site", "first_arrival")),
    Table("event_references", ("site", "job", "block")),
    Table("chosen_communities", ("key",)),
    Table("item_changes", ("id",)),
    Table("catalogue_imports", ("job",)),
    Table("withheld_items", ("key",)),
    Table("purged_items", ("site", "digest")),
    Table("taxonomy", ("site", "position")),
    Table("topic_edits", ("site", "topic")),
    Table("models", ("site", "number")),
    Table("keys", ("id",)),
    Table("erasures", ("id",)),
    Table("tombstones", ("site", "digest")),
    Table("spared_names", ("key",)),
    JOBS,
    Table("sites", ("key",), site_column=None),
    Table("vacuums", (), site_column=None),
    Table("revoked_sessions", ("id",), site_column=None),
]
