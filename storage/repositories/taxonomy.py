"""A site's imported taxonomy, and its admin's topic edits (labels and hidden topics)."""

from collections.abc import Sequence

import numpy as np
import orjson

from coterie.core.model.schema import TopicPath
from coterie.core.runtime.arrays import Integers
from coterie.core.topics.tree import TopicEdit
from coterie.storage.backends.database import encode_json
from coterie.storage.repositories import catalogue
from coterie.storage.repositories.sites import Site, bump_data_revision


def read_topic_paths(site: Site) -> list[TopicPath]:
    """Return the path of each topic, parents first."""
    paths = site.fetch_column("SELECT path FROM taxonomy WHERE site = $1 ORDER BY position")
    return [tuple(orjson.loads(path)) for path in paths]


def replace_taxonomy(site: Site, paths: Sequence[TopicPath]) -> None:
    """Requires a transaction."""
    if read_topic_paths(site) != list(paths):
        bump_data_revision(site)
        site.execute("DELETE FROM taxonomy WHERE site = $1")
        sql = "INSERT INTO taxonomy (site, position, path) VALUES ($1, $2, $3)"
        site.execute_many(sql, enumerate(map(encode_json, paths)))


def save_edit(site: Site, edit: TopicEdit, anchors: Integers) -> None:
    """Replace a topic's edit. An empty edit only deletes it. Requires a transaction."""
    site.execute("DELETE FROM topic_edits WHERE site = $1 AND topic = $2", edit.topic)
    if edit.label or edit.hidden:
        sql = "INSERT INTO topic_edits VALUES ($1, $2, $3, $4, $5)"
        site.execute(sql, *edit, str(anchors.tolist()))
    catalogue.increment_revision(site)


def read_edits(site: Site) -> list[TopicEdit]:
    """Return the edits, oldest first."""
    sql = "SELECT topic, label, hidden FROM topic_edits WHERE site = $1 ORDER BY rowid"
    return [TopicEdit(topic, label, bool(hidden)) for topic, label, hidden in site.fetch_all(sql)]


def read_anchors(site: Site, edit: TopicEdit) -> Integers:
    sql = "SELECT anchors FROM topic_edits WHERE site = $1 AND topic = $2"
    return np.array(orjson.loads(site.fetch_value(sql, edit.topic) or "[]"), np.int64)
