"""A binding's `configuration`: flat settings for its handler, checked against their own schema."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from attrs import frozen

from touba.diagnostics import did_you_mean
from touba.documents.shapes import Fault
from touba.host.scalars import Count, pattern

MAX_KEYS = 64
MAX_STRING_BYTES = 4096
MAX_TOTAL_BYTES = 16384
_PYTHON_TYPES = {"string": (str,), "boolean": (bool,), "integer": (int,), "number": (int, float)}

Key = Annotated[
    str, pattern("a name of up to 64 letters, digits and `_`", "[A-Za-z][A-Za-z0-9_]{0,63}")
]


@frozen
class Setting:
    type: Literal["string", "boolean", "integer", "number"]
    required: bool = False
    max_bytes: Count | None = None
    min: int | float | None = None
    max: int | float | None = None


@frozen
class Schema:
    schema_version: Literal["touba-handler-configuration-v1"]
    fields: dict[Key, Setting]


@frozen
class Configuration:
    schema: Schema
    values: dict[str, Any]

    def faults(self) -> Iterator[Fault]:
        fields = self.schema.fields
        texts = (it for it in self.values.values() if type(it) is str)
        size = sum(len(text.encode()) for text in (*self.values, *texts))
        if max(len(fields), len(self.values)) > MAX_KEYS or size > MAX_TOTAL_BYTES:
            yield Fault((), f"expected at most {MAX_KEYS} settings and {MAX_TOTAL_BYTES} bytes")
            return
        for key, setting in fields.items():
            if setting.required and key not in self.values:
                yield Fault(("values",), f'the setting "{key}" is missing', "Add it.")
        for key, value in self.values.items():
            if key not in fields:
                yield Fault(("values", key), "not in the schema", did_you_mean(key, fields))
            elif not _fits(value, fields[key]):
                yield Fault(
                    ("values", key), f"expected the schema's {fields[key].type}, within its bounds"
                )


def _fits(value: Any, setting: Setting) -> bool:
    if type(value) is float and value.is_integer() and setting.type == "integer":
        value = int(value)
    if type(value) not in _PYTHON_TYPES[setting.type]:
        return False
    if isinstance(value, str):
        return len(value.encode()) <= min(setting.max_bytes or MAX_STRING_BYTES, MAX_STRING_BYTES)
    if (type(value) is int and abs(value) >= 2**53) or not math.isfinite(value):
        return False  # Not every handler's JSON reader would get it back.
    above = setting.min is None or value >= setting.min
    return above and (setting.max is None or value <= setting.max)
