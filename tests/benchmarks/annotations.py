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

async def advance(item: Item) -> Item:
    await asyncio.sleep(0)
    return Item(number=item.number + 1, label=item.label)
"""
HEADERS = {
    "dataclass": "@dataclasses.dataclass\nclass Item:",
    "attrs class": "@attrs.define\nclass Item:",
    "pydantic model": "class Item(pydantic.BaseModel):",
}


def main():
    with serving(HANDLER, UNANNOTATED) as unannotated:
        for name, header in HEADERS.items():
            with serving(HANDLER, ANNOTATED.format(header=header)) as annotated:
                compare(f"{name} in and out / dict", annotated, unannotated, 1.2, calls=1000)


if __name__ == "__main__":
    main()
