import pytest

from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.repositories import models, sites
from tests.client import wait_until

pytestmark = pytest.mark.embedded


def corrupt_bytes(path):
    with path.open("r+b") as file:
        file.seek(-100, 2)
        file.write(b"\xff\xff\xff\x7f")


@pytest.mark.parametrize(
    "damage",
    [
        corrupt_bytes,
        lambda path: path.write_bytes(path.read_bytes()[:1000]),
        lambda path: path.unlink(),
    ],
    ids=["corrupted", "truncated", "missing"],
)
def test_visitors_are_served_while_a_damaged_model_is_replaced(site, damage):
    site.add_sessions([["x", "y"]] * 3)
    site.run_build()
    site.run_build({"unit": "user"})

    def get_serving_model():
        response = site.get("/recommendations", item="x")
        assert response["items"][0]["id"] == "y"
        return response["model"]

    assert {get_serving_model() for _ in range(10)} == {2}
    damage(
        models.get_model_path(
            sites.find_site(SqliteDatabase(site.service.data_directory), site.name), 2
        )
    )
    assert {get_serving_model() for _ in range(10)} <= {1, 3}
    wait_until(lambda: get_serving_model() == 3)

    for method, route, query in (
        ("GET", "/popular", {"model": 2}),
        ("POST", "/models/2/activate", {}),
    ):
        message = site.expect_error(method, route, status=503, **query)
        assert "2.model" in message
        assert "Build again" in message
    assert site.get("/models/3")["recipe"]["communities"][0]["unit"] == "user"
    assert [job["kind"] for job in site.get("/jobs")["jobs"]].count("build") == 3
    log = site.service.log_path.read_text().splitlines()
    assert sum("damaged model" in line and site.name in line for line in log) == 1
