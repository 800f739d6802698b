"""Renaming and hiding topics."""

from dataclasses import dataclass
from typing import Annotated

from coterie.core.topics.tree import TopicEdit, get_anchor_keys
from coterie.service.fields import Json, doc
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.results import ModelPage
from coterie.storage.repositories import taxonomy
from coterie.storage.repositories.sites import Site


@dataclass
class EditedTopic:
    id: Annotated[str, doc("The topic's id in this model.")]
    original_label: Annotated[str, doc("The label from the build.", "Tea, Coffee")]
    label: Annotated[str | None, doc("Replaces the original label.", "Tea and coffee")] = None
    hidden: Annotated[bool | None, doc("Hides the topic and its descendants.", False)] = False


@dataclass
class TopicEditList(ModelPage):
    edits: list[EditedTopic]


def edit_topic(site: Site, snapshot: ServingSnapshot, topic_id: str, changes: Json) -> EditedTopic:
    """Apply `changes` now and in later models. A field that it omits keeps its value."""
    topic = snapshot.find_topic(topic_id, include_hidden=True)
    current = snapshot.tree.edit_by_topic.get(topic)
    stored_id = current.topic if current else topic_id
    with site.transaction():
        stored = (edit for edit in taxonomy.read_edits(site) if edit.topic == stored_id)
        edit = next(stored, TopicEdit(stored_id, None, False))._replace(**changes)
        edit = edit._replace(hidden=bool(edit.hidden))
        taxonomy.save_edit(site, edit, get_anchor_keys(snapshot.overlay.model, topic))
    return _describe_edit(snapshot, topic, edit)


def list_edits(snapshot: ServingSnapshot, limit: int, cursor: int = -1) -> TopicEditList:
    edits = snapshot.tree.edit_by_topic
    remaining = sorted(topic for topic in edits if topic > cursor)
    page = [_describe_edit(snapshot, topic, edits[topic]) for topic in remaining[:limit]]
    next_cursor = str(remaining[limit - 1]) if len(remaining) > limit else None
    unmatched = len(snapshot.tree.edits) - len(edits)
    note = f"{unmatched:,} more are kept for topics that this model lacks." if unmatched else None
    return TopicEditList(snapshot.number, len(edits), next_cursor, page, note=note)


def _describe_edit(snapshot: ServingSnapshot, topic: int, edit: TopicEdit) -> EditedTopic:
    topics = snapshot.model.topics
    return EditedTopic(topics.ids[topic], topics.labels[topic], edit.label, bool(edit.hidden))
