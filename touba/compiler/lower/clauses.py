"""The lines of a block whose order does not matter."""

from collections.abc import Collection

from touba.compiler.report import Report
from touba.diagnostics.phrases import either, quoted
from touba.syntax import Node


class Clauses:
    def __init__(self, node: Node, report: Report) -> None:
        self.node, self._report = node, report
        self._by_rule: dict[str, list[Node]] = {}
        for line in node.lines:
            self._by_rule.setdefault(line.type, []).append(line)

    def all(self, rule: str) -> list[Node]:
        return self._by_rule.get(rule, [])

    def optional(self, rule: str, repeated: str = "DuplicateDeclarationClause") -> Node | None:
        """The first such line. Any other is reported under the code `repeated`."""
        lines = self.all(rule)
        for again in lines[1:]:
            words = rule.replace("_", " ") if rule.startswith("on_") else again.children[0].value
            self._report.repeated(repeated, quoted(words), again.span, lines[0].span)
        return lines[0] if lines else None

    def required(
        self, rule: str, missing: str, example: str, repeated: str = "DuplicateDeclarationClause"
    ) -> Node | None:
        line = self.optional(rule, repeated)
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
        header = " ".join(token.value for token in self.node.children[:-1])
        return quoted(header.replace(" . ", "."))

    def settings(
        self, rule: str, known: Collection[str], unknown: str, repeated: str
    ) -> dict[str, Node]:
        """The values of the `NAME as VALUE` lines, whose names must be among `known`."""
        pairs: dict[str, Node] = {}
        for line in self.all(rule):
            pair: Node = line.children[-2]
            name = pair.children[0]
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
                pairs[name.value] = pair
        return {name: pair.children[2] for name, pair in pairs.items()}
