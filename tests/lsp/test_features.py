"""The server's answers, asked for in this process."""

import asyncio
import random
import re
from pathlib import Path

import pytest
from lsprotocol import types

from tests.compiler.cases import CASES
from tests.lsp.samples import DESK, MAIN, STORE, applied, at, write_chain, write_project
from touba.compiler import sources
from touba.lsp import edits
from touba.lsp.completion import completions
from touba.lsp.diagnostics import Converter, Publisher
from touba.lsp.hover import describe
from touba.lsp.navigation import references, target_at
from touba.lsp.outline import outline
from touba.lsp.text import Text
from touba.lsp.workspace import Workspace

EVERYWHERE = types.Range(types.Position(0, 0), types.Position(10_000, 0))


class Editor:
    def __init__(self, root):
        self.root, self.workspace = root, Workspace()

    def open(self, text, name="main.tb"):
        uri = (self.root / name).as_uri()
        self.workspace.put(uri, text)
        self.file, self.text = self.workspace.file(uri), text
        return self

    @property
    def analysis(self):
        return self.workspace.analysis(self.file)

    @property
    def codes(self):
        return [it.code for it in self.analysis.compilation.diagnostics]

    def place(self, marked):
        return self.workspace.text(self.file).place(types.Position(*at(self.text, marked)))

    def target(self, marked):
        return target_at(self.analysis, self.place(marked))

    def quote(self, span):
        line = self.workspace.text(span.file).lines[span.line - 1]
        marked = f"{line[: span.column - 1]}|{line[span.column - 1 :]}"
        return f"{Path(span.file).name}: {marked.strip()}"

    def references(self, marked):
        found = references(self.workspace, [self.root], self.analysis, self.target(marked))
        return [self.quote(span) for span in found]

    def complete(self, marked):
        self.open(marked.replace("|", ""))
        return {it.label: it for it in completions(self.workspace, self.file, self.place(marked))}


@pytest.fixture
def editor(tmp_path):
    write_project(tmp_path)
    return Editor(tmp_path).open(MAIN)


@pytest.mark.parametrize(
    ("use", "declared"),
    [
        ("uses Lo|ok", "store.tb: skill |Look"),
        ("Order, Size|", "store.tb: enum |Size"),
        ("from shop.st|ore", "store.tb: |module shop.store"),
        ("agent |Clerk", "main.tb: agent |Clerk"),
        ("++ |order", "main.tb: takes |order as Order"),
        ("order.|item", "store.tb: |item is Text"),
        ("Size.|large", "store.tb: |large"),
        ("with |key", "store.tb: takes |key as Text"),
        ("{|entry}", "main.tb: into |entry"),
    ],
)
def test_definition(editor, use, declared):
    assert editor.quote(editor.analysis.located(editor.target(use).declared)) == declared


def test_a_local_is_told_from_another_of_its_name(editor):
    editor.open(
        "module main\ntype A\n  a is B\ntype B\n  a is Int\n"
        "function F\n  takes a as A\n  gives Int\n  do\n"
        "    bind all as List of Int = [a + 1 for a in [a.a.a]]\n    give a.a.a\n"
    )
    assert editor.references("takes |a") == [
        "main.tb: bind all as List of Int = [a + 1 for a in [|a.a.a]]",
        "main.tb: give |a.a.a",
    ]
    assert len(editor.references("for |a")) == 1
    assert editor.references("|a is Int")[-1] == "main.tb: give a.a.|a"


def test_references_reach_closed_importers_but_not_another_program(editor):
    write_project(editor.root / "other")
    editor.workspace.close((editor.root / "main.tb").as_uri())
    editor.open(STORE, "shop/store.tb")
    assert editor.references("tool |Fetch") == [
        "main.tb: import tool |Fetch from shop.store",
        "main.tb: uses |Fetch",
        "main.tb: |Fetch",
        "store.tb: uses |Fetch",
        "store.tb: |Fetch",
    ]
    assert len(editor.references("|item is")) == 2


def test_hover_shows_a_signature_and_the_access_reached(editor):
    shown = describe(editor.analysis, editor.target("agent |Clerk"))
    assert shown.startswith(
        '```touba\nagent Clerk\n    responsibility "Answer."\n    gives Text\n```'
    )
    assert shown.endswith("- `memory Ledger read`: `Clerk` → `Look` → `Fetch`")
    assert "`Serve` → `Fetch`" in describe(editor.analysis, editor.target("memory |Ledger"))
    assert "entry as Text" in describe(editor.analysis, editor.target("into |entry"))

    editor.open(MAIN.replace("    memory Ledger read\n", "", 1))
    assert "scope missing" in describe(editor.analysis, editor.target("agent |Clerk"))


@pytest.mark.parametrize(
    ("use", "shown"),
    [
        ("memory |Inbox read", "memory Inbox per customer untrusted"),
        ("uses |Refund", "pins payer as customer\n    protects account known"),
        ("uses |Refund", "when untrusted or amount > Limit"),
        ("uses |Clerk", "on rejected\n        continue"),
        ("order.|counts", "counts as Map of Int"),
        ("order.|state", 'state as State described "Where the work stands."'),
        ("State.|in_progress", '"in-progress" in JSON'),
        ("as |mail", "mail as Text untrusted"),
        ("protects |amount", "amount as Decimal"),
        ("when |untrusted", "untrusted as Boolean"),
        ("trigger |NewMail", "`memory Notes append`: `NewMail` → `Claim` → `Clerk` → `Refund`"),
    ],
)
def test_hover_shows_the_rules_on_data(editor, use, shown):
    editor.open(DESK)
    assert shown in describe(editor.analysis, editor.target(use))


def test_hover_works_while_a_function_calls_a_tool(editor):
    editor.open(MAIN + "function Impure\n    gives Text\n    do\n        Fetch\n        stop\n")
    assert editor.codes == ["FunctionNotPure"]
    assert "`Serve` → `Fetch`" in describe(editor.analysis, editor.target("memory |Ledger"))


def test_hover_cuts_a_long_list_short(tmp_path):
    write_chain(tmp_path, 45)
    editor = Editor(tmp_path).open((tmp_path / "m44.tb").read_text(), "m44.tb")
    shown = describe(editor.analysis, editor.target("skill |Step44"))
    assert shown.count("- `memory Notes") == 40
    assert shown.endswith("and more: see `toubac access`")


def test_a_tool_s_clauses_refer_to_its_parameters(editor):
    editor.open(DESK)
    assert editor.references("|amount as Decimal") == [
        "main.tb: protects |amount",
        "main.tb: when untrusted or |amount > Limit",
    ]
    assert editor.references("takes |payer") == ["main.tb: pins |payer as customer"]
    assert editor.references("define |Limit")[0] == "main.tb: when untrusted or amount > |Limit"
    assert editor.references("when |untrusted") == []


TOOL = DESK + "tool New\n    takes who as Text, sum as Decimal\n    gives Text\n"
SKILL = DESK + "skill New\n    takes order as Order\n    gives Text\n    do\n"
MATCH = SKILL + "        match order.state\n            case State.open\n                stop\n"
BODY = MAIN.removesuffix("        give entry\n")


@pytest.mark.parametrize(
    ("text", "offered", "withheld"),
    [
        (MAIN + "\n|", "agent tool import", "give Fetch"),
        (MAIN + "stra|", "strategy", "give"),
        (MAIN + "skill New\n    |", "takes gives do uses", "give responsibility Fetch"),
        (MAIN + "skill New\n    uses |", "Fetch Look Serve", "Order Ledger"),
        (MAIN + "skill New\n    memory Le|", "Ledger", "Fetch"),
        (MAIN + "skill New\n    memory Ledger |", "read write append", "Ledger"),
        (MAIN + "skill New\n    gives List of |", "Order Size Text", "Fetch"),
        (MAIN + "tool New\n    uses |", "memory", "Fetch"),
        (MAIN + "tool New\n    requires network, |", "memory_read", "read"),
        (MAIN + "tool Half\n    gives\nskill New\n    uses |", "Half", "Order"),
        (BODY + "        |", "give if else Fetch", "takes entry Order"),
        (BODY + "        give |", "entry order Size length record", "Fetch item"),
        (BODY + "        give order.|", "item size parts", "entry"),
        (BODY + "        bind as as\n        give order.|", "item", "entry"),
        (BODY + '        give f"é😀 {order.i|', "item", "entry"),
        (BODY + '        give f"{text(order.|)} x"', "size", "entry"),
        (BODY + "        if order.size == Size.|", "small large", "item"),
        (BODY + "        match order.|", "size", "small"),
        (BODY + "        match order.size\n            case Size.|", "small", "size"),
        (BODY + "        for part in order.parts\n            give part.|", "item", "part"),
        (BODY + "        give record Order {\n            |", "item size", "entry"),
        (BODY + "        Look\n            with |", "order", "key entry"),
        (BODY + "        human.approve\n            with |", "context role", "entry"),
        (MAIN.replace("order.item", "order.|"), "item", "entry"),
        (MAIN.replace("if order", "if |order"), "order entry", "item"),
        (DESK + "memory New |", "per untrusted", "customer"),
        (DESK + "memory New per |", "customer", "Order"),
        (DESK + "type New\n    a is |", "Decimal DateTime Json Map", "Refund"),
        (DESK + "type New\n    a is Decimal |", "min default described", "untrusted"),
        (DESK + "agent New\n    takes a as Text |", "untrusted described", "default"),
        (DESK + "agent New\n    on |", "failure rejected expired", "request"),
        (DESK + "agent New\n    on failure |", "handler business authority", "provider"),
        (DESK + "agent New\n    on rejected\n        |", "continue", "stop fallback"),
        (DESK + "trigger New\n    for |", "customer", "Claim"),
        (TOOL + "    |", "pins protects untrusted endorses", "when do"),
        (TOOL + "    pins |", "who", "customer"),
        (TOOL + "    pins who as |", "customer", "who"),
        (TOOL + "    protects who, |", "sum", "known"),
        (TOOL + "    protects who |", "known", "sum"),
        (TOOL + "    human.approve\n        |", "when with", "into on"),
        (TOOL + "    human.approve\n        when |", "sum untrusted Limit decimal", "order"),
        (TOOL + "    human.approve\n        with |", "role timeout_ms", "context"),
        (SKILL + "        |", "fail", "continue when"),
        (SKILL + "        fail |", "order trim days_between", "Refund"),
        (SKILL + "        human.approve\n            |", "with into on", "when"),
        (MATCH + "            |", "case else", "give"),
        (MATCH + "            else\n                fail text(order.|", "total", "open"),
        ("module main\nimport |", "tool type", "Fetch"),
        ("module main\nimport type |", "Order Size", "Fetch"),
        ("module main\nimport type Order from |", "shop.store", "main"),
        ("module main\nimport type Order from shop.|", "store", "shop.store"),
        ("module main\nlimits run\n    |", "max_steps", "timeout_ms"),
    ],
    ids=lambda value: value[-30:],
)
def test_completion_while_the_text_does_not_parse(editor, text, offered, withheld):
    labels = editor.complete(text).keys()
    assert set(offered.split()) <= labels
    assert labels.isdisjoint(withheld.split())


@pytest.mark.parametrize("line", ["        # give |", '        give "a |', '        give f"a |"'])
def test_nothing_is_completed_in_a_comment_or_a_string(editor, line):
    assert editor.complete(BODY + line) == {}


def test_the_outline_keeps_a_declaration_that_does_not_parse(editor):
    editor.open(STORE.replace("takes key as", "takes key ("))
    symbols = outline(editor.workspace.tree(editor.file), editor.workspace.text(editor.file))
    assert [it.name for it in symbols] == ["Ledger", "Size", "Order", "Fetch", "Look"]
    assert [it.name for it in symbols[1].children] == ["small", "large"]
    assert (symbols[3].range.start.line, symbols[3].range.end.line) == (13, 18)


AGENT_LAST = MAIN[: MAIN.index("\n    memory Ledger read")]


@pytest.mark.parametrize(
    ("text", "title"),
    [
        (MAIN.replace("    uses Fetch\n", ""), "Add `uses Fetch`"),
        (AGENT_LAST, "Add `memory Ledger read`"),
        (AGENT_LAST.replace("    ", "\t").replace("\n", "\r\n"), "Add `memory Ledger read`"),
        (
            AGENT_LAST.replace("import memory Ledger from shop.store\n", ""),
            "Add `memory Ledger read` and `import memory Ledger from shop.store`",
        ),
    ],
    ids=["uses", "scope", "tabs and CRLF", "scope and import"],
)
def test_a_quick_fix_makes_the_file_compile(editor, text, title):
    editor.open(text)
    [action] = edits.quick_fixes(editor.workspace, editor.file, EVERYWHERE)
    [changes] = action.edit.changes.values()
    assert action.title == title
    assert editor.open(applied(text, changes)).codes == []
    assert editor.text.count("\r") in (0, editor.text.count("\n"))


def test_a_library_in_a_subfolder_finds_its_siblings(editor):
    editor.open("module shop.till\nimport tool Fetch from shop.store\n", "shop/till.tb")
    assert editor.codes == []


@pytest.mark.parametrize(("encoding", "offset"), [("utf-8", 12), ("utf-16", 5), ("utf-32", 4)])
def test_positions_count_in_the_agreed_units(encoding, offset):
    text = Text("\ufeffé\u2028😀x\r\ny", encoding)
    assert text.position(1, 4) == types.Position(0, offset)
    assert text.place(types.Position(0, offset)) == (1, 4)
    assert text.place(types.Position(9, 9)) == (2, 2)


def test_an_edit_among_100_modules_parses_only_the_edited_file(tmp_path, monkeypatch):
    write_chain(tmp_path, 100)
    editor, first = Editor(tmp_path), (tmp_path / "m0.tb").read_text()
    assert editor.open(first, "m0.tb").codes == []
    assert editor.open((tmp_path / "m99.tb").read_text(), "m99.tb").codes == []
    parsed, parse = [], sources.parse
    monkeypatch.setattr(
        sources, "parse", lambda text, file: parsed.append(file) or parse(text, file)
    )

    top = editor.file
    assert editor.open(first.replace("Step0", "Renamed"), "m0.tb").codes == []
    [fault] = editor.workspace.analysis(top).compilation.diagnostics
    assert (fault.code, parsed) == ("ImportDeclarationNotFound", ["m0.tb"])


@pytest.mark.parametrize("seed", range(15))
def test_files_that_are_checked_together_get_the_faults_that_each_gets_alone(tmp_path, seed):
    chance, workspace = random.Random(seed), Workspace()
    single = [it.files["main.tb"] for it in CASES if len(it.files) == 1]
    texts = {"main": MAIN, "shop.store": STORE.replace("    memory Ledger read\n", "")}
    texts |= {f"case{it}": text for it, text in enumerate([DESK, *chance.sample(single, 6)])}
    for name, text in texts.items():
        path = tmp_path / f"{name.replace('.', '/')}.tb"
        workspace.put(path.as_uri(), re.sub(r"(?m)^module \S+", f"module {name}", text))

    def faults(groups):
        analyses = map(workspace.analyse, groups)
        return {str(fault) for it in analyses for fault in it.compilation.diagnostics}

    groups = workspace.groups(workspace.buffers)
    assert max(map(len, groups)) > 2
    assert faults(groups) == faults([file] for file in workspace.buffers)


@pytest.mark.asyncio
async def test_files_opened_in_a_burst_share_one_check_of_their_library(tmp_path):
    write_chain(tmp_path, 30)
    workspace, published, done = Workspace(), set(), asyncio.Event()

    def send(params):
        published.add(params.uri)
        if len(published) == 30:
            done.set()

    publisher = Publisher(workspace, send)
    for path in tmp_path.glob("*.tb"):
        workspace.put(path.as_uri(), path.read_text())
        publisher.refresh(workspace.file(path.as_uri()))
    await asyncio.wait_for(done.wait(), 60)
    assert len(set(workspace.analyses.values())) == 2, "the last one opened, and then the others"


def test_names_are_found_at_the_deepest_nesting_allowed(editor):
    blocks = "".join(f"{' ' * depth}if true\n" for depth in range(2, 63))
    give = f"{' ' * 63}give {'record A { a as ' * 98}a{'}' * 98}"
    editor.open(f"module m\ntype A\n a is A\nskill S\n takes a as A\n gives A\n do\n{blocks}{give}")
    assert len(editor.references("takes |a")) == 1


DEBRIS = [
    *'()[]{}".,#\t\r\n\0\ud800\u2028😀',
    'f"',
    "\n    ",
    " as ",
    "import ",
    "memory ",
    "A",
    "",
]


def ask_everything(editor, chance):
    workspace, file, analysis = editor.workspace, editor.file, editor.analysis
    text = workspace.text(file)
    for fault in analysis.compilation.diagnostics:
        shown = Converter(workspace).diagnostic(fault).range
        assert shown.start <= shown.end
    for symbol in outline(workspace.tree(file), text):
        whole, name = symbol.range, symbol.selection_range
        assert whole.start <= name.start <= name.end <= whole.end
    edits.formatting(workspace, file)
    edits.quick_fixes(workspace, file, EVERYWHERE)
    for _ in range(6):
        line = chance.randrange(len(text.lines) + 1)
        place = text.place(types.Position(line, chance.randrange(30)))
        assert all(it.label for it in completions(workspace, file, place))
        if target := target_at(analysis, place):
            describe(analysis, target)
            workspace.locations(references(workspace, [], analysis, target))


def damaged(chance):
    text = chance.choice(
        [MAIN, STORE, DESK, chance.choice(CASES).files.get("main.tb", "").lstrip("\n")]
    )
    for _ in range(chance.randrange(4)):
        start = chance.randrange(len(text) + 1)
        text = text[:start] + chance.choice(DEBRIS) + text[start + chance.choice([0, 1, 9, 999]) :]
    return text


def test_damaged_text_still_gets_well_formed_answers(editor):
    for seed in range(120):
        chance = random.Random(seed)
        ask_everything(editor.open(damaged(chance)), chance)
