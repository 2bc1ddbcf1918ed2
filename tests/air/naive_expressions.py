"""Random well-typed expressions as source text, each with what it must give.

Nothing here imports Touba. A value is computed as it is generated, the way JavaScript would.
"""

import math
from decimal import Decimal
from fractions import Fraction

MAX = 2**53 - 1
TEXTS = ["", "a", "B", "été", "\uffff", "😀", "10", "2024-02-29", "2023-02-29"]
TYPES = ["Int", "Float", "Text", "Boolean", "List of Int", "List of Float", "List of Text", "Point"]
DECLARATIONS = """
type Point
    x is Int min -1000 max 1000
    y is Float default 2
"""
LOCALS = {
    "i": ("Int", -7),
    "big": ("Int", MAX),
    "f": ("Float", 1e300),
    "t": ("Text", "x"),
    "no_ints": ("List of Int", []),
    "no_floats": ("List of Float", []),
    "p": ("Point", {"x": 1, "y": 0.5}),
}


class Failure(Exception):
    pass


def number_text(number):
    """Number::toString, step by step from the ECMAScript specification."""
    if number <= 0:
        return "-" + number_text(-number) if number else "0"
    _, digits, exponent = Decimal(repr(float(number))).normalize().as_tuple()
    s, k = "".join(map(str, digits)), len(digits)
    n = k + exponent
    if k <= n <= 21:
        return s + "0" * (n - k)
    if 0 < n <= 21:
        return s[:n] + "." + s[n:]
    if -6 < n <= 0:
        return "0." + "0" * -n + s
    return f"{s[0]}{'.' * (k > 1)}{s[1:]}e{n - 1:+}"


def calculate(operator, a, b):
    if operator in ("/", "//", "%") and b == 0:
        raise Failure("RuntimeFailure")
    if operator in ("//", "%"):
        quotient = math.trunc(Fraction(a, b))
        return quotient if operator == "//" else a - quotient * b
    result = eval(f"a {operator} b")
    if abs(result) > MAX if isinstance(result, int) else math.isinf(result):
        raise Failure("RuntimeFailure")
    return result


def total(numbers, result):
    for number in numbers:
        result = calculate("+", result, number)
    return result


def code_units(text):
    data = text.encode("utf-16-le")
    return [data[at] + 256 * data[at + 1] for at in range(0, len(data), 2)]


def point_x(x):
    if abs(x) > 1000:
        raise Failure("RecordValueInvalid")
    return x


def date_of(text):
    if text != "2024-02-29":
        raise Failure("DateValueInvalid")
    return text


def generate(random, kind, depth, scope):
    """Source of exactly the type `kind`, and a function from the locals to its value."""

    def form(template, compute, *kinds):
        parts = [generate(random, it, depth - 1, scope) for it in kinds]
        source = template.format(*(text for text, _ in parts))
        return source, lambda env: compute(*(value(env) for _, value in parts))

    def arithmetic(operators, left, right):
        operator = random.choice(operators)
        # `+ 0` keeps a zero divisor from being a literal, which would not compile.
        return form(
            f"({{}} {operator} ({{}} + 0))", lambda a, b: calculate(operator, a, b), left, right
        )

    def logic():
        operator = random.choice(["and", "or"])
        (a, left), (b, right) = (generate(random, kind, depth - 1, scope) for _ in "ab")
        if operator == "and":
            return f"({a} and {b})", lambda env: left(env) and right(env)
        return f"({a} or {b})", lambda env: left(env) or right(env)

    def comprehension(item):
        name, source_kind = random.choice(["i", "v"]), random.choice(["Int", "Text"])
        inner = {**scope, name: source_kind}
        a, source = generate(random, f"List of {source_kind}", depth - 1, scope)
        b, keep = generate(random, "Boolean", depth - 1, inner)
        c, value = generate(random, item, depth - 1, inner)
        return f"[{c} for {name} in {a} if {b}]", lambda env: [
            value({**env, name: it}) for it in source(env) if keep({**env, name: it})
        ]

    names = [name for name, its_kind in scope.items() if its_kind == kind]
    if names and random.random() < (0.4 if depth <= 0 else 0.1):
        name = random.choice(names)
        return name, lambda env: env[name]
    if depth <= 0 and kind in TYPES[:4]:
        source, value = random.choice(
            {
                "Int": [(str(it), it) for it in (0, 1, 2, 3, 9, 100, 94906267)],
                "Float": [(it, float(it)) for it in ("0.0", "0.1", "2.5", "3.0", "0.0000001")],
                "Text": [(f'"{it}"', it) for it in TEXTS],
                "Boolean": [("true", True), ("false", False)],
            }[kind]
        )
        return source, lambda env: value
    number, anything = random.choice(["Int", "Float"]), random.choice(TYPES)
    item, order = kind.removeprefix("List of "), random.choice(["<", "<=", ">", ">="])
    forms = {
        "Int": [
            lambda: arithmetic(["+", "-", "*", "//", "%"], "Int", "Int"),
            lambda: arithmetic(["//", "%"], "Int", "Int"),
            lambda: form("(-{})", lambda a: -a, "Int"),
            lambda: form("length({})", len, random.choice(["Text", "List of Text"])),
            lambda: form("(0 + sum({}))", lambda it: total(it, 0), "List of Int"),
            lambda: form("({}).x", lambda it: it["x"], "Point"),
        ],
        "Float": [
            lambda: arithmetic(["+", "-", "*", "/"], "Float", number),
            lambda: arithmetic(["/"], "Int", number),
            lambda: form("sum({})", lambda it: total(it, 0.0), "List of Float"),
            lambda: form("({}).y", lambda it: it["y"], "Point"),
        ],
        "Text": [
            lambda: form("({} ++ {} ++ {})", lambda *it: "".join(it), "Text", "Text", "Text"),
            lambda: form("text({})", number_text, number),
            lambda: form("text({})", lambda it: str(it).lower(), "Boolean"),
            lambda: form('text(date({} ++ ""))', date_of, "Text"),
            lambda: form('f"<{{{}}}>"', lambda it: f"<{it}>", "Text"),
            lambda: form("join({}, {})", lambda a, b: b.join(a), "List of Text", "Text"),
        ],
        "Boolean": [
            logic,
            lambda: form("(not {})", lambda it: not it, "Boolean"),
            lambda: form("({} == {})", lambda a, b: a == b, anything, anything),
            lambda: form("({} != {})", lambda a, b: a != b, "Int", number),
            lambda: form(f"({{}} {order} {{}})", eval(f"lambda a, b: a {order} b"), number, "Int"),
        ],
        "Point": [
            lambda: form(
                "record Point {{ x as {} + 0 }}", lambda x: {"x": point_x(x), "y": 2.0}, "Int"
            ),
            lambda: form(
                "copy ({}) {{ y as {} }}", lambda p, y: {**p, "y": float(y)}, "Point", number
            ),
        ],
    }.get(kind) or [
        lambda: form("[{}, {}]", lambda *it: list(it), item, item),
        lambda: form("concat({}, {})", lambda a, b: a + b, kind, kind),
        lambda: form(
            "sort({})", lambda it: sorted(it, key=code_units if item == "Text" else None), kind
        ),
        lambda: comprehension(item),
    ]
    return forms[0]() if depth <= 0 else random.choice(forms)()
