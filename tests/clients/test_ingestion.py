import io
import json
import re
from pathlib import Path

import pytest

from coterie.core.ingestion.records.ids import PLACEHOLDERS
from coterie_client import ApiError, encoding, user_token


def test_both_clients_know_the_services_placeholders():
    script = (Path(__file__).parents[2] / "api/routes/coterie.js").read_text()
    listed = re.search(r"PLACEHOLDERS = new Set\((.*?)\);", script, re.S)[1]
    assert set(json.loads(listed)) - {""} == encoding.PLACEHOLDERS == PLACEHOLDERS


def test_no_token_is_signed_for_a_placeholder():
    with pytest.raises(ValueError, match="'None' is no id"):
        user_token("secret", "None")


def test_an_import_can_be_undone(client, site):
    job = client.wait(client.start_import(io.BytesIO(b"user,item\na,x\n")))
    assert client.wait(client.start_undo(job["id"]))["result"]["removed"] == 1
    assert site.get_counts()["events"] == 0
    with pytest.raises(ApiError, match="already undone"):
        client.start_undo(job["id"])
