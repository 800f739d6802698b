from coterie.service import events, items, sites
from coterie.storage.maintenance import unused_ids
from coterie.storage.repositories import id_mapping
from coterie.storage.repositories.id_mapping import IdKind


def test_counts_follow_added_and_deleted_ids(db):
    site = sites.get_site(db, "default")
    events.record_events(
        site, [{"user": user, "session": f"s{user}", "item": "/x"} for user in "abc"]
    )
    items.save_items(site, [{"id": "x", "url": "/x"}, {"id": "y", "url": "/x"}])
    with db.transaction():
        unused = [
            id_mapping.intern_ids(site, kind, ["p", "q", "p"])[0]
            for kind in (IdKind.COOKIE, IdKind.ITEM)
        ]
    counts = sites.describe_site(site)["counts"]
    assert (counts["users"], counts["items"]) == (5, 4)

    keys = unused_ids.find_unused_keys(site, lambda: None)
    assert set(unused) < set(keys)
    unused_ids.delete_unused_ids(site, keys, lambda: None)
    counts = sites.describe_site(site)["counts"]
    assert (counts["users"], counts["items"]) == (3, 2)
