"""A synthetic site with the edge cases of partitioned loading: logins, merges and robots."""

from itertools import chain

from coterie.cli.demo import synthetic
from coterie.service import events, items, sites
from coterie.service.fields import validate_input
from coterie.service.jobs import queue
from coterie.service.models import registry
from coterie.service.models.recipes import RecipeSchema
from coterie.service.training import builds
from coterie.service.users import merges
from coterie.service.worker import dispatch
from coterie.storage.repositories import event_imports, suppressions

END_TIMESTAMP = 1_768_550_400
# Enough sessions for a build to hold some out.
COHORT_COUNT = 3
EVENT_TYPES = (
    "view",
    "view",
    "purchase",
    "view",
    "like",
    "view",
    "view",
    "dislike",
    "view",
    "view",
    "view",
)


def generate_visits(cohort):
    for event in synthetic.generate_events(END_TIMESTAMP + cohort):
        yield event | {
            "user": int(event["user"].partition("-")[2]) + cohort * synthetic.READER_COUNT
        }


class SyntheticShop:
    """Guest events are stored after user events, so that guests' keys are in other ranges."""

    def __init__(self, db):
        self.db = db
        sites.save_site(db, "shop", {"event_weights": {"like": 1.5}, "min_item_visitors": 2})
        pages = list(synthetic.generate_items())
        items.save_items(self.site, [validate_input(items.ItemSchema(), page) for page in pages])
        user_events, guest_events = [], []
        for index, event in enumerate(chain(*map(generate_visits, range(COHORT_COUNT)))):
            reader = event.pop("user")
            event |= {"type": EVENT_TYPES[index % len(EVENT_TYPES)]}
            if index % 50 == 0:
                event = {"query": "sourdough bread", "time": event["time"]}
            elif index % 13 == 0:
                event["item"] = pages[index % len(pages)]["url"]
            other_reader = COHORT_COUNT * synthetic.READER_COUNT + 1 - reader
            user, session = {"user": f"u{reader}"}, {"session": f"s{reader}"}
            as_guest, as_user = [
                (session, user | session),  # Signs in.
                (session, user),  # Merged, or remains a guest.
                ({"user": f"old{reader}"} | session, user),
                (
                    session,
                    {"user": f"u{reader if index % 4 else other_reader}"} | session,
                ),  # Shared session.
                (session, {"user": f"old{reader}"} | session),  # Signs in as a merged user.
            ][reader % 5]
            (guest_events if index % 3 == 0 else user_events).append(
                event | (as_guest if index % 3 == 0 else as_user)
            )
        self.record_events(user_events)
        self.record_events(guest_events)
        for reader in range(1, 200):
            if reader % 5 == 1:
                merges.merge_guest(self.site, f"u{reader}", from_session=f"s{reader}")
            elif reader % 5 in (2, 4):
                merges.merge_guest(self.site, f"u{reader}", from_user=f"old{reader}")
        days = range(END_TIMESTAMP // 86_400 - 31, END_TIMESTAMP // 86_400)
        event_imports.add_robot_days(
            self.site, 1, [("user", f"u{n}", day) for n in (5, 590) for day in days]
        )
        with self.site.transaction():
            suppressions.delete_items(self.site, ["falafel"])

    @property
    def site(self):
        return sites.get_site(self.db, "shop")

    def record_events(self, batch):
        events.record_events(self.site, batch)

    def run_build(self, **recipe):
        """Enqueue a build, run one attempt, and return the job."""
        self.job = builds.enqueue_build(self.site, validate_input(RecipeSchema(), recipe))
        return self.resume_build()

    def resume_build(self):
        dispatch.run_next_job(self.db)
        return queue.get_job(self.site, self.job.id)

    def load_build_result(self, job):
        """Return the report and the model."""
        assert job.state == "succeeded", job.error
        model_number = job.result["model"]
        return registry.describe_model(self.site, model_number), registry.load_model(
            self.site, model_number
        )
