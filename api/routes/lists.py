"""Non-personalised rankings."""

from coterie.api.auth.access import PUBLIC_READ
from coterie.api.routing import SITE, Resource
from coterie.api.schemas.controls import RankingQuery, build_options
from coterie.api.schemas.model_reads import ModelQuery, get_snapshot
from coterie.service.fields import Id, Json, Text, doc, one_of
from coterie.service.recommendation import item_lists, personalise, visitors
from coterie.service.recommendation.filters import RankingOptions
from coterie.service.recommendation.rankings import Recommendations
from coterie.storage.repositories.sites import Site

resource = Resource("Lists", "Items for a product page or a front page.")


class RelatedQuery(ModelQuery, RankingQuery):
    item = Id(required=True, metadata=doc("The seed item.", "tea-earl-grey"))
    kind = Text(
        validate=one_of(["together", "similar"]),
        metadata=doc("Used or bought with it, as by default; or similar in text and topic."),
    )


class TopItemsQuery(ModelQuery, RankingQuery):
    community = Id(metadata=doc("Only the items that this community's members use."))


@resource.route("GET", f"{SITE}/related", Recommendations, PUBLIC_READ, RelatedQuery, serial=True)
def get_related(site: Site, query: Json) -> Recommendations:
    """Items that are used with one item, or are similar to it"""
    snapshot, item_id, kind = get_snapshot(site, query), query.pop("item"), query.pop("kind", None)
    options = build_options(personalise.RecommendationOptions, query)
    if kind == "similar":
        return item_lists.list_similar_items(site, snapshot, options, item_id)
    visitor = visitors.load_visitor(site, snapshot, items=[item_id])
    return personalise.get_recommendations(site, snapshot, visitor, options)


@resource.route("GET", f"{SITE}/popular", Recommendations, PUBLIC_READ, TopItemsQuery, serial=True)
def get_popular(site: Site, query: Json) -> Recommendations:
    """The items with the most visitors"""
    snapshot, community_id = get_snapshot(site, query), query.pop("community", None)
    options = build_options(RankingOptions, query)
    return item_lists.list_popular_items(site, snapshot, options, community_id)


@resource.route("GET", f"{SITE}/trending", Recommendations, PUBLIC_READ, TopItemsQuery, serial=True)
def get_trending(site: Site, query: Json) -> Recommendations:
    """The items whose visitors rose most in the model's last week"""
    snapshot, community_id = get_snapshot(site, query), query.pop("community", None)
    options = build_options(RankingOptions, query)
    return item_lists.list_trending_items(site, snapshot, options, community_id)
