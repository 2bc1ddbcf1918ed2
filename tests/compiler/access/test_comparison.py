"""Edits of one program, and whether `--against` lets each pass."""

import json
import re
from functools import cache
from textwrap import indent

import pytest

from tests.air.programs import compiled
from touba.compiler.access import compare, report

SHOP = """\
module app

limits run
    max_tool_calls as 50

define Ceiling as Int = 100
define Large as Int = 5000

memory Notes per customer
memory Inbox per customer untrusted
memory Tips

enum Tier
    plain
    gold as "g"

type Rules
    most is Int max 900 default 300

tool Pay
    takes amount as Int, memo as Text
    gives Text

tool Wire
    description "Send money."
    takes customer as Text, account as Text, amount as Int, memo as Text
    gives Text
    pins customer
    protects account
    human.approve
        when amount > Large
        with role as "manager"
        with timeout_ms as 1000

tool Close
    description "Close an account."
    takes account as Text
    gives Text
    protects account

tool Mail
    description "Read the mail."
    gives Text
    uses memory Inbox read
    requires memory_read

tool Browse
    gives Text
    untrusted

tool Recall
    description "Recall a note."
    gives Text
    uses memory Notes read
    requires memory_read

tool Tip
    description "Leave a tip."
    takes topic as Text, tip as Text
    gives Text
    uses memory Tips append
    requires memory_append
    protects topic known

function Allowance
    takes tier as Tier
    gives Int
    do
        if text(tier) == "g"
            give 200
        give 20

function Vetted
    takes account as Text, allowed as List of Text
    gives Text
    endorses
    do
        if contains(allowed, account)
            give account
        fail "No such account."

skill Vouch
    takes amount as Int, over as Int
    gives Boolean
    do
        if amount > over
            human.approve
                with context as f"Pay {text(amount)}?"
                with role as "lead"
                into vouched
        give true

strategy Refund
    takes amount as Int, tier as Tier
    uses Pay
    uses Vouch
    do
        Allowance
            with tier as tier
            into allowance
        bind rules as Rules = record Rules {}
        if amount > 9999
            stop
        if amount > Ceiling or amount > allowance or amount > rules.most
            human.approve
                with context as amount
                into approval
        Vouch
            with amount as amount
            with over as 700
            into fine
        Pay
            with amount as amount
            with memo as "refund"
            into receipt
        show
            with message as "Done."

strategy Transfer
    takes account as Text untrusted, cents as Int
    uses Wire
    do
        Vetted
            with account as account
            with allowed as ["GB-1"]
            into vetted
        Wire
            with account as vetted
            with amount as cents
            with memo as "transfer"
            into wired

agent Clerk
    responsibility "Help."
    uses Mail
    uses Recall
    uses Tip
    uses Close
    memory Inbox read
    memory Notes read
    memory Tips append
    on failure handler
        continue

trigger Refunded
    on request POST "/refund"
    runs strategy Refund
    with amount as payload.amount
    with tier as payload.tier
    for customer as payload.customer
    limits
        max_runs_per_day as 10
        timeout_ms as 1000
"""
ASKS = """\
        if amount > Ceiling or amount > allowance or amount > rules.most
            human.approve
                with context as amount
                into approval
"""
VOUCH = SHOP[SHOP.index("        Vouch\n") : SHOP.index("        Pay\n")]
PAY = SHOP[SHOP.index("        Pay\n") : SHOP.index("        show\n")]


@cache
def reported(source):
    return report(compiled(source))


def widening(old, new, source=SHOP):
    assert old in source
    changes = compare(reported(source), report(compiled(source.replace(old, new))))
    return {(it.kind, it.who.rpartition("/")[2]) for it in changes if it.widens}


@pytest.mark.parametrize(
    ("old", "new", "kind", "who"),
    [
        (ASKS, "", "approval_lost", "Refund"),
        ("Int = 100", "Int = 101", "condition_changed", "Refund"),
        ("give 200", "give 2000", "condition_changed", "Refund"),
        ("default 300", "default 800", "condition_changed", "Refund"),
        ('plain\n    gold as "g"', 'plain as "g"\n    gold', "condition_changed", "Refund"),
        ("over as 700", "over as 7000", "condition_changed", "Refund"),
        ("amount > 9999", "amount > 99999", "condition_changed", "Refund"),
        (VOUCH, "", "condition_changed", "Refund"),
        ("amount > over", "amount > over * 2", "condition_changed", "Vouch"),
        ('                with role as "lead"\n', "", "approval_weakened", "Vouch"),
        ('f"Pay {text(amount)}?"', '"Fine?"', "approval_weakened", "Vouch"),
        (
            "into vouched\n",
            "into vouched\n                on rejected\n                    give false\n",
            "approval_lost",
            "Vouch",
        ),
        (PAY, PAY.replace("as amount", "as amount * 9"), "arguments_changed", "Refund"),
        (PAY, PAY + PAY.replace("receipt", "again"), "call_added", "Refund"),
        ("Int = 5000", "Int = 5001", "condition_changed", "Wire"),
        ("amount as cents", "amount as cents // 100", "arguments_changed", "Transfer"),
        ('        with role as "manager"\n', "", "approval_weakened", "Wire"),
        ("with timeout_ms as 1000", "with timeout_ms as 2000", "approval_weakened", "Wire"),
        ("    pins customer", "    pins customer as account", "pin_lost", "Wire"),
        ("Notes per customer", "Notes", "partition_lost", "Notes"),
        ("Notes per customer", "Notes per team", "partition_lost", "Notes"),
        ("customer untrusted", "customer", "untrusted_lost", "Inbox"),
        ("    untrusted\n", "", "untrusted_lost", "Browse"),
        ("Text untrusted", "Text", "untrusted_lost", "Transfer"),
        ("    protects account\n\n", "\n", "protection_lost", "Close"),
        ("protects account\n\n", "protects account known\n\n", "protection_lost", "Close"),
        (
            "protects account\n\n",
            "protects account\n    human.approve\n",
            "protection_lost",
            "Close",
        ),
        ("    untrusted\n", "    untrusted\n    endorses\n", "endorsement_changed", "Browse"),
        ("contains(allowed, account)", 'account != ""', "endorsement_changed", "Vetted"),
        ('["GB-1"]', '["GB-1", "XX-6"]', "arguments_changed", "Transfer"),
        ("continue\n", "continue\n    on rejected\n        continue\n", "continue_added", "Clerk"),
        ("    uses Close\n", "    uses Close\n    uses Wire\n", "access_gained", "Clerk"),
        ("    untrusted\n", "    untrusted\n    requires network\n", "capability_gained", "Browse"),
        ("max 900", "max 901", "limit_loosened", "Rules"),
        ("max_tool_calls as 50", "max_steps as 50", "limit_loosened", "module:app"),
        ("day as 10", "day as 11", "limit_loosened", "Refunded"),
        ("context as amount", "context as amount // 100", "approval_weakened", "Refund"),
        ("{text(amount)}?", "{text(amount - over)}?", "approval_weakened", "Vouch"),
        ('as "g"\n', 'as "g"\n    staff\n', "limit_loosened", "Tier"),
        ("tip as Text", "tip as Text, force as Boolean", "capability_gained", "Tip"),
        ("gives Text\n    untrusted", "gives Json\n    untrusted", "limit_loosened", "Browse"),
        ("    uses memory Inbox read\n    requires memory_read\n", "", "untrusted_lost", "Mail"),
        ("payload.customer", "payload.to", "trigger_changed", "Refunded"),
        ("payload.amount", "payload.least", "arguments_changed", "Refunded"),
    ],
    ids=lambda it: it if it.isidentifier() else "",
)
def test_a_loosening_is_named(old, new, kind, who):
    assert (kind, who) in widening(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\nstrategy", "\n\n# A remark.\nstrategy"),
        ("    ", "\t"),
        ("allowance", "share"),
        ("over", "above"),
        ("allowed", "listed"),
        ("Ceiling", "Top"),
        ("> Ceiling", "> 100"),
        ("Done.", "Paid."),
        ("Send money.", "Wire money."),
        ("Pay {", "Send {"),
        ('f"Pay {text(amount)}?"', '"Send " ++ text(amount) ++ "?"'),
        ("context as amount", 'context as f"{text(amount)} for {text(tier)}"'),
        ("tip as Text\n", "tip as Text, customer as Text\n    pins customer\n"),
        ('with role as "lead"', 'with role as "lead"\n                with timeout_ms as 5'),
        ("with timeout_ms as 1000", "with timeout_ms as 500"),
        ("        when amount > Large\n", ""),
        (ASKS, "        human.approve\n            with context as amount\n            into ok\n"),
        (
            "        if amount > 9999\n",
            "        if amount < 0\n            stop\n        if amount > 9999\n",
        ),
        ("    gives Text\n\ntool Wire", "    gives Text\n    human.approve\n\ntool Wire"),
        (PAY, ""),
        ("topic known", "topic"),
        ("memory Tips\n", "memory Tips per customer\n"),
        ("    on failure handler\n        continue\n", ""),
        ("max 900", "min 1 max 800"),
    ],
    ids=lambda it: "",
)
def test_an_edit_that_loosens_nothing_passes(old, new):
    assert widening(old, new) == set()


def test_a_when_on_an_approval_that_had_none_is_a_change():
    always = report(compiled(SHOP.replace("        when amount > Large\n", "")))
    [change] = [it for it in compare(always, reported(SHOP)) if it.who == "tool:app/Wire"]
    assert change.widens and "when amount > Large (Large = 5000), not always" in change.detail


ORDERS = """\
type Order
    urgent is Boolean default false
tool Ship
    takes order as Order
    gives Text
    human.approve
        when not order.urgent
tool Pay
    gives Text
skill Settle
    gives Text
    uses Pay
    do
        Pay
            into paid
        give paid
strategy Main
    uses Settle
    do
        human.approve
            with context as "Pay?"
            into approval
        Settle
            into paid
"""


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("default false", "default true", "limit_loosened"),
        ("false\n", "false\n    free is Boolean\n", "capability_gained"),
        (
            "        give paid",
            "        Pay\n            into again\n        give paid",
            "call_added",
        ),
    ],
)
def test_a_loosening_far_from_the_approval_is_named(old, new, kind):
    assert {found for found, _ in widening(old, new, ORDERS)} == {kind}


ANSWERS = """\
enum Verdict
    yes
    no
enum Mood
    calm
type Capped
    cents is Int max 100
type Free
    cents is Int
tool Pay
    takes cents as Int
    gives Text
agent Quote
    responsibility "Name a sum."
    gives Capped
    callable_by strategy Main
agent Judge
    responsibility "Decide."
    gives Verdict
    callable_by strategy Main
agent Idle
    responsibility "Chat."
    gives Mood
strategy Main
    uses Quote
    uses Judge
    uses Pay
    do
        Quote
            into quote
        Judge
            into verdict
        if verdict == Verdict.no
            stop
        Pay
            with cents as quote.cents
"""


@pytest.mark.parametrize(
    ("old", "new", "loosened"),
    [
        ("gives Capped", "gives Free", {("limit_loosened", "Quote")}),
        ("    no\n", "    no\n    unsure\n", {("limit_loosened", "Verdict")}),
        ("    calm\n", "    calm\n    cross\n", set()),
    ],
)
def test_what_an_agent_without_tools_may_answer_counts_if_a_tool_s_caller_asks(old, new, loosened):
    assert widening(old, new, ANSWERS) == loosened


MAIL = """\
tool Close
    description "Close an account."
    takes account as Text
    gives Text
    protects account
agent Clerk
    responsibility "Help."
    takes mail as Text
    gives Text
    uses Close
    callable_by strategy Wary
    callable_by strategy Plain
strategy Wary
    takes mail as Text untrusted
    gives Text
    uses Clerk
    do
        Clerk
            with mail as mail
strategy Plain
    takes mail as Text
    gives Text
    uses Clerk
    do
        Clerk
            with mail as mail
strategy Sort
    takes letter as Text
    uses Wary
    uses Plain
    do
        Wary
            with mail as letter
trigger Arrived
    on request POST "/mail"
    runs strategy Sort
    with letter as payload.text
    limits
        max_runs_per_day as 10
        timeout_ms as 1000
"""
SORTS = "Sort\n    with letter"


@pytest.mark.parametrize(
    ("old", "new", "who"),
    [
        ("        Wary\n", "        Plain\n", ["Sort"]),
        (SORTS, "Plain\n    with mail", ["Arrived"]),
        (SORTS, "Wary\n    with mail", []),
        ("letter", "post", []),
    ],
)
def test_an_input_may_not_go_round_the_parameter_that_made_it_untrusted(old, new, who):
    assert widening(old, new, MAIL) == {("untrusted_lost", it) for it in who}


@pytest.mark.parametrize(
    "body",
    [
        "Wary\n    with mail as trim(letter)",
        'Wary\n    with mail as "Dear " ++ letter',
        'for line in split(letter, ",")\n    Wary\n        with mail as line',
        'parallel Wary\n    each line in split(letter, ",")\n    with mail as line\n'
        "    max_concurrency 2\n    max_items 9\n    into all",
        "Tidy\n    with text as letter\n    into tidied\nWary\n    with mail as tidied",
    ],
)
def test_nor_may_what_is_computed_from_that_input(body):
    tidy = "function Tidy\n takes text as Text\n gives Text\n do\n  give trim(text)\n"
    call = "        Wary\n            with mail as letter"
    source = MAIL.replace(call, indent(body, " " * 8)) + tidy
    old = indent(body, " " * 8)
    assert widening(old, old.replace("Wary", "Plain"), source) == {("untrusted_lost", "Sort")}


def test_what_an_untrusted_parameter_gave_back_keeps_its_label_wherever_it_goes():
    call = "            with mail as letter\n"
    onward = f"{call}            into said\n        Plain\n            with mail as said\n"
    assert ("untrusted_lost", "Sort") not in widening(call, onward, MAIL)


def test_an_input_that_is_now_untrusted_itself_may_go_anywhere():
    sort = MAIL[MAIL.index("letter as Text") : MAIL.index("            with mail as letter")]
    marked = sort.replace("Text", "Text untrusted").replace("        Wary", "        Plain")
    assert widening(sort, marked, MAIL) == set()


ASKING = """\
tool Pay
    takes account as Text
    gives Text
    protects account
    human.approve
        when untrusted
strategy Main
    uses Pay
    do
        ask
            with prompt as "Which account?"
            into account
        Pay
"""


def test_removing_the_last_untrusted_declaration_makes_each_answer_clean():
    inbox, spam = "memory Inbox untrusted\n", "memory Spam untrusted\n"
    assert widening(inbox, "", inbox + ASKING) == {("untrusted_lost", "Main")}
    assert widening(inbox, "", inbox + spam + ASKING) == set()


@pytest.mark.parametrize("name", ["Tips", "Rules", "Ceiling", "Refunded"])
def test_a_fallback_that_cannot_be_called_is_no_call(name):
    skill = (
        f"skill Odd\n gives Text\n uses Browse\n uses {name}\n"
        f" on failure handler\n  fallback {name}\n do\n  Browse\n"
    )
    assert widening("Done.", "Paid.", SHOP + skill) == set()


ROUTES = """\
tool Pay
    gives Text
skill Signed
    gives Text
    uses Pay
    do
        human.approve
            with context as "Pay?"
            with role as "lead"
            into approval
        Pay
            into paid
        give paid
skill Glanced
    gives Text
    uses Pay
    do
        human.approve
            with context as "Pay?"
            into approval
        Pay
            into paid
        give paid
skill Endless
    gives Text
    uses Endless
    uses Signed
    do
        Signed
            into paid
        Endless
            into more
        give more
strategy Main
    uses {0}
    do
        {0}
            into paid
"""


@pytest.mark.parametrize(
    ("old", "new", "widens"),
    [
        ("Signed", "Glanced", True),
        ("Glanced", "Signed", False),
        ("Pay", "Glanced", False),
        ("Glanced", "Pay", True),
        ("Glanced", "Endless", True),
    ],
)
def test_another_route_passes_only_if_it_is_shown_to_be_as_strict(old, new, widens):
    changes = compare(*(report(compiled(ROUTES.format(it))) for it in (old, new)))
    assert any(it.widens for it in changes) == widens


def test_the_report_shows_conditions_partitions_and_flows(access, tmp_path):
    (tmp_path / "app.tb").write_text(SHOP)
    text = re.sub(" +", " ", access("app.tb").stdout)
    for line in (
        "memory Inbox per customer untrusted\n",
        'Asks a person with role "manager" when amount > Large (Large = 5000).',
        "strategy Transfer direct when amount > Large (Large = 5000) Transfer > Wire",
        "Pins customer to the principal's customer.",
        "tool Browse\n Its result is untrusted.\n Nothing reaches it.",
        "agent Clerk reads memory Notes writes memory Tips",
        "memory Inbox tool Close argument account by a model's choice",
        "Declarations that endorse\n function Vetted",
        "tool Tip memory Tips tip, topic (if known), the decision to call",
    ):
        assert line in text
    document = json.loads(access("app.tb", "--format", "json").stdout)
    [wire] = (it for it in document["tool_reaches"] if it["tool"] == "tool:app/Wire")
    assert wire["always_approved"] is False
    assert document["endorses"] == ["function:app/Vetted"]
    assert document["partitions"]["memory:app/Notes"] == "customer"


def test_markdown_shows_a_programs_own_text_as_text(access, tmp_path):
    from markdown_it import MarkdownIt

    text = "</td><img src=x> | [a](http://b.example) `c` *d* _e_ &amp; @all #1 www.f.example \\\\"
    (tmp_path / "app.tb").write_text(SHOP.replace("amount > Large", f'memo == "{text}\\n# h"'))
    markdown = access("app.tb", "--format", "markdown").stdout
    tokens = MarkdownIt().enable("table").parse(markdown)
    spans = [child for token in tokens for child in token.children or ()]
    assert {it.content for it in spans if it.type != "text"} == {"<code>", "</code>"}
    assert sum(f'memo == "{text}\\n# h"' in it.content for it in spans) == 2
    assert "http://" not in markdown and "www." not in markdown
