"""The type of each built-in."""

from collections.abc import Callable, Collection
from typing import assert_never

from attrs import define

from touba.air import decimals
from touba.air.check.context import Context, Hint, fits, inner_hint, shown
from touba.air.check.mismatches import NO_FLOATS, bad_date, bad_operand, mismatch
from touba.air.check.operators import converted_text, literal_value
from touba.air.dates import is_date
from touba.air.expressions import ARITY, ARITY_IN_WORDS, Builtin, Expression, ListOf
from touba.air.refs import (
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    TEXT,
    UNRESOLVED_TYPE,
    Container,
    ListType,
    MapType,
    OptionalType,
    TypeRef,
    is_unresolved,
)
from touba.air.types import MOMENTS, NUMBERS, SCALARS, inside

_CODE = "InvalidExpressionOperandType"
_A_NUMBER = "an Int, a Float or a Decimal"
_A_MOMENT = "a Date or a DateTime"


@define
class BuiltinCheck:
    context: Context
    node: Builtin
    hint: Hint
    infer: Callable[[Context, Expression, Hint], TypeRef]

    def result(self) -> TypeRef:
        name = self.node.name
        if len(self.node.arguments) != ARITY[name]:
            message = f"`{name}` takes {ARITY_IN_WORDS[ARITY[name]]}"
            return self.context.report(_CODE, self.node.span, message)
        match name:
            case "now":
                return DATETIME
            case "text":
                return self._text()
            case "date":
                return self._date()
            case "decimal":
                return self._decimal()
            case "some":
                return OptionalType(self._type(0, inner_hint(OptionalType, self.hint)))
            case "length":
                return self._length()
            case "concat":
                return self._concat()
            case "join":
                return self._fixed(ListType(TEXT), TEXT, gives=TEXT)
            case "sum":
                return self._sum()
            case "sort":
                return self._sort()
            case "round":
                self._check_places()
                return self._one_of(0, NUMBERS, _A_NUMBER)
            case "abs":
                return self._one_of(0, NUMBERS, _A_NUMBER)
            case "min" | "max":
                return self._extreme()
            case "contains":
                return self._contains()
            case "starts_with" | "ends_with":
                return self._fixed(TEXT, TEXT, gives=BOOLEAN)
            case "lower" | "upper" | "trim":
                return self._fixed(TEXT, gives=TEXT)
            case "split":
                return self._fixed(TEXT, TEXT, gives=ListType(TEXT))
            case "replace":
                return self._fixed(TEXT, TEXT, TEXT, gives=TEXT)
            case "first":
                item = inner_hint(OptionalType, self.hint)
                return OptionalType(self._item(ListType, "a List", item and ListType(item)))
            case "get":
                self._expect(1, TEXT)
                return OptionalType(self._item(MapType, "a Map"))
            case "keys":
                self._item(MapType, "a Map")
                return ListType(TEXT)
            case "add_days":
                self._expect(1, INT)
                return self._one_of(0, MOMENTS, _A_MOMENT)
            case "days_between":
                self._one_of(0, MOMENTS, _A_MOMENT)
                self._one_of(1, MOMENTS, _A_MOMENT)
                return INT
            case _:
                assert_never(name)

    def _type(self, index: int, hint: Hint = None) -> TypeRef:
        return self.infer(self.context, self.node.arguments[index], hint)

    def _refuse(self, index: int, actual: TypeRef, takes: str) -> TypeRef:
        form, argument = f"`{self.node.name}`", self.node.arguments[index]
        return bad_operand(self.context, form, argument, actual, f"It takes {takes}.")

    def _expect(self, index: int, expected: TypeRef) -> None:
        if not fits(actual := self._type(index, expected), expected):
            mismatch(self.context, self.node.arguments[index], actual, expected)

    def _fixed(self, *takes: TypeRef, gives: TypeRef) -> TypeRef:
        for index, expected in enumerate(takes):
            self._expect(index, expected)
        return gives

    def _one_of(self, index: int, types: Collection[TypeRef], takes: str) -> TypeRef:
        actual = self._type(index)
        return actual if actual in types else self._refuse(index, actual, takes)

    def _item(self, container: type[Container], takes: str, hint: Hint = None) -> TypeRef:
        actual = self._type(0, hint)
        return inside(container, actual) or self._refuse(0, actual, takes)

    def _text(self) -> TypeRef:
        actual = self._type(0)
        if actual not in SCALARS and self.context.members(actual) is None:
            self._refuse(0, actual, "a Text, number, Boolean, Date, DateTime or enum")
        return TEXT

    def _date(self) -> TypeRef:
        actual, text = self._type(0, TEXT), converted_text(self.node, "date")
        if actual is not DATETIME and not fits(actual, TEXT):
            mismatch(self.context, self.node.arguments[0], actual, TEXT)
        elif text is not None and not is_date(text):
            bad_date(self.context, self.node.arguments[0])
        return DATE

    def _decimal(self) -> TypeRef:
        self._one_of(0, (TEXT, INT), 'a Text, as in `decimal("12.50")`, or an Int')
        text = converted_text(self.node, "decimal")
        if text is not None and decimals.as_decimal(text) is None:
            help = f'Write one such as "12.50", with {decimals.LIMITS}.'
            self.context.report(_CODE, self.node.arguments[0].span, "this is not a decimal", help)
        return DECIMAL

    def _length(self) -> TypeRef:
        actual = self._type(0)
        if actual is not TEXT and not isinstance(actual, ListType | MapType):
            self._refuse(0, actual, "a Text, a List or a Map")
        return INT

    def _starts_with_an_empty_list(self) -> bool:
        """Then the second argument says what it holds."""
        first = self.node.arguments[0]
        return type(first) is ListOf and not first.items

    def _concat(self) -> TypeRef:
        first, second = (1, 0) if self._starts_with_an_empty_list() else (0, 1)
        one = self._type(first, self.hint)
        if not isinstance(one, ListType):
            one = self._refuse(first, one, "two Lists of the same type")
        other = self._type(second, one)
        if one == other or is_unresolved(one):
            return one
        form, help = f"`concat` with {shown(one)}", "It takes two Lists of the same type."
        return bad_operand(self.context, form, self.node.arguments[second], other, help)

    def _sum(self) -> TypeRef:
        hint = self.hint if self.hint in (*NUMBERS, UNRESOLVED_TYPE) else None
        actual = self._type(0, hint and ListType(hint))
        item = inside(ListType, actual)
        if item is None or item not in NUMBERS:
            return self._refuse(0, actual, "a List of Int, Float or Decimal")
        if (item, hint) == (INT, FLOAT):
            return mismatch(self.context, self.node.arguments[0], actual, ListType(FLOAT))
        return item

    def _sort(self) -> TypeRef:
        actual = self._type(0, self.hint)
        if inside(ListType, actual) in (*NUMBERS, *MOMENTS, TEXT):
            return actual
        return self._refuse(0, actual, "a List of numbers, Texts, Dates or DateTimes")

    def _check_places(self) -> None:
        self._expect(1, INT)
        argument, most = self.node.arguments[1], decimals.MAX_DIGITS
        if type(places := literal_value(argument)) is int and abs(places) > most:
            help = f"Round to between -{most} and {most} places."
            self.context.report(_CODE, argument.span, "this is too many places", help)

    def _extreme(self) -> TypeRef:
        takes = "two numbers, two Dates or two DateTimes"
        one, other = (self._one_of(index, NUMBERS | MOMENTS, takes) for index in (0, 1))
        if is_unresolved(one) or is_unresolved(other):
            return UNRESOLVED_TYPE
        if fits(one, other) or fits(other, one):
            return other if one is INT else one
        form = f"`{self.node.name}` with {shown(one)}"
        help = NO_FLOATS if {one, other} == {FLOAT, DECIMAL} else f"It takes {takes}."
        return bad_operand(self.context, form, self.node.arguments[1], other, help)

    def _contains(self) -> TypeRef:
        if self._starts_with_an_empty_list():
            self._type(0, ListType(self._type(1)))
            return BOOLEAN
        whole = self._type(0)
        part = TEXT if whole is TEXT else inside(ListType, whole)
        self._expect(1, part or self._refuse(0, whole, "a Text or a List"))
        return BOOLEAN
