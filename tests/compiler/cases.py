"""Reads the cases under fixtures/language.

`# ---` separates cases. In a case, `# file: a/b.tb` starts another file; the first is the entry.
`#! compile Code` on a line expects an error there and `#! warn Code` a warning. Either may list
several codes, and a line may have both.
"""

from dataclasses import dataclass
from pathlib import Path

from touba.air.codec import decode, encode
from touba.compiler import MemoryLoader, compile_source
from touba.documents.json_text import parse_document

FOLDER = Path(__file__).parents[2] / "fixtures" / "language"
SEVERITIES = {"compile": "error", "warn": "warning"}


@dataclass
class Case:
    name: str
    files: dict[str, str]
    expected: list[tuple[str, int, str, str]]
    """File, line, severity and code. Lines are those of the fixture."""

    def compile(self):
        return compile_files(self.files)


def compile_files(files, **options):
    return compile_source(Path(next(iter(files))), loader=MemoryLoader(files), **options)


def compile_text(text):
    return compile_files({"main.tb": text})


def codes(text):
    return [diagnostic.code for diagnostic in compile_text(text).diagnostics]


def through_json(program):
    return decode(parse_document(encode(program).decode(), "air", code="AirInvalid")).program


def read_cases(path):
    case = None
    for number, line in enumerate(path.read_text("utf-8").split("\n"), 1):
        if line.startswith("# ---"):
            yield case
            case = None
            continue
        if case is None:
            case, file = Case(f"{path.relative_to(FOLDER)}:{number}", {}, []), "main.tb"
        if line.startswith("# file: "):
            file = line.removeprefix("# file: ")
            continue
        source, *marks = line.split("#! ")
        # Blank lines in front keep each line at its number in the fixture.
        case.files[file] = case.files.get(file, "\n" * (number - 1)) + source + "\n"
        for mark in marks:
            phase, *listed = mark.replace(",", " ").split()
            case.expected += [(file, number, SEVERITIES[phase], code) for code in listed]
    yield case


CASES = [case for path in sorted(FOLDER.rglob("*.tb")) for case in read_cases(path)]
