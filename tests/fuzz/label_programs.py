"""Random programs in which untrusted text meets protected calls, with no way to lift a refusal.

Every named value is a Text, and every declaration takes `a` and `b`, so any can call any later one.
"""

import re
from textwrap import indent

TOOLS = {
    "Fetch": "untrusted",
    "Recall": "uses memory Inbox read\nrequires memory_read",
    "Look": "",
    "Pay": "protects a",
    "Close": "protects",
    "Note": "uses memory Notes write\nrequires memory_write",
    "File": "uses memory Inbox write\nrequires memory_write",
}
SCOPES = [("Inbox", "read"), ("Inbox", "write"), ("Notes", "write")]
SIGNATURE = 'description "Generated."\ntakes a as Text, b as Text\ngives Text'
_FAMILIES = ["handler", "business", "authority"]
_DATA = """\
module desk
memory Inbox untrusted
memory Notes
enum Side
    left
    right
type Pair
    one is Text
    other is Text
tool Index
    takes a as Text
    gives Map of Text
function SideOf
    takes a as Text
    gives Side
    do
        if length(a) % 2 == 0
            give Side.left
        give Side.right
"""


def under(header, *parts):
    return "\n".join([header, *(indent(it, "    ") for it in parts if it)])


def with_tools(*declarations):
    tools = [under(f"tool {it}", SIGNATURE, TOOLS[it]) for it in TOOLS]
    item_signature = SIGNATURE.replace("a as Text, b as Text", "item as Text")
    tools.append(under("tool PayItem", item_signature, "protects item"))
    return _DATA + "\n".join([*tools, *declarations]) + "\n"


def written_out(case):
    """The source of a case in label_cases.txt."""

    def call(found):
        margin, name, argument, into, mark = found.groups("")
        clauses = [f"with a as {argument}", 'with b as "x"' * (name != "SideOf")]
        return indent(under(name + mark, *clauses, into and f"into {into}"), margin)

    declarations = []
    for text in re.split(r"\n(?=\w)", case.strip()):
        header, body = text.split("\n", 1)
        used = set(re.findall(r"(?m)^ +(?:fallback |parallel )?([A-Z]\w*)", body))
        clauses = [SIGNATURE, *(f"uses {it}" for it in sorted(used) if "function" not in header)]
        clauses += ['responsibility "Anything."'] * header.startswith("agent")
        body = re.sub(r"(?m)^( +)([A-Z]\w*)\((.*)\)(?: -> (\w+))?(  #!)?$", call, body)
        declarations.append(f"{under(header, *clauses)}\n{body}")
    main = declarations.pop().replace("b as Text\n    gives Text", "b as Text untrusted", 1)
    return with_tools(*declarations, main)


def program(dice):
    """Its source. The entry is `Main`, whose `b` is untrusted."""
    kinds, declarations = {}, []
    for number in range(1 + dice.below(3)):
        kind = dice.pick(["skill", "function", "skill", "skill", "agent", "agent"])
        declarations.append(_declaration(dice, kind, f"D{number}", kinds))
        kinds[f"D{number}"] = kind
    main = _declaration(dice, "strategy", "Main", kinds)
    callers = "".join(f"\n    callable_by agent {it}" for it in kinds if kinds[it] == "agent")
    source = with_tools(*declarations, main.replace("b as Text", "b as Text untrusted", 1))
    return source.replace("callable_by strategy Main", f"callable_by strategy Main{callers}")


def _declaration(dice, kind, name, earlier):
    allowed = {"function": ["function"], "skill": ["function", "skill"]}
    called = [it for it in earlier if earlier[it] in allowed.get(kind, earlier.values())]
    if kind == "function":
        body = _Body(dice, called, is_pure=True).block(["a", "b"], 2, ends=True)
        return under(f"function {name}", SIGNATURE, under("do", body))
    targets = ["Look", *TOOLS, "Fetch", "Pay", *called * 4]
    tools = ["Look", *dice.some(["Fetch", "Pay", "Close"], 2)] if kind == "agent" else TOOLS
    tools = tools if kind == "agent" else [*tools, "Index"]
    clauses = [f"uses {it}" for it in [*tools, *called]]
    clauses += [f"memory {memory} {mode}" for memory, mode in SCOPES]
    if kind == "agent":
        clauses += ['responsibility "Anything."', "callable_by strategy Main"]
        clauses += [under(f"on failure {it}", "continue") for it in dice.some(_FAMILIES, 3)]
        return under(f"agent {name}", SIGNATURE, *clauses)
    if kind == "skill" and dice.one_in(2):
        fallback = dice.pick(["stop", *(f"fallback {it}" for it in [*targets, *["PayItem"] * 5])])
        clauses += [
            "uses PayItem",
            under(f"on failure {dice.pick(['handler', *_FAMILIES])}", fallback),
        ]
    body = _Body(dice, targets, is_pure=False).block(["a", "b"], 2, ends=not dice.one_in(4))
    if kind == "strategy" and not dice.one_in(4):
        # A refusal ends the run, so most programs call a declaration before they can meet one.
        first = under(
            called[-1], 'with a as "x"', f"with b as {dice.pick(['a', 'a', 'b'])}", "into got"
        )
        body = f"{first}\n{under('Pay', 'with a as got', 'with b as b')}\n{body}"
    return under(f"{kind} {name}", SIGNATURE, *clauses, under("do", body))


class _Body:
    def __init__(self, dice, targets, is_pure):
        self.dice, self.targets, self.is_pure, self.count = dice, targets, is_pure, 0

    def name(self, names):
        """Sibling blocks each have an `item`, which a fallback to `PayItem` takes."""
        self.count += 1
        return "item" if "item" not in names and self.dice.one_in(2) else f"v{self.count}"

    def text(self, names, depth=1):
        dice = self.dice
        if depth == 0 or not dice.one_in(3):
            return dice.pick(['"x"', '"yy"', names[-1], names[-1], *names])
        one, other = self.text(names, 0), self.text(names, 0)
        return dice.pick(
            [
                f"({one} ++ {other})",
                f"record Pair {{ one as {one}, other as {other} }}.one",
                f'join({self.items(names)}, "")',
                f"text(length({one}))",
                f'f"{{{one}}}-"' if one in names else one,
                f'(copy record Pair {{ one as "x", other as "x" }} {{ one as {one} }}).one',
                f'text(decimal("0.5") * length({one}))',
                f'text(add_days(date("2020-01-01"), length({one})))',
            ]
        )

    def condition(self, names):
        return f"length({self.dice.pick([names[-1], *names])}) % 2 == {self.dice.below(2)}"

    def items(self, names):
        forms = ['["x", "yy"]', f'[{self.text(names, 0)}, "x"]']
        return self.dice.pick([*forms, f'[it for it in ["x", "yy"] if {self.condition(names)}]'])

    def arguments(self, names):
        one, other = ('"x"' if self.dice.one_in(2) else self.text(names) for _ in "ab")
        return f"with a as {one}\nwith b as {other}"

    def block(self, names, depth, ends=False):
        names = list(names)
        lines = [self.statement(names, depth) for _ in range(1 + self.dice.below(depth + 2))]
        if ends:
            lines.append(f"give {self.text(names)}")
        return "\n".join(lines)

    def exit(self, names):
        ending = self.dice.pick(["give", "give", "fail", "fail", "stop"])
        return ending if ending == "stop" else f"{ending} {self.text(names)}"

    def statement(self, names, depth):
        """Adds what it declares to `names`."""
        dice = self.dice
        kinds = ["call"] * 5 * bool(self.targets) + ["bind", "exit"]
        kinds += ["parallel", "bare", "parallel", "bare", "map", "person"] * (not self.is_pure)
        kinds += ["if", "if", "for", "while", "match", "present"] * bool(depth)
        kind, name, line = dice.pick(kinds), self.name(names), None

        def inner(*more):
            return self.block([*names, *more], depth - 1)

        if kind == "bind":
            line = f"bind {name} as Text = {self.text(names)}"
        elif kind == "call":
            line = under(dice.pick(self.targets), self.arguments(names), f"into {name}")
        elif kind == "parallel":
            each = f"each each{self.count} in {self.items(names)}"
            arguments = self.arguments([*names, f"each{self.count}"])
            limits = f"max_concurrency {1 + dice.below(2)}\nmax_items 9\ninto all{self.count}"
            line = under(f"parallel {dice.pick(self.targets)}", each, arguments, limits)
            line += f'\nbind {name} as Text = join(all{self.count}, "")'
        elif kind == "map":
            line = under("Index", f"with a as {self.text(names)}", f"into map{self.count}")
            line += f'\nbind {name} as Text = join(keys(map{self.count}), "")'
        elif kind == "person" and dice.one_in(2):
            line = under("ask", 'with prompt as "Who?"', f"into {name}")
        if line:
            names.append(name)
            return line
        if kind == "person":
            return under(
                "human.approve", f"with context as {self.text(names)}", f"into ok{self.count}"
            )
        if kind == "bare":
            return dice.pick(TOOLS)
        if kind == "exit":
            return under(f"if {self.condition(names)}", self.exit(names))
        if kind == "for":
            return under(f"for {name} in {self.items(names)}", inner(name))
        if kind == "while":
            return under(f"while {self.condition(names)}", inner(), self.exit(names))
        if kind == "present":
            return under(f"if present first({self.items(names)}) as {name}", inner(name))
        if kind == "match":
            side = f"side{self.count}"
            call = under("SideOf", f"with a as {self.text(names)}", f"into {side}")
            cases = under("case Side.left", inner()), under("else", inner())
            return f"{call}\n{under(f'match {side}', *cases)}"
        first = under(f"if {self.condition(names)}", inner())
        return f"{first}\n{under('else', inner())}" if dice.one_in(2) else first
