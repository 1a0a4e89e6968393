import shutil
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import sync_playwright

from tests.stages.conftest import Study
from tests.stages.tiny import write_study

NAME, DOLLARS = "<b>x</b>", r"_$\oops$"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.mark.parametrize("level", ["behavior", "all"])
def test_pages_open_cleanly_offline_and_show_users_text_as_text(browser, tmp_path, run, level):
    participants = write_study(tmp_path / "bids") / "participants.tsv"
    participants.write_text(participants.read_text().replace("\ta\n", f"\t{NAME}\n").replace("\tb\n", f"\t{DOLLARS}\n"))
    study = Study(tmp_path, run)
    study.configure('parameters = "beta"\nalpha = 0.2\n')
    assert study(level)[0] == 0
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    pages = sorted(study.out.glob("*.html"), reverse=True)
    assert len(pages) == 9
    for path in pages:
        page.goto(path.as_uri())
        widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
        assert len(widths) >= (1 if level == "behavior" else 10)
        assert all(widths)
        for link in map(urlparse, page.eval_on_selector_all("a", "links => links.map(link => link.href)")):
            assert link.scheme == "file"
            assert (study.out / unquote(link.path)).is_file()
            assert not link.fragment or page.locator(f"[id='{link.fragment}']").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
    assert problems == []
    text = page.inner_text("body")
    assert f"{NAME}: 4, {DOLLARS}: 4" in text
    assert "x" not in page.locator("b").all_inner_texts()
    assert ("tests were run" in text) == (level == "all")
    assert "&lt;b&gt;x&lt;/b&gt;" in (study.out / "figures/task-prl_measures.svg").read_text()
