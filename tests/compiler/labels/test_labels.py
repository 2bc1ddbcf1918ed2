import re

from tests.air.programs import compilation, compiled
from touba.compiler.labels import Route, routes

BANK = """\
module bank
memory Notes
memory Inbox untrusted
tool Read
    gives Text
    uses memory Inbox read
    requires memory_read
tool Note
    takes body as Text
    gives Text
    uses memory Notes write
    requires memory_write
tool Pay
    takes account as Text, memo as Text
    gives Text
    protects account
skill Settle
    takes payee as Text
    gives Text
    uses Pay
    do
        Pay
            with account as payee
            with memo as ""
        give "paid"
"""
HEAD = """\
module app
import memory Notes, Inbox from bank
import tool Read, Note, Pay from bank
import skill Settle from bank
"""


def main(*lines, before=""):
    header = "strategy Main\n    uses Read\n    uses Note\n    uses Settle\n"
    header += "    memory Inbox read\n    memory Notes write\n    do\n"
    body = "".join(f"        {line}\n" for line in ("Read", "    into mail", *lines))
    return HEAD + before + header + body


def only_diagnostic(source):
    [found] = compilation(source, bank=BANK).diagnostics
    assert found.code == "UntrustedFlow"
    return found


def test_the_path_leads_from_the_source_to_the_sink_across_an_import():
    found = only_diagnostic(main("bind payee as Text = trim(mail)", "Settle"))
    assert (found.file, found.line) == ("bank.tb", 23)
    assert found.message == "untrusted data can reach `account` of tool `Pay`"
    assert [(it.span.file, it.span.line, it.message) for it in found.related] == [
        ("app.tb", 12, "tool `Read` reads the untrusted memory `Inbox`"),
        ("app.tb", 14, "`payee` is made from it"),
        ("app.tb", 15, "it is passed to skill `Settle` as `payee`"),
    ]


def test_a_protected_decision_shows_the_condition_and_the_three_ways_out():
    found = only_diagnostic(main('if mail == "yes"', "    Note", '        with body as "agreed"'))
    assert "can decide whether tool `Note` is called" in found.message
    assert found.related[-1].message == "it decides what runs here"
    ways = "`human.approve` with `when untrusted`.*`endorses`.*`Notes` as `untrusted`"
    assert re.search(ways, found.help, re.DOTALL)


def test_a_call_is_reported_once_and_for_its_first_argument():
    found = only_diagnostic(main('if mail == "yes"', "    Note", "        with body as mail"))
    assert found.message.startswith("untrusted data can reach `body` of tool `Note`, which writes")


def test_a_condition_on_something_else_does_not_lift_it_and_the_help_extends_it():
    source = """\
tool Send
    takes to as Text, is_urgent as Boolean
    gives Text
    protects to
    human.approve
        when is_urgent
strategy Main
    takes to as Text untrusted, is_urgent as Boolean
    uses Send
    do
        Send
"""
    assert "add `or untrusted` to its `when`" in only_diagnostic(source).help


def test_a_chain_deeper_than_the_stack_is_followed_and_shown_in_short():
    def link(number):
        call = f"        Link{number + 1}\n            with it as it\n            into next\n"
        rest = f"{call}        give next\n" if number < 1100 else "        give it\n"
        return f"function Link{number}\n    takes it as Text\n    gives Text\n    do\n{rest}"

    steps = [f"bind v{n + 1} as Text = v{n}" for n in range(30)]
    call = [
        "Link0",
        "    with it as mail",
        "    into v0",
        *steps,
        "Settle",
        "    with payee as v30",
    ]
    found = only_diagnostic(main(*call, before="".join(map(link, range(1101)))))
    assert len(found.related) == 13
    assert "`Inbox`" in found.related[0].message
    assert found.related[1].message.startswith("after more steps")
    assert found.related[1].span.line + 1 == found.related[2].span.line


def test_routes_include_what_a_model_may_choose_and_what_a_person_lifts():
    source = """\
agent Clerk
    responsibility "Settle it."
    takes letter as Text untrusted
    gives Text
    uses Read
    uses Settle
    memory Inbox read
strategy Main
    takes body as Text untrusted
    uses Note
    memory Notes write
    do
        Note
"""
    bank = BANK.replace("requires memory_write", "requires memory_write\n    human.approve")
    assert routes(compiled(HEAD + source, bank=bank)) == [
        Route("agent:app/Clerk", "tool:bank/Pay", "account", by_model=True),
        Route("memory:bank/Inbox", "tool:bank/Pay", "account", by_model=True),
        Route("strategy:app/Main", "tool:bank/Note", "body", by_model=False),
    ]


def test_a_path_names_an_untrusted_tool_and_each_declaration_that_hands_it_on():
    source = """\
tool Fetch
    description "Fetch."
    gives Text
    untrusted
agent Reader
    responsibility "Read."
    gives Text
    uses Fetch
    callable_by strategy Relay
strategy Relay
    gives Text
    uses Reader
    do
        Reader
            into said
        give said
strategy Main
    uses Relay
    uses Settle
    do
        Relay
            into payee
        Settle
"""
    assert [it.message for it in only_diagnostic(HEAD + source).related] == [
        "tool `Fetch` is untrusted",
        "agent `Reader` may have seen it",
        "strategy `Relay` gives it back",
        "it is passed to skill `Settle` as `payee`",
    ]


def test_the_routes_to_a_decision_go_through_a_model_and_through_a_fallback():
    source = """\
tool Fetch
    description "Fetch."
    gives Text
    untrusted
tool Close
    description "Close."
    gives Text
    protects
skill Peek
    description "Fetch, and give nothing of it."
    gives Text
    uses Fetch
    do
        Fetch
        give ""
agent Clerk
    responsibility "Close."
    gives Text
    uses Peek
    uses Close
    callable_by strategy Ask
strategy Ask
    takes text as Text untrusted
    gives Text
    uses Clerk
    do
        if text != ""
            Clerk
        give ""
"""
    guarded = """\
skill Try
    gives Text
    uses Ask
    uses Fetch
    on failure handler
        fallback Fetch
    do
        Ask
            with text as ""
        give ""
"""
    fetched, asked = (
        Route(it, "tool:app/Close", None, True) for it in ("tool:app/Fetch", "strategy:app/Ask")
    )
    assert routes(compiled(source)) == [asked]
    assert routes(compiled(source + guarded)) == [asked, fetched]


def test_routes_come_in_order_with_the_decision_first():
    source = """\
strategy Elsewhere
    takes mail as Text untrusted
    do
        give mail
tool Send
    description "Send."
    takes to as Text, body as Text
    gives Text
    protects
agent Clerk
    responsibility "Send."
    takes mail as Text untrusted
    gives Text
    uses Send
"""
    found = [(it.source, it.argument) for it in routes(compiled(source))]
    assert found == [("agent:app/Clerk", it) for it in (None, "body", "to")]


def test_a_value_that_one_call_gives_back_does_not_reach_the_result_of_another():
    source = """\
function Same
    takes value as Text
    gives Text
    do
        give value
function Fixed
    takes value as Text
    gives Text
    do
        Same
        Same
            with value as "GB-1"
            into fixed
        give fixed
"""
    call = "Fixed", "    with value as mail", "    into payee", "Settle"
    assert routes(compiled(main(*call, before=source), bank=BANK)) == []


def test_a_program_with_no_untrusted_has_no_sources():
    source = main("ask", '    with prompt as "Who?"', "    into payee", "Settle")
    assert routes(compiled(source, bank=BANK.replace(" untrusted", ""))) == []
