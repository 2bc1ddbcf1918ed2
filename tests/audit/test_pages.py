"""Both pages, in a real Chromium."""

import html
import shutil

import pytest

from tests.audit.traces import Run, busy_run, digest, saved, touba, with_planted

pytestmark = pytest.mark.services

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "<!--<script>\"'><img src=x onerror=planted=1><i id=planted>&amp;"
CLOSING = "</script></title>" + MARKUP


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "install Chromium, and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def tab(browser):
    """A tab that fails the test on any error, breach of the page's policy or request."""
    tab, trouble = browser.new_page(viewport={"width": 1280, "height": 900}), []
    tab.on("pageerror", trouble.append)
    tab.on("console", lambda message: trouble.append(message.text))
    tab.on("request", lambda it: it.is_navigation_request() or trouble.append(it.url))
    yield tab
    tab.close()
    assert trouble == []


@pytest.fixture
def page_of(tmp_path):
    def write(trace, *command):
        done = touba(*command, saved(tmp_path / "t.json", trace), "--html", tmp_path / "page.html")
        assert done.exit_code == 0
        return tmp_path / "page.html"

    return write


def test_the_trace_page_shows_counters_calls_accesses_and_refusals(tab, page_of):
    tab.goto(page_of(busy_run().trace(), "inspect").as_uri())
    assert "integrity_refused=1 evidence=[digest_mismatch]" in tab.inner_text("aside")
    assert tab.locator(".row").count() == 10
    assert tab.locator(".bar.wait").count() == 1

    tab.locator(".row", has_text="Store").first.click()
    tab.locator("aside .link", has_text="question").click()
    assert tab.locator("aside .link").all_inner_texts() == [
        "tool Recall · desk.tb:22:9",
        "model small",
    ]

    tab.get_by_role("tab", name="Memory").click()
    assert "backend_import · wiki:7\ndigest_mismatch" in tab.locator(".row").first.inner_text()
    tab.get_by_role("tab", name="Refusals").click()
    assert "desk.tb:35:9" in tab.locator(".row", has_text="MemoryIntegrityRefused").inner_text()


def test_filters_keep_the_matches_and_the_calls_above_them(tab, page_of):
    tab.goto(page_of(busy_run().trace(), "inspect").as_uri())
    tab.get_by_label("Calls to show").select_option("Lock waits")
    assert tab.locator(".row .kind").all_inner_texts() == ["run", "agent", "parallel", "tool"]
    tab.get_by_label("Calls to show").select_option("All calls")
    tab.get_by_label("Search").fill("MANAGER late")
    assert tab.locator(".row:not(.context) b").all_inner_texts() == ["Store"]
    tab.get_by_label("Search").fill("")
    tab.locator(".row", has_text="Clerk").first.get_by_label("Fold").click()
    assert tab.locator(".row").count() == 2


def test_the_lineage_page_draws_each_step_in_order(tab, page_of):
    tab.goto(page_of(busy_run().trace(), "lineage", digest("F")).as_uri())
    assert digest("G") in tab.inner_text("aside pre")
    tops = [node.bounding_box()["y"] for node in tab.locator(".node").all()]
    assert len(tops) == 4
    assert tops == sorted(set(tops))
    tab.locator(".node", has_text="Store").click()
    assert "approved by\nmanager" in tab.inner_text("aside")
    tab.get_by_label("Search").fill("wiki:7")
    assert tab.locator(".node b").all_inner_texts() == ["The fact", "Recall"]


@pytest.mark.parametrize("planted", [MARKUP, CLOSING])
@pytest.mark.parametrize("kind", ["inspect", "lineage"])
def test_markup_in_any_field_stays_text(tab, page_of, kind, planted):
    trace = with_planted(busy_run().emit(planted, **{planted: planted}).trace(), planted)
    fact = [digest("F") + planted] if kind == "lineage" else []
    tab.goto(page_of(trace, kind, *fact).as_uri())
    clicks = 0
    for view in tab.get_by_role("tab").all() or [tab.locator("h1")]:
        view.click()
        for item in tab.locator(".row, .node").all():
            item.dispatch_event("click")
            assert "<img src=x" in tab.text_content("aside")
            assert tab.locator("img, i, #planted").count() == 0
            clicks += 1
    assert clicks >= 4
    assert tab.evaluate("() => window.planted") is None


@pytest.mark.parametrize("command", [["inspect"], ["lineage", digest("F")]])
def test_a_page_works_in_a_sandboxed_frame_in_light_and_dark(tab, page_of, command):
    page = html.escape(page_of(busy_run().trace(), *command).read_text())
    tab.set_content(f'<iframe sandbox="allow-scripts" width="1200" height="800" srcdoc="{page}">')
    frame = tab.frame_locator("iframe")
    assert "Recall" in frame.locator(".view").inner_text()

    def background():
        return frame.locator("body").evaluate("it => getComputedStyle(it).backgroundColor")

    light = background()
    frame.get_by_text("Light / dark").click()
    assert background() != light
    frame.get_by_text("Light / dark").click()
    assert background() == light


def test_the_policy_stops_any_other_script(browser, page_of):
    tab = browser.new_page()
    tab.goto(page_of(Run().trace(), "inspect").as_uri())
    add = "() => document.body.appendChild(document.createElement('script')).append('planted=1')"
    tab.evaluate(add)
    assert tab.evaluate("() => window.planted") is None


def test_100_000_events_need_only_a_screenful_of_elements(tab, page_of):
    run = Run()
    for index in range(25_000):
        run.tool(str(index), "Recall", read="F", source=f"desk.tb:{index}:1")
    tab.goto(page_of(run.trace(), "inspect").as_uri())
    tab.locator(".rows").evaluate("it => { it.scrollTop = it.scrollHeight }")
    tab.wait_for_selector(".row:first-child:not(:has-text('Main'))")
    tab.locator(".row").last.click()
    assert "desk.tb:24999:1" in tab.inner_text("aside")
    assert tab.locator(".row").count() < 60
    tab.get_by_label("Search").fill("desk.tb:12345:")
    assert tab.locator(".row").count() == 2

    tab.goto(page_of(run.trace(), "lineage", digest("F")).as_uri())
    assert tab.locator(".node").count() == 151
    assert "24,850 not drawn" in tab.inner_text(".toolbar")
