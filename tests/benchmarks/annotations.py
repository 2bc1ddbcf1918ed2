"""What an annotated record argument costs. Usage: python -m tests.benchmarks.annotations"""

from tests.benchmarks.handler_calls import compare, serving

HANDLER = {"kind": "python", "function": "tools:advance"}
UNANNOTATED = """\
import asyncio

async def advance(item):
    await asyncio.sleep(0)
    return {"number": item["number"] + 1, "label": item["label"]}
"""
ANNOTATED = """\
import asyncio, attrs, dataclasses, pydantic

{header}
    number: int
    label: str

async def advance(item: Item):
    await asyncio.sleep(0)
    return {result}(number=item.number + 1, label=item.label)
"""
HEADERS = {
    "dataclass": "@dataclasses.dataclass\nclass Item:",
    "attrs class": "@attrs.define\nclass Item:",
    "pydantic model": "class Item(pydantic.BaseModel):",
}


def main():
    with serving(HANDLER, UNANNOTATED) as unannotated:
        for name, header in HEADERS.items():
            for result, what, bar in (("dict", "argument", 1.2), ("Item", "both ways", None)):
                with serving(HANDLER, ANNOTATED.format(header=header, result=result)) as annotated:
                    compare(f"{name} {what} / dict", annotated, unannotated, bar, calls=500)


if __name__ == "__main__":
    main()
