"""Imports and builds of public data sets."""

import csv
import gzip
import re

import pytest

from benchmarks import accuracy
from tests.client import SiteClient, find_stored_addresses

BROKEN_LINES = {"blog-combined.log.gz": 1, "iis-changing-fields.log": 2}


@pytest.mark.parametrize(
    ("name", "min_ndcg"), [("msweb", 0.49), ("retail", 0.125), ("wikispeedia", 0.23)]
)
def test_public_data_builds_with_no_options_and_communities_predict(
    service, public_data, name, min_ndcg
):
    directory = public_data / name
    site = accuracy.import_and_build(service, directory)
    cases = accuracy.read_cases(directory, "session")
    community_ndcg = accuracy.measure_ndcg(service, site, cases, "community")
    assert accuracy.measure_ndcg(service, site, cases, "blend") > community_ndcg >= min_ndcg


def test_a_threshold_past_the_budget_names_one_that_fits(service, public_data):
    site = SiteClient(service)
    site.import_file((public_data / "retail" / "events.csv.gz").read_bytes())
    detail = site.expect_error("POST", "/builds", {"communities": [{"threshold": 0.02}]}, wait=120)
    suggested_threshold = float(re.findall(r"0\.\d+", detail)[-1])
    assert site.run_build({"threshold": suggested_threshold})["communities"][0]["count"] > 0


def test_a_shop_export_loads_with_the_documented_options(site, public_data):
    export = (public_data / "retail" / "export-one-day.csv").read_bytes()
    result = site.import_file(export, item_column="StockCode", type="purchase")
    rows = list(csv.DictReader(export.decode().splitlines()))
    purchases = [row for row in rows if int(row["Quantity"]) > 0]
    assert (result["rows"], result["accepted"]) == (len(rows), len(purchases))
    site.import_file(export, kind="items", id_column="StockCode", title_column="Description")
    site.run_build()
    response = site.get("/recommendations", user="17850")
    assert not response["fallback"]
    assert response["items"][0]["title"]


def test_every_log_is_fully_counted_and_stores_no_address(public_data, isolated_service):
    service, clients = isolated_service, set()
    for path in sorted((public_data / "logs").rglob("*.log*")):
        site, content = SiteClient(service), path.read_bytes()
        if "ssl-request" in path.name:
            assert "no known format" in site.expect_error("POST", "/imports", content, wait=60)
            continue
        text = gzip.decompress(content) if path.suffix == ".gz" else content
        lines = [line for line in text.splitlines() if line.strip() and not line.startswith(b"#")]
        first, second = site.import_file(content), site.import_file(content)
        assert first["rows"] == len(lines)
        assert first["rejected"] == BROKEN_LINES.get(path.name, 0)
        assert (second["accepted"], second["duplicates"]) == (0, first["accepted"])
        clients.update(re.findall(rb"(?<![\w./])(?:\d+\.){3}\d+(?= )", text))
    assert len(clients) > 1000
    assert not clients & find_stored_addresses(service)
