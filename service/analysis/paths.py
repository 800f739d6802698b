"""Communities' navigation paths, and the shortcut links that they suggest."""

from dataclasses import dataclass
from typing import Annotated, TypedDict

from coterie.core.preprocessing.vocabulary import TRANSITION_SEPARATOR
from coterie.service import notes
from coterie.service.communities.browse import find_community
from coterie.service.fields import doc
from coterie.service.model_cache.snapshot import ServingSnapshot
from coterie.service.paging import slice_page
from coterie.service.results import ModelPage

# `from` is a keyword, so paths are TypedDicts and not dataclasses.
_LinkSource = TypedDict("_LinkSource", {"from": Annotated[str, doc("The link's page.", "home")]})


class Path(TypedDict):
    items: Annotated[list[str], doc("In order.", ["home", "tea", "teapot"])]
    label: Annotated[str, doc("Their titles.", "Home -> Tea -> Teapot")]
    support: Annotated[int, doc("Sessions that followed the whole path.", 40)]
    visitors: Annotated[int, doc("Their distinct visitors.", 31)]


class Shortcut(Path, _LinkSource):
    to: Annotated[str, doc("The link's target.", "teapot")]
    after: Annotated[list[str], doc("Or suggest `to` after this step.", ["home", "tea"])]
    clicks_saved: Annotated[int, doc("If all those sessions had used the link.", 40)]
    community: Annotated[str, doc("A community with this path.")]


@dataclass
class ShortcutList(ModelPage):
    shortcuts: list[Shortcut]


@dataclass
class PathList(ShortcutList):
    paths: list[Path]


def list_community_paths(
    snapshot: ServingSnapshot, community_id: str, limit: int, after: int = -1
) -> PathList:
    """Return a page of paths in descending support, with the shortcuts of that page."""
    community, index = find_community(snapshot, community_id), snapshot.community_paths
    ranked = index.paths.get_row(community)[0].tolist()
    page, cursor = slice_page(ranked, snapshot.number, limit, after)
    paths = [_describe_path(snapshot, path) for path in page]
    links = [_describe_link(snapshot, path, community) for path in page if index.clicks_saved[path]]
    note = None if ranked else notes.NO_PATHS
    return PathList(snapshot.number, len(ranked), cursor, links, paths, note=note)


def list_shortcuts(snapshot: ServingSnapshot, limit: int, after: int = -1) -> ShortcutList:
    """Return a page of shortcuts in descending `clicks_saved`."""
    index = snapshot.community_paths
    ranks, cursor = slice_page(range(len(index.shortcuts)), snapshot.number, limit, after)
    links = [_describe_link(snapshot, index.shortcuts[i], index.communities[i]) for i in ranks]
    note = None if index.shortcuts else notes.explain_no_shortcuts(snapshot)
    return ShortcutList(snapshot.number, len(index.shortcuts), cursor, links, note=note)


def _describe_path(snapshot: ServingSnapshot, path: int) -> Path:
    paths = snapshot.model.paths
    items = paths.items.get_row(path)[0].tolist()
    return Path(
        items=list(map(snapshot.features.get_id, items)),
        label=TRANSITION_SEPARATOR.join(map(snapshot.features.get_label, items)),
        support=int(paths.support[path]),
        visitors=int(paths.visitor_counts[path]),
    )


def _describe_link(snapshot: ServingSnapshot, path: int, community: int) -> Shortcut:
    described = _describe_path(snapshot, path)
    return {
        "from": described["items"][0],
        "to": described["items"][-1],
        "after": described["items"][:2],
        **described,
        "clicks_saved": int(snapshot.community_paths.clicks_saved[path]),
        "community": snapshot.model.communities.ids[community],
    }
