"""Both pages, in a real Chromium."""

import html
import shutil

import pytest

from tests.audit.traces import NOTES, Run, busy_run, digest, saved, touba, with_planted
from touba.trace.seal import Sealer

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
LEDGER = "memory:desk/Ledger"
INSPECT, LINEAGE = ["inspect"], ["lineage", digest("F")]
# What is drawn but lies outside the window, or is cut off by its own box.
CUT_OFF = """() => [...document.querySelectorAll(".page *")].filter((it) =>
  it.checkVisibility() && !it.matches(".canvas") && !it.closest(".head, svg, select") &&
  (it.getBoundingClientRect().right > innerWidth || it.scrollWidth > it.clientWidth + 1)
).map((it) => it.outerHTML.slice(0, 80))"""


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
        touba(*command, saved(tmp_path / "t.json", trace), "--html", tmp_path / "page.html")
        return tmp_path / "page.html"

    return write


@pytest.fixture
def visit(tab, page_of):
    return lambda run, command=INSPECT: tab.goto(page_of(run.trace(), *command).as_uri())


def payments():
    """A payment that is refused, approved and made; one that times out; one that is refused."""
    run = Run(principal={"customer": "c-1"}).start("s", "skill:desk/Settle")
    inside = {"parent_call_id": "s", "caller_ref": "skill:desk/Settle"}
    run.tool("r", "Recall", read="F", partition="c-1", **inside)
    denied = {"memory_ref": LEDGER, "access": "write", "reason": "grant_missing"}

    run.start("p", "tool:desk/Pay", fed_by=["r"], untrusted={"account": [NOTES]}, **inside)
    run.emit("human_approval_requested", call_id="a", tool_ref="tool:desk/Pay", **inside)
    run.emit("human_approval_approved", call_id="a", subject_ref="ana", attested_roles=["manager"])
    run.emit("tool_approval_authorized", call_id="p", subject_ref="ana", fed_by=["a"])
    run.emit("memory_access_refused", call_id="p", **denied)
    run.access("p", "read").content("p", "read", "H").access("p", "write", LEDGER)
    run.emit("tool_binding_authorized", call_id="p", confined=True)
    run.content("p", "write", "G", LEDGER).emit("call_completed", call_id="p")

    run.start("t", "tool:desk/Slow", **inside).access("t", "write", LEDGER)
    run.emit("tool_binding_authorized", call_id="t", confined=False)
    run.emit("memory_write_uncertain", call_id="t", memory_ref=LEDGER, access="write")
    run.emit("failure_detected", call_id="t", runtime_error_code="ToolHandlerTimeout")

    run.start("x", "tool:desk/Erase", source="desk.tb:9:5", **inside)
    run.emit("memory_access_refused", call_id="x", **denied)
    run.emit("failure_detected", call_id="x", runtime_error_code="MemoryGrantMissing")
    return run.emit("call_completed", call_id="s")


def memory_rows(tab):
    """The tool, the mode and the outcome of each row."""
    tab.get_by_role("tab", name="Memory").click()
    rows = tab.locator(".row.accesses").all()
    cells = [row.get_by_role("gridcell").all_inner_texts() for row in rows]
    return [(*reversed(it[1].split()), it[2]) for it in cells]


def focused(tab):
    return tab.locator(":focus")


def test_the_page_leads_with_for_whom_what_changed_what_was_refused_and_who_approved(tab, visit):
    visit(payments())
    said = tab.get_by_role("region", name="In short").inner_text()
    for sentence in (
        "Main ran for customer c-1, started on 2026-02-25 at 06:13:20 UTC.",
        "Pay wrote to memory Ledger.",
        "A write by Slow to memory Ledger may have happened.",
        "Skill Settle tried to write to memory Ledger with tool Erase, but the host has not "
        "granted the tool that kind of access.",
        "ana (manager) approved the call of Pay on 2026-02-25 at 06:13:20 UTC.",
        "It handled untrusted data from memory Notes.",
        "more than declared: Slow.",
        "Not checked",
    ):
        assert sentence in said


def test_each_write_shows_as_made_in_doubt_or_refused(tab, visit):
    visit(payments())
    assert memory_rows(tab) == [
        ("Recall", "read", "made"),
        ("Pay", "write", "made"),
        ("Pay", "read", "made"),
        ("Slow", "write", "may have happened"),
        ("Erase", "write", "refused"),
    ]
    rows = tab.locator(".row.accesses")
    assert "for c-1" in rows.first.inner_text()
    colours = rows.evaluate_all("rows => rows.map((it) => getComputedStyle(it).backgroundColor)")
    assert colours.count(colours[3]) == 1


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("Memory writes", [("Pay", "write"), ("Slow", "write"), ("Erase", "write")]),
        ("Refused", [("Erase", "write")]),
        ("Writes in doubt", [("Slow", "write")]),
    ],
)
def test_a_filter_keeps_only_the_matching_memory_rows(tab, visit, choice, expected):
    visit(payments())
    tab.get_by_label("Calls to show").select_option(choice)
    assert [row[:2] for row in memory_rows(tab)] == expected


@pytest.mark.parametrize("command", [INSPECT, LINEAGE])
def test_lost_events_are_the_first_thing_on_the_page(tab, visit, command):
    run = payments()
    del run.events[5:]
    del run.events[1]
    visit(run, command)
    assert tab.inner_text("body").startswith("Warning")
    assert "events are missing" in tab.get_by_role("alert").inner_text()
    assert "Nothing." not in tab.inner_text(".overview")


def test_a_refusal_and_an_approval_stand_beside_their_calls(tab, visit):
    visit(payments())
    pay = tab.get_by_role("treeitem").filter(has_text="untrusted account").inner_text()
    assert "approved by ana as manager on 2026-02-25 at 06:13:20 UTC" in pay
    assert "allowed on a later attempt" in pay
    tab.get_by_role("tab", name="Refusals").click()
    erase = tab.locator(".row.refusals").last.inner_text()
    assert "Skill Settle tried to write" in erase
    assert "MemoryGrantMissing" in erase
    assert "desk.tb:9:5" in erase


@pytest.mark.parametrize("command", [INSPECT, LINEAGE])
def test_a_page_says_what_the_seals_show(tab, tmp_path, command):
    trace, page = payments().save(tmp_path / "traces"), tmp_path / "page.html"
    touba("seal", "keygen", tmp_path / "key")
    Sealer(tmp_path / "key").write(trace, [trace.read_bytes()])

    def first_words():
        touba(*command, trace, "--key", tmp_path / "key.pub", "--html", page)
        tab.goto(page.as_uri())
        return tab.inner_text("body")

    assert "No sealed trace is changed or missing." in first_words()
    trace.write_text(trace.read_text().replace("ana", "bob"))
    assert "changed: " in first_words().splitlines()[1]


def test_printing_the_trace_shows_folded_filtered_and_further_rows(tab, visit):
    run = payments()
    for index in range(250):
        run.tool(str(index), "Recall", read=f"text {index}")
    visit(run)
    tab.get_by_label("Calls to show").select_option("Memory writes")
    tab.get_by_role("treeitem").nth(1).get_by_label("Fold").click()
    assert tab.get_by_role("treeitem").count() == 2
    tab.emulate_media(media="print")
    tab.wait_for_selector(".printed section")
    assert tab.get_by_role("treeitem").count() == 257
    assert digest("text 249") in tab.locator(".row.accesses").last.inner_text()
    assert tab.locator(".row.refusals").last.is_visible()
    assert "attested roles manager" in tab.inner_text(".printed")
    assert tab.evaluate(CUT_OFF) == []
    tab.emulate_media(media="screen")
    tab.wait_for_selector(".printed section", state="detached")
    assert tab.get_by_role("treeitem").count() == 2


def test_printing_the_lineage_shows_the_graph_and_whole_digests(tab, visit):
    run = payments()
    for index in range(8):
        run.tool(str(index), "Copy", write=f"text {index}", fed_by=["r"])
    visit(run, LINEAGE)
    tab.get_by_role("tab", name="Steps").click()
    tab.set_viewport_size({"width": 700, "height": 900})
    tab.get_by_label("Search").fill("no such word")
    tab.emulate_media(media="print")
    tab.wait_for_selector(".row.steps")
    boxes = [node.bounding_box() for node in tab.locator(".node").all()]
    assert len(boxes) == 11
    assert all(0 <= it["x"] <= 700 - it["width"] for it in boxes)
    assert digest("text 7") in tab.locator(".row.steps").last.inner_text()
    assert tab.evaluate(CUT_OFF) == []
    assert tab.locator(".revoke pre").evaluate("it => it.scrollHeight === it.clientHeight")


@pytest.mark.parametrize("command", [INSPECT, LINEAGE])
def test_at_390_px_every_column_and_label_is_whole(tab, visit, command):
    tab.set_viewport_size({"width": 390, "height": 800})
    visit(payments(), command)
    for view in tab.get_by_role("tab").all():
        view.click()
        assert tab.evaluate(CUT_OFF) == []
        cells = tab.get_by_role("tabpanel").locator(".cell, .track, .node")
        assert min(it.bounding_box()["width"] for it in cells.all()) > 200


def test_the_tabs_and_the_tree_work_by_keyboard(tab, visit):
    visit(payments())
    tab.get_by_role("tab", name="Timeline").focus()
    for key, name in (("ArrowRight", "Memory"), ("End", "Refusals"), ("ArrowRight", "Timeline")):
        tab.keyboard.press(key)
        assert tab.get_by_role("tab", selected=True).inner_text() == name
        assert focused(tab).inner_text() == name
        assert tab.get_by_role("tabpanel", name=name).is_visible()
    for _ in range(4):
        tab.keyboard.press("Tab")
    for key, name, level, rows in (
        ("ArrowDown", "Settle", "2", 7),
        ("ArrowRight", "Recall", "3", 7),
        ("End", "Erase", "3", 7),
        ("ArrowLeft", "Settle", "2", 7),
        ("ArrowLeft", "Settle", "2", 2),
        ("ArrowRight", "Settle", "2", 7),
        ("Home", "Main", "1", 7),
    ):
        tab.keyboard.press(key)
        assert (tab.inner_text("aside h2"), focused(tab).get_attribute("aria-level")) == (
            name,
            level,
        )
        assert tab.get_by_role("tree").get_by_role("treeitem").count() == rows
        assert tab.get_by_role("treeitem", expanded=True).count() == (2 if rows == 7 else 1)


def test_the_digests_to_revoke_are_copied_with_a_button(tab, visit):
    visit(payments(), LINEAGE)
    tab.get_by_role("button", name="Copy").click()
    tab.get_by_text("Copied.").wait_for()
    tab.get_by_label("Search").focus()
    tab.keyboard.press("Control+V")
    pasted = tab.get_by_label("Search").input_value()
    assert "".join(pasted.split()) == f'"revoked_digests":["{digest("F")}","{digest("G")}"]'


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("lock wait", ["Recall"]),
        ("fell back", ["Clerk"]),
        ("may have happened", ["Store"]),
        ("Evidence by", ["Recall"]),
        ("revoked policy", ["Recall"]),
    ],
)
def test_search_finds_the_words_of_labels_and_of_folded_rows(tab, visit, words, found):
    visit(busy_run())
    tab.get_by_role("treeitem").first.get_by_label("Fold").click()
    tab.get_by_label("Search").fill(words)
    assert tab.locator(".row.timeline:not(.context) b").all_inner_texts() == found


def test_the_details_give_the_counters_and_what_fed_a_call(tab, visit):
    visit(busy_run())
    assert "integrity_refused=1 evidence=[digest_mismatch]" in tab.inner_text("aside")
    assert tab.locator(".bar.wait").count() == 1
    tab.get_by_role("treeitem").filter(has_text="Store").first.click()
    tab.locator("aside .link", has_text="question").click()
    feeders = tab.locator("aside .link").all_inner_texts()
    assert feeders == ["tool Recall · desk.tb:22:9", "model small"]


def test_the_lineage_page_draws_each_step_in_order(tab, visit):
    visit(busy_run(), LINEAGE)
    said = tab.inner_text(".overview")
    assert (
        "It may have influenced 2 tool calls in 1 run for customer c-1: Recall and Store." in said
    )
    assert "manager (lead) approved the call of Store on 2026-02-25" in said
    assert "its digest has been revoked" in said
    tops = [node.bounding_box()["y"] for node in tab.locator(".node").all()]
    assert len(tops) == 4
    assert tops == sorted(set(tops))
    tab.locator(".node", has_text="Store").click()
    assert "manager (lead) approved" in tab.inner_text("aside")
    for words, found in (("wiki:7", "Recall"), ("may have written", "Store")):
        tab.get_by_label("Search").fill(words)
        assert tab.locator(".node:not(.context) b").all_inner_texts() == ["The fact", found]


@pytest.mark.parametrize("kind", ["inspect", "lineage"])
def test_markup_in_any_field_stays_text(tab, page_of, kind):
    trace = with_planted(busy_run().emit(CLOSING, **{CLOSING: MARKUP}).trace(), CLOSING)
    fact = [digest("F") + CLOSING] if kind == "lineage" else []
    tab.goto(page_of(trace, kind, *fact).as_uri())
    items = tab.locator(".row, .node").all()
    assert len(items) >= 8
    for item in items:
        item.dispatch_event("click")
        assert "<img src=x" in tab.text_content("aside")
    tab.emulate_media(media="print")
    assert tab.locator("img, i, #planted").count() == 0
    assert tab.evaluate("() => window.planted") is None


@pytest.mark.parametrize("command", [INSPECT, LINEAGE])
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


def test_a_long_run_is_drawn_a_page_at_a_time(tab, visit):
    run = Run()
    for index in range(10_000):
        run.tool(str(index), "Recall", read="F", source=f"desk.tb:{index}:1")
    visit(run)
    tab.get_by_role("button", name="Last").click()
    assert "desk.tb:9999:1" in tab.inner_text("aside")
    assert tab.locator(".row").count() <= 400
    tab.get_by_label("Search").fill("desk.tb:2345:")
    assert tab.get_by_role("treeitem").count() == 2

    visit(run, LINEAGE)
    assert tab.locator(".node").count() == 151
    assert "9,850 not drawn" in tab.inner_text(".legend")
