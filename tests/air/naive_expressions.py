"""Random well-typed expressions as source text, each with what it must give.

Nothing here imports Touba. A value is computed as it is generated, the way JavaScript would.
A Decimal is computed with fractions, and written by hand.
"""

import math
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction

MAX = 2**53 - 1
TEXTS = ["", "a", "B", " été ", "\uffff", "😀", "10", "a,1.50", "2024-02-29", "2023-02-29"]
DECIMALS = ["0", "0.00", "1.0", "1", "-2.665", "0.125", "19.99", "7" * 45, "0." + "3" * 60]
SCALARS = ["Int", "Float", "Text", "Boolean", "Decimal", "DateTime"]
TYPES = [*SCALARS, "Point", *(f"List of {it}" for it in SCALARS if it != "Boolean")]
DECLARATIONS = """
type Point
    x is Int min -1000 max 1000
    y is Float default 2
    cost is Decimal default 1
"""
LOCALS = {
    "i": ("Int", -7),
    "big": ("Int", MAX),
    "f": ("Float", 1e300),
    "t": ("Text", "x"),
    "no_ints": ("List of Int", []),
    "no_floats": ("List of Float", []),
    "p": ("Point", {"x": 1, "y": 0.5, "cost": "1.00"}),
    "no_decimals": ("List of Decimal", []),
    "noon": ("DateTime", "2024-02-28T12:00:00Z"),
    "later": ("DateTime", "2024-02-28T12:00:00.5Z"),
    "dawn": ("DateTime", "2024-03-01T06:00:00Z"),
    "counts": ("Map of Int", {"a": 1, "😀": 2, "\uffff": 3}),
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


def places_of(number):
    return len(str(number).partition(".")[2])


def decimal_text(value, places):
    """`round` takes a Fraction to the nearest whole number, and a half to the even one."""
    places = min(places, 100)
    units = round(value * Fraction(10) ** places) * 10 ** max(-places, 0)
    places = max(places, 0)
    digits = str(abs(units)).rjust(places + 1, "0")
    whole, fraction = digits[: len(digits) - places], digits[len(digits) - places :]
    if len(whole) > 100:
        raise Failure("DecimalValueInvalid")
    return f"{'-' * (units < 0)}{whole}.{fraction}".rstrip(".")


def calculate_decimal(operator, left, right):
    a, b = Fraction(left), Fraction(right)
    if operator != "/":
        combine = sum if operator == "*" else max
        return decimal_text(eval(f"a {operator} b"), combine(map(places_of, (left, right))))
    if b == 0:
        raise Failure("RuntimeFailure")
    for places in range(max(places_of(left) - places_of(right), 0), 400):
        if (scaled := a / b * 10**places).denominator == 1 and abs(scaled) < 10**200:
            return decimal_text(a / b, places)
    places = next(it for it in range(-300, 300) if abs(a / b) * Fraction(10) ** it >= 10**27)
    rounded = round(a / b, places)
    gained_a_digit = abs(rounded) * Fraction(10) ** places == 10**28
    return decimal_text(rounded, places - gained_a_digit)


def add_days(moment, days):
    try:
        day = datetime.fromisoformat(moment) + timedelta(days)
    except OverflowError:
        raise Failure("DateValueInvalid") from None
    return f"{day.year:04}-{day:%m-%d}{moment[10:]}"


def days_between(start, end):
    return int((datetime.fromisoformat(end) - datetime.fromisoformat(start)) / timedelta(1))


def meaning(kind, value):
    """What equality and order go by."""
    if kind.startswith("List of "):
        return [meaning(kind.removeprefix("List of "), it) for it in value]
    if kind == "Point":
        return {**value, "cost": Fraction(value["cost"])}
    convert = {"Decimal": Fraction, "DateTime": datetime.fromisoformat, "Text": code_units}
    return convert[kind](value) if kind in convert else value


def total(numbers, result, calculate=calculate):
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

    def decimal_arithmetic():
        operator = random.choice("+-*/")
        kinds = random.choice([("Decimal", "Decimal"), ("Decimal", "Int"), ("Int", "Decimal")])
        template = f"({{}} {operator} ({{}} + 0))"
        return form(template, lambda a, b: calculate_decimal(operator, a, b), *kinds)

    def compared(operator, left, right):
        holds = eval(f"lambda a, b: a {operator} b")
        template = f"({{}} {operator} {{}})"
        return form(template, lambda a, b: holds(meaning(left, a), meaning(right, b)), left, right)

    def extreme():
        choose = random.choice([min, max])
        template = f"{choose.__name__}({{}}, {{}})"
        return form(template, lambda *it: choose(it, key=lambda x: meaning(kind, x)), kind, kind)

    def rounded(compute):
        places = random.choice([-1, 0, 2, 5])
        return form(f"round({{}}, {places})", lambda it: compute(it, places), kind)

    def contains(item):
        def compute(items, wanted):
            return meaning(item, wanted) in [meaning(item, it) for it in items]

        return form("contains({}, {})", compute, f"List of {item}", item)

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
    chance = 0.1 if depth > 0 else 1 if kind == "DateTime" else 0.4
    if names and random.random() < chance:
        name = random.choice(names)
        return name, lambda env: env[name]
    if depth <= 0 and kind in SCALARS:
        source, value = random.choice(
            {
                "Int": [(str(it), it) for it in (0, 1, 2, 3, 9, 100, 94906267)],
                "Float": [(it, float(it)) for it in ("0.0", "0.1", "2.5", "3.0", "0.0000001")],
                "Text": [(f'"{it}"', it) for it in TEXTS],
                "Boolean": [("true", True), ("false", False)],
                "Decimal": [(f'decimal("{it}")', it) for it in DECIMALS],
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
            extreme,
            lambda: form("abs({})", abs, "Int"),
            lambda: form("days_between({}, {})", days_between, "DateTime", "DateTime"),
        ],
        "Float": [
            lambda: arithmetic(["+", "-", "*", "/"], "Float", number),
            lambda: arithmetic(["/"], "Int", number),
            lambda: form("sum({})", lambda it: total(it, 0.0), "List of Float"),
            lambda: form("({}).y", lambda it: it["y"], "Point"),
            extreme,
            lambda: rounded(lambda it, places: float(round(Fraction(it), places))),
        ],
        "Decimal": [
            decimal_arithmetic,
            decimal_arithmetic,
            extreme,
            lambda: rounded(lambda it, places: decimal_text(Fraction(it), places)),
            lambda: form("(-{})", lambda it: calculate_decimal("-", 0, it), "Decimal"),
            lambda: form("abs({})", lambda it: it.lstrip("-"), "Decimal"),
            lambda: form(
                "sum({})", lambda it: total(it, "0", calculate_decimal), "List of Decimal"
            ),
            lambda: form("decimal(text({}))", str, "Int"),
            lambda: form("({}).cost", lambda it: it["cost"], "Point"),
        ],
        "DateTime": [extreme, lambda: form("add_days({}, {})", add_days, "DateTime", "Int")],
        "Text": [
            lambda: form("({} ++ {} ++ {})", lambda *it: "".join(it), "Text", "Text", "Text"),
            lambda: form("text({})", number_text, number),
            lambda: form("text({})", lambda it: str(it).lower(), "Boolean"),
            lambda: form('text(date({} ++ ""))', date_of, "Text"),
            lambda: form('f"<{{{}}}>"', lambda it: f"<{it}>", "Text"),
            lambda: form("join({}, {})", lambda a, b: b.join(a), "List of Text", "Text"),
            lambda: form("text({})", str, random.choice(["Decimal", "DateTime"])),
            lambda: form("lower(upper(trim({})))", lambda it: it.strip().upper().lower(), "Text"),
            lambda: form("replace({}, {}, {})", str.replace, "Text", "Text", "Text"),
            lambda: form('join(split({}, ","), "|")', lambda it: it.replace(",", "|"), "Text"),
            lambda: form('join(keys(counts), "")', lambda: "a😀\uffff"),
        ],
        "Boolean": [
            logic,
            lambda: form("(not {})", lambda it: not it, "Boolean"),
            lambda: compared("==", anything, anything),
            lambda: compared("!=", "Int", random.choice([number, "Decimal"])),
            lambda: compared(order, random.choice([number, "Decimal"]), "Int"),
            lambda: compared(order, *[random.choice(["Decimal", "DateTime"])] * 2),
            lambda: contains(random.choice(["Int", "Text", "Decimal"])),
            lambda: form("contains({}, {})", lambda a, b: a.find(b) >= 0, "Text", "Text"),
            lambda: form("starts_with({}, {})", str.startswith, "Text", "Text"),
            lambda: form("ends_with({}, {})", str.endswith, "Text", "Text"),
        ],
        "Point": [
            lambda: form(
                "record Point {{ x as {} + 0 }}",
                lambda x: {"x": point_x(x), "y": 2.0, "cost": "1"},
                "Int",
            ),
            lambda: form(
                "copy ({}) {{ y as {} }}", lambda p, y: {**p, "y": float(y)}, "Point", number
            ),
        ],
    }.get(kind) or [
        lambda: form("[{}, {}]", lambda *it: list(it), item, item),
        lambda: form("concat({}, {})", lambda a, b: a + b, kind, kind),
        lambda: form("sort({})", lambda it: sorted(it, key=lambda x: meaning(item, x)), kind),
        lambda: comprehension(item),
    ]
    return forms[0]() if depth <= 0 else random.choice(forms)()
