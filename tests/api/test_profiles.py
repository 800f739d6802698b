import pytest

from coterie.service import sites
from coterie.service.users import profiles
from coterie.storage.repositories import users as user_repository
from tests.client import SiteClient, get_ids, walk_topics

STRATEGIES = ["blend", "community"]
# Table 4 of Paliouras et al.
TABLE_4 = [
    ["Telecommunications", "Computers", "Internet", "Industries", "Economics/Finance"],
    ["Telecommunications", "Computers", "Networks"],
    ["Telecommunications", "Economic indicators", "Economics/Finance"],
    ["Hardware", "Software"],
    ["Financial indicators", "Economic indicators", "Economics/Finance"],
    ["Financial indicators", "Economic indicators", "Financial markets"],
    ["Sport", "Entertainment electronics"],
]
LIBRARY = {
    "cell": ["Science", "Biology"],
    "gene": ["Science", "Biology"],
    "acid": ["Science", "Chemistry"],
    "euler": ["Science", "History"],
    "oil": ["Art", "History"],
    "jazz": ["Art", "Music"],
    "goal": ["Sport"],
}


def put_profile(site, *interests, user="me"):
    return site.service.call("PUT", f"{site.path}/profile", {"interests": interests}, user=user)


def add_profiles(site, lists):
    site.post(
        "/profiles",
        [{"user": f"u{n}", "interests": interests} for n, interests in enumerate(lists)],
    )


def get_suggestions(site, **options):
    return site.get("/profile/suggestions", user="me", **options)["interests"]


def get_personalised_items(site, **options):
    result = site.get("/recommendations", user="me", **options)["items"]
    return [item for item in result if item["source"] != "fallback"]


@pytest.fixture
def library(site):
    site.post("/items", [{"id": item, "categories": [path]} for item, path in LIBRARY.items()])
    return site


@pytest.fixture(scope="module")
def news(service):
    site = SiteClient(service)
    add_profiles(site, TABLE_4 * 10)
    site.run_build({"unit": "profile", "threshold": 0.3})
    return site


def test_a_profile_replaces_the_earlier_one_and_an_empty_one_clears_it(site):
    user = "a/b +&é"
    assert put_profile(site, "z", "a > b", 7, "z", user=user)["interests"] == ["z", "a > b", "7"]
    assert site.get("/profile", user=user) == {"user": user, "interests": ["z", "a > b", "7"]}
    put_profile(site, "new", user=user)
    assert site.get("/profile", user=user)["interests"] == ["new"]
    assert SiteClient(site.service).get("/profile", user=user)["interests"] == []
    put_profile(site, user=user)
    put_profile(site, user="nobody")
    assert site.get("/profile", user=user)["interests"] == []
    assert site.get_counts()["users"] == 1
    assert "no events" in site.expect_error("POST", "/builds", wait=60)


def test_invalid_profile_batch_is_rejected_atomically(site):
    batch = [{"user": "a", "interests": ["x"]}, {"user": "b", "interests": [""]}]
    assert "[1].interests[0]" in site.expect_error("POST", "/profiles", batch)
    assert site.get("/profile", user="a")["interests"] == []
    assert "1,000" in site.expect_error("PUT", "/profile", {"interests": [*range(1001)]}, user="a")
    assert "interests is required" in site.expect_error("PUT", "/profile", {}, user="a")
    assert "user is required" in site.expect_error("GET", "/profile")


def test_the_store_counts_declarations_and_pages_them_by_user(db, monkeypatch):
    monkeypatch.setattr(user_repository, "PAGE_SIZE", 2)
    site = sites.get_site(db, "default")
    profiles.save_profiles(site, [{"user": user, "interests": [*"xyz"]} for user in "abc"])
    profiles.save_profiles(
        site, [{"user": "b", "interests": ["x"]}, {"user": "b", "interests": [*"yw"]}]
    )
    assert sites.get_site(db, "default").interests == 8
    loaded = profiles.load_profiles(site)
    assert sorted(loaded.names[interest] for interest in loaded.interest) == [*"wxxyyyzz"]


def test_unminable_profile_recipe_is_explained(site):
    recipe = {"communities": [{"unit": "profile", "based_on": "transitions"}]}
    assert "no order" in site.expect_error("POST", "/builds", recipe)
    recipe = {"communities": [{"unit": "profile"}]}
    assert "No user has a profile" in site.expect_error("POST", "/builds", recipe, wait=60)


def test_table_4_is_recovered_from_profiles_alone(news):
    assert news.get_counts()["events"] == 0
    assert news.get_feature_sets(unit="profile") == set(map(frozenset, TABLE_4))


def test_suggestions_reflect_the_current_profile(news):
    put_profile(news, "Hardware", "something new")
    first, *rest = get_suggestions(news)
    (community,) = news.get("/assignments", user="me")["communities"]
    assert community["matched"] == first["because"] == ["Hardware"]
    assert (first["id"], first["community"]) == ("Software", community["id"])
    assert len(rest) == 9
    assert set(get_ids(rest[:3])) == set(TABLE_4[2]), "each of these is in three rows of the table"
    assert {(entry["source"], entry["community"]) for entry in rest} == {("fallback", None)}
    put_profile(news, "Networks", "Computers")
    result = get_suggestions(news, limit=100)
    assert (result[0]["id"], {*result[0]["because"]}) == (TABLE_4[1][0], {"Networks", "Computers"})
    all_interests = {interest for interests in TABLE_4 for interest in interests}
    assert sorted(get_ids(result)) == sorted(all_interests - {"Networks", "Computers"})
    assert [entry["score"] for entry in result] == sorted(
        (entry["score"] for entry in result), reverse=True
    )
    assert news.get("/recommendations", user="me")["items"] == []
    assert news.get("/profile/suggestions", user="stranger")["fallback"]


def test_the_automatic_recipe_adds_profiles(library):
    def get_mining_keys(**recipe):
        result = library.run_build(**recipe)["recipe"]["communities"]
        return [(mining["unit"], mining["based_on"]) for mining in result]

    add_profiles(library, [["x", "y"]] * 2)
    assert get_mining_keys() == [("profile", "items")]
    library.add_sessions([["cell", "jazz"]] * 2)
    assert get_mining_keys() == [("session", "items"), ("session", "topics"), ("profile", "items")]
    assert "No event is left" in library.expect_error(
        "POST", "/builds", {"types": ["buy"]}, wait=60
    )


def test_free_text_of_a_single_user_is_never_served(library):
    add_profiles(library, [["shared", "my secret", "goal", "music"], ["shared"]])
    model = library.run_build({"unit": "profile", "min_support": 1})
    assert model["ignored"] == {"interests_of_one_user": 1}
    assert library.get_feature_sets() == {frozenset({"shared", "goal", "music"})}
    assert sorted(get_ids(get_suggestions(library))) == ["goal", "music", "shared"]


def test_interest_naming_a_hidden_item_is_hidden(library):
    add_profiles(library, [["x", "y", "cell", "later"]] * 2)
    library.run_build()
    put_profile(library, "x", "cell")
    library.post("/items", [{"id": item, "hidden": True} for item in ("cell", "later")])
    assert library.get_feature_sets() == {frozenset("xy")}
    assert [(entry["id"], entry["because"]) for entry in get_suggestions(library)] == [("y", ["x"])]
    assert library.get("/assignments", user="me")["communities"][0]["matched"] == ["x"]
    assert get_personalised_items(library) == []
    library.post("/items", {"id": "later", "hidden": False})
    assert set(get_ids(get_suggestions(library))) == {"y", "later"}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_profile_personalises_immediately_on_an_event_model(library, strategy):
    library.add_sessions([["cell", "acid"]] * 3 + [["goal"]] * 9)
    library.run_build()
    put_profile(library, "cell")
    first = get_personalised_items(library, strategy=strategy)[0]
    assert (first["id"], first["because"], first["interests"]) == ("acid", ["cell"], ["cell"])
    put_profile(library, "science>BIOLOGY")
    assert library.get("/assignments", user="me")["communities"]
    assert set(get_ids(get_personalised_items(library, strategy=strategy))) == {
        "cell",
        "gene",
        "acid",
    }
    put_profile(library, "music")
    (recommendation,) = get_personalised_items(library, strategy=strategy)
    assert (recommendation["id"], recommendation["source"], recommendation["interests"]) == (
        "jazz",
        "interest",
        ["music"],
    )
    directory = library.get("/directory", user="me", strategy=strategy)
    assert [topic["label"] for topic in walk_topics(directory["topics"])] == ["Art", "Music"]
    put_profile(library, "History")
    assert get_personalised_items(library, strategy=strategy) == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_free_text_interest_recommends_its_declarers_items(library, strategy):
    add_profiles(library, [["swing", "bebop"]] * 2 + [["offside", "derby"]] * 2)
    item_by_user = {"u0": "jazz", "u1": "jazz", "u2": "goal", "u3": "goal", "other": "goal"}
    library.post("/events", [{"user": user, "item": item} for user, item in item_by_user.items()])
    library.run_build()
    put_profile(library, "bebop")
    (recommendation,) = get_personalised_items(library, strategy=strategy)
    assert (recommendation["id"], recommendation["because"], recommendation["interests"]) == (
        "jazz",
        [],
        ["bebop"],
    )
    topics = library.get(f"/communities/{recommendation['community']}/directory")["topics"]
    assert [topic["label"] for topic in walk_topics(topics)] == ["Art", "Music"]


def test_spellings_of_one_topic_are_one_interest(library):
    lists = [["Biology", "Music"], ["Biology", "Music"], ["science > biology", "art > music"]]
    add_profiles(library, lists)
    library.run_build()
    assert library.get("/communities")["communities"][0]["size"] == 3
    put_profile(library, "BIOLOGY")
    assert [(entry["id"], entry["because"]) for entry in get_suggestions(library)] == [
        ("Music", ["BIOLOGY"])
    ]
    assert set(get_ids(get_personalised_items(library, strategy="community"))) == {
        "cell",
        "gene",
        "jazz",
    }


def test_profiles_are_mined_as_topics(library):
    add_profiles(library, [["cell", "Music", "free"], ["Biology", "jazz", "free"], ["Sport"]])
    library.run_build({"unit": "profile", "based_on": "topics"})
    (community,) = library.get("/communities")["communities"]
    assert {entry["label"] for entry in community["features"]} == {
        "Science",
        "Biology",
        "Art",
        "Music",
    }
    put_profile(library, "Biology")
    personal = [entry for entry in get_suggestions(library) if entry["source"] == "community"]
    assert (get_ids(personal), personal[0]["because"]) == (["Art > Music", "Art"], ["Biology"])
    directory = library.get("/directory", user="me", exclude_seen=True)["topics"]
    labels = {topic["label"] for topic in walk_topics(directory)}
    assert ("Music" in labels, "Biology" in labels) == (True, False)
