"""The lines of a block whose order does not matter."""

from collections.abc import Collection
from typing import Any, TypeVar

from touba.compiler.report import Report
from touba.diagnostics.phrases import either, quoted
from touba.syntax import Node
from touba.syntax import nodes as n

Line = TypeVar("Line", bound=Node)
Settings = dict[str, n.Expression]

REPEATED_CLAUSE = "DuplicateDeclarationClause"


class Clauses:
    def __init__(self, node: Node, report: Report) -> None:
        self.node, self._report = node, report
        self._by_kind: dict[type[Node], list[Any]] = {}
        for line in node.lines:
            self._by_kind.setdefault(type(line), []).append(line)

    def all(self, kind: type[Line]) -> list[Line]:
        return self._by_kind.get(kind, [])

    def optional(self, kind: type[Line], repeated: str = REPEATED_CLAUSE) -> Line | None:
        """The first such line. Any other is reported under the code `repeated`."""
        lines = self.all(kind)
        for again in lines[1:]:
            word = again.first.value
            words = kind.type.replace("_", " ") if kind.type.startswith("on_") else word
            self._report.repeated(repeated, quoted(words), again.span, lines[0].span)
        return lines[0] if lines else None

    def has(self, kind: type[Node]) -> bool:
        return self.optional(kind) is not None

    def required(
        self, kind: type[Line], missing: str, example: str, repeated: str = REPEATED_CLAUSE
    ) -> Line | None:
        line = self.optional(kind, repeated)
        if line is None:
            self.lacks(missing, example)
        return line

    def lacks(self, code: str, example: str) -> None:
        words = example.split()
        line = " ".join(words[:2]) if words[0] == "with" else words[0]
        message = f"{self.title} has no `{line}` line"
        self._report.error(code, message, self.node.span, help=f"Add `{example}` under it.")

    @property
    def title(self) -> str:
        return quoted(" ".join(it.value for it in self.node.heads).replace(" . ", "."))

    def settings(
        self, kind: type[n.With | n.Limit], known: Collection[str], unknown: str, repeated: str
    ) -> Settings:
        """The values of the `NAME as VALUE` lines, whose names must be among `known`."""
        pairs: dict[str, n.Named] = {}
        for line in self.all(kind):
            name = line.pair.name
            if name.value not in known:
                help = self._report.suggest(name.value, known)
                self._report.error(
                    unknown,
                    f"{self.title} takes no {quoted(name.value)}",
                    name.span,
                    help=help or f"It takes only {either(map(quoted, known))}.",
                )
            elif first := pairs.get(name.value):
                self._report.repeated(repeated, quoted(name.value), name.span, first.span)
            else:
                pairs[name.value] = line.pair
        return {name: pair.value for name, pair in pairs.items()}
