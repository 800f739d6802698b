"""Pages for the topic tree and the COBWEB hierarchy."""

from flask import render_template, request
from flask.typing import ResponseReturnValue

from coterie.api.auth.access import BUILD
from coterie.api.console.pages import SITE, redirect_to, route_page
from coterie.api.schemas.model_reads import get_snapshot
from coterie.core.communities.cobweb.mining import COBWEB
from coterie.service.analysis import outlines
from coterie.service.fields import Json
from coterie.service.training import variations
from coterie.storage.repositories.sites import Site

MAX_LEVELS = 6
# A narrower block of the icicle chart could be neither seen nor clicked.
MIN_WIDTH_PERCENT = 0.25


@route_page(f"{SITE}/topics")
def show_topics(site: Site) -> ResponseReturnValue:
    if site.active_model is None:
        return render_template("topics.html")
    snapshot, query = get_snapshot(site, {}), request.args
    offset = max(query.get("cursor", 0, type=int), 0)
    community_id, topic_id = query.get("community"), query.get("topic")
    tree = outlines.build_topic_outline(snapshot, community_id, topic_id, offset)
    groups = outlines.list_largest_communities(snapshot)
    return render_template("topics.html", snapshot=snapshot, tree=tree, community_groups=groups)


@route_page(f"{SITE}/cobweb")
def show_hierarchy(site: Site) -> ResponseReturnValue:
    snapshot, query = get_snapshot(site, {}), request.args
    runs = outlines.find_hierarchical_runs(snapshot)
    if not runs:
        return render_template("hierarchy.html", snapshot=snapshot)
    run_index = query.get("way", min(runs), type=int)
    offset = max(query.get("cursor", 0, type=int), 0)
    tree = outlines.build_hierarchy_outline(snapshot, run_index, query.get("node"), offset)
    blocks = _lay_out_blocks(tree["nodes"], 100 / max(tree["size"], 1), 0.0, 0)
    return render_template("hierarchy.html", snapshot=snapshot, runs=runs, tree=tree, blocks=blocks)


@route_page(f"{SITE}/cobweb", BUILD, "POST")
def add_cobweb(site: Site) -> ResponseReturnValue:
    job = variations.rebuild_with_method(site, request.form.get("model", 0, type=int), COBWEB.name)
    return redirect_to(".show_job", job_id=job.id)


def _lay_out_blocks(nodes: list[Json], scale: float, left: float, level: int) -> list[Json]:
    """Lay out an icicle chart: each block is below its parent, with width `size` * `scale`."""
    blocks = []
    for node in nodes:
        width = node["size"] * scale
        if width >= MIN_WIDTH_PERCENT and level < MAX_LEVELS:
            blocks.append({"node": node, "left": left, "width": width, "level": level})
            blocks += _lay_out_blocks(node["children"], scale, left, level + 1)
        left += width
    return blocks
