import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium")
    if not path:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """The test fails if a script crashes, a dialog opens, or the page violates its CSP."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "dialog",
            lambda dialog: (
                dialog.accept()
                if dialog.type == "confirm"
                else (errors.append(dialog.message), dialog.dismiss())
            ),
        )
        page.on(
            "console",
            lambda message: "Content Security" in message.text and errors.append(message.text),
        )
        yield page
    assert errors == []


@pytest.fixture
def console(page, service):
    """A page that is signed in as the admin."""
    page.goto(f"{service.url}/console")
    page.get_by_label("Key").fill(service.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Sites")).to_be_visible()
    return page
