"""Signing out, and Settings forms that would lose data."""

import html
import re
import time

from tests.api.test_console import Operator


def test_signing_out_revokes_copies_of_that_session_only(service):
    admin, other = Operator(service, service.key), Operator(service, service.key)
    copy = Operator(service)
    copy.cookie = admin.cookie
    assert copy.send("GET", "/console/sites/default/keys").status == 200
    assert admin.submit("/console/sign-out").status == 303
    # Repeated, to reach every worker and node.
    for _ in range(8):
        assert copy.send("GET", "/console/sites/default/keys").status == 303
        assert other.send("GET", "/console/sites/default/keys").status == 200


class SettingsTab:
    def __init__(self, site):
        self.admin = Operator(site.service, site.service.key)
        self.path = f"/console/sites/{site.name}/settings"
        self.page = self.admin.send("GET", self.path).body.decode()

    def save(self, **edits):
        inputs = re.findall(r'<input (?:type="hidden" )?name="(.*?)" value="(.*?)"', self.page)
        form = {name: html.unescape(value) for name, value in inputs}
        response = self.admin.submit(self.path, **form | edits)
        self.page = response.body.decode()
        return response.status


def test_an_older_tab_keeps_newer_changes(site):
    tab = SettingsTab(site)
    site.update_settings(keep_models=7, retention_days=400)
    assert tab.save(max_build_minutes="5") == 303
    settings = site.get()["settings"]
    assert (settings["keep_models"], settings["retention_days"]) == (7, 400)
    assert settings["max_build_minutes"] == 5


def test_a_conflicting_edit_is_saved_only_when_repeated(site):
    tab = SettingsTab(site)
    site.update_settings(keep_models=7)
    assert tab.save(keep_models="2") == 409
    assert "keep_models is now 7" in tab.page
    assert site.get()["settings"]["keep_models"] == 7
    assert tab.save() == 303
    assert site.get()["settings"]["keep_models"] == 2


def test_retention_that_deletes_events_needs_confirmation(site):
    now = int(time.time())
    events = [{"user": "ada", "item": "x", "time": now - days * 86_400} for days in (1, 40, 50)]
    site.post("/events", events)
    assert SettingsTab(site).save(retention_days="60") == 303
    tab = SettingsTab(site)
    assert tab.save(retention_days="45") == 409
    assert "1 of 3 events will be deleted" in tab.page
    assert tab.save() == 409
    assert tab.save(retention_days="30", confirmed_retention_days="45") == 409
    assert "2 of 3 events will be deleted" in tab.page
    assert site.get()["settings"]["retention_days"] == 60
    assert tab.save(confirmed_retention_days="30") == 303
    assert site.get()["settings"]["retention_days"] == 30
