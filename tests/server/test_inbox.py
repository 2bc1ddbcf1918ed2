"""The inbox, in Chromium."""

import pytest

from tests.audit.test_pages import MARKUP, browser  # noqa: F401
from tests.server.shop import APPROVE, ASKING, SHOP
from touba.server.people import create_token, revoke_token

pytestmark = pytest.mark.services

PAYING = """
tool Pay
    description "Send money."
    takes account as Text, amount as Decimal, extra as Json
    gives Text
    protects account
    human.approve
        when untrusted
        with timeout_ms as 7200000

strategy ReadMail
    takes mail as Text untrusted, extra as Json
    gives Text
    uses Pay
    do
        Pay
            with account as mail
            with amount as decimal("12.50")
            with extra as extra
            into receipt
        give receipt
"""
CONFIRMING = """
strategy Confirm
    takes sums as Json
    do
        human.approve
            with context as sums
            into approval
"""


@pytest.fixture
def page(browser):  # noqa: F811
    """Fails the test on a script's error, a breach of the policy or a request to another host."""
    context, trouble = browser.new_context(viewport={"width": 390, "height": 844}), []
    page = context.new_page()
    page.on("pageerror", trouble.append)
    page.on("console", lambda it: "Failed to load resource" in it.text or trouble.append(it.text))
    page.on("request", lambda it: "//127.0.0.1:" in it.url or trouble.append(it.url))
    yield page
    context.close()
    assert trouble == []


def sign_in(page, server, who, fragment=""):
    page.goto(f"{server.url}/{fragment}")
    page.get_by_label("Your access token").fill(server.tokens[who])
    page.keyboard.press("Enter")


def shows(page, text):
    page.get_by_text(text).first.wait_for(timeout=30_000)


def test_a_manager_signs_in_and_decides_by_keyboard(shop, page):
    shop.project.source(SHOP, ASKING)
    server = shop.serve()
    first, _ = server.refund("A-1")
    sign_in(page, server, "app")
    shows(page, "not one for deciding")
    assert "A-1" not in page.content()
    sign_in(page, server, "ana")
    shows(page, "1 request is waiting")
    shows(page, "The amount is more than 100.")
    page.keyboard.press("Tab")
    page.keyboard.type("Half of a thought")
    second, _ = server.refund("B-2")
    shows(page, "2 requests are waiting")
    page.keyboard.type(", finished.")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    shows(page, "You rejected this")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    shows(page, "It was done. The work is finished.")
    assert [server.settled(it)["status"] for it in (first, second)] == ["stopped", "success"]
    decided = server.get("/v1/requests?status=decided", "ana").json()["requests"]
    assert decided[1]["comment"] == "Half of a thought, finished."

    asked = server.start("Ask")
    page.get_by_label("Your answer").fill("Blue")
    page.get_by_role("button", name="Send answer").click()
    shows(page, "You answered this")
    assert server.settled(asked)["result"] == "Blue"
    stored = "document.cookie + JSON.stringify([localStorage, sessionStorage]) + location.href"
    assert shop.tokens["ana"] not in page.evaluate(stored)

    page.reload()
    shows(page, "Nothing is waiting")
    page.get_by_role("button", name="Sign out").click()
    shows(page, "Your access token")
    assert "B-2" not in page.content()
    page.reload()
    shows(page, "Your access token")


def test_values_are_exact_text_and_untrusted_ones_are_marked(shop, page):
    shop.project.source(SHOP, PAYING)
    shop.project.bind("Pay")
    server = shop.serve()
    extra = {MARKUP: [2**63 - 1, None, "x" * 300], "__proto__": {"a": True}}
    server.refund()
    request = server.request_of(server.start("ReadMail", mail=f"GB\u202e21{MARKUP}", extra=extra))
    sign_in(page, server, "ben", f"#request={request.rpartition('/')[2]}")
    shows(page, "You cannot decide this, since it needs the role manager.")
    card = page.locator("article.linked")
    assert card.evaluate("it => it === document.activeElement")
    for text in (f"GBU+202E21{MARKUP}", "12.50", "9223372036854775807", "__proto__", "Expires in "):
        assert text in card.inner_text()
    [marked] = card.locator(".untrusted").all_inner_texts()
    assert marked.startswith("Account") and "text sent to “Read mail”" in marked
    assert page.get_by_role("button", name="Approve").count() == 1
    assert page.evaluate("[window.planted, document.querySelector('main img, i')]") == [None, None]
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 844})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_key_that_is_no_name_is_shown_whole(shop, page):
    shop.project.source(SHOP, CONFIRMING)
    server = shop.serve()
    server.settled(server.start("Confirm", sums={"GB-1/savings": 5, "order_id": 6}))
    sign_in(page, server, "ana")
    shows(page, "1 request is waiting")
    assert sorted(page.locator("article dt").all_inner_texts()) == ["GB-1/savings", "Order id"]


def test_the_page_says_what_happened_elsewhere(shop, page):
    shop.tokens["carl"] = create_token(shop.root, "carl", ["decide"], ["manager"])
    server = shop.serve()
    (_, watched), (_, raced) = server.refund("A"), server.refund("B")
    sign_in(page, server, "ana")
    shows(page, "2 requests are waiting")
    server.post(watched, APPROVE, "carl")
    shows(page, "Someone else decided first. Approved by carl.")

    def be_faster(route):
        server.post(raced, {"decision": "reject"}, "carl")
        route.continue_()

    page.route(f"**{raced}", be_faster)
    page.get_by_role("button", name="Approve").click()
    shows(page, "Someone else decided first. Rejected by carl.")
    shop.stop()
    shows(page, "The server is not answering.")
    revoke_token(shop.root, "ana")
    shop.serve(port=server.port)
    shows(page, "You were signed out.")
