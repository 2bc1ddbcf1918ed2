"""What each capitalised name means in a module."""

from collections.abc import Collection
from typing import NamedTuple

from touba.air.refs import UNRESOLVED, BuiltinType, Ref, kind_of, module_of
from touba.compiler.modules import Module, Project
from touba.compiler.report import Report
from touba.diagnostics import Label, Span
from touba.diagnostics.phrases import article, either, quoted
from touba.syntax import Token
from touba.syntax import nodes as n

CALLABLE_KINDS = ("function", "tool", "skill", "agent", "strategy")
BUILTIN_TYPES = {it.value: it for it in BuiltinType}
IMPORT_WORDS = ("type", "define", "memory", *CALLABLE_KINDS)
KIND_OF_WORD = {"enum": "type", "define": "constant"}


def kind_declared_by(node: n.Declaration) -> str:
    return KIND_OF_WORD.get(node.first.value, node.first.value)


class Symbol(NamedTuple):
    ref: Ref
    span: Span
    """Its name, where it is declared."""


class Mention(NamedTuple):
    """A use of a declaration's name."""

    ref: Ref
    span: Span


class Namespace:
    """The names that one module declares or imports, and each place where it uses one."""

    def __init__(self, module: Module, report: Report) -> None:
        self.module, self.report = module, report
        self.declared: dict[str, Symbol] = {}
        self.declarations: dict[Ref, n.Declaration] = {}
        self.visible: dict[str, Symbol] = {}
        self.mentions: list[Mention] = []
        # A name in a broken item or a failed import may be fine once that fault is fixed.
        broken = (item for item in module.tree.items if isinstance(item, n.Broken))
        self._in_broken = {
            it.value for item in broken for it in item.tokens() if it.type == "UPPER"
        }
        self._in_imports: set[str] = set()
        self._by_kinds: dict[tuple[str, ...], list[str]] = {}
        self._imports: dict[str, Span] = {}
        for node in module.declarations:
            self._declare(node)

    def _declare(self, node: n.Declaration) -> None:
        name, kind = node.name, kind_declared_by(node)
        if first := self.declared.get(name.value):
            memories = kind == kind_of(first.ref) == "memory"
            self.report.error(
                "DuplicateMemoryDeclaration" if memories else "DuplicateDefinition",
                f"{quoted(name.value)} is declared twice",
                name.span,
                Label(first.span, "first declared here"),
                help="Rename or remove one. All declarations of a module share one set of names.",
            )
            return
        symbol = Symbol(f"{kind}:{self.module.name}/{name.value}", name.span)
        self.declared[name.value] = self.visible[name.value] = symbol
        self.declarations[symbol.ref] = node

    def may_declare(self, name: str) -> bool:
        """Whether a declaration of `name` may have been lost to a syntax error."""
        return name in self._in_broken or not self.module.tree.complete

    def resolve(
        self, name: Token, kinds: tuple[str, ...] | None, wanted: str, code: str, help: str = ""
    ) -> Ref:
        """The declaration of one of `kinds` (None for any). Otherwise reports `code`."""
        symbol = self.visible.get(name.value)
        if symbol and (kinds is None or kind_of(symbol.ref) in kinds):
            self.mentions.append(Mention(symbol.ref, name.span))
            return symbol.ref
        if symbol:
            message = (
                f"{quoted(name.value)} is {article(kind_of(symbol.ref))}, not {article(wanted)}"
            )
            declared = Label(symbol.span, "declared here")
            self.report.error(code, message, name.span, declared, help=help or None)
        elif name.value not in self._in_imports and not self.may_declare(name.value):
            advice = self.report.suggest(name.value, self._names_of(kinds))
            message = f"there is no {wanted} named {quoted(name.value)}"
            self.report.error(
                code, message, name.span, help=advice or help or "Declare it, or import it."
            )
        return UNRESOLVED

    def _names_of(self, kinds: tuple[str, ...] | None) -> Collection[str]:
        if kinds is None:
            return self.visible
        if kinds not in self._by_kinds:
            names = [name for name, it in self.visible.items() if kind_of(it.ref) in kinds]
            self._by_kinds[kinds] = [*names, *BUILTIN_TYPES] if "type" in kinds else names
        return self._by_kinds[kinds]

    def add_imports(self, namespaces: dict[str, "Namespace"]) -> None:
        for line in self.module.imports:
            word, names = line.kind, line.names
            self._in_imports.update(name.value for name in names)
            if word.value not in IMPORT_WORDS:
                self.report.error(
                    "ImportKindUnsupported",
                    f"{quoted(word.value)} is not a kind of import",
                    word.span,
                    help=f"Write {either(map(quoted, IMPORT_WORDS))}. An enum is a `type`.",
                )
            elif (source := namespaces.get(line.path.text)) and source is not self:
                for name in names:
                    self._import(word, name, source)

    def _import(self, word: Token, name: Token, source: "Namespace") -> None:
        symbol, shown = source.declared.get(name.value), quoted(name.value)
        if first := self._imports.get(name.value):
            self.report.repeated("DuplicateImport", f"the import of {shown}", name.span, first)
        elif own := self.declared.get(name.value):
            message = f"{shown} is both imported and declared here"
            help = "Remove the import, or rename the declaration."
            declared = Label(own.span, "declared here")
            self.report.error("ImportNameCollision", message, name.span, declared, help=help)
        elif symbol is None:
            self._missing_import(name, source)
        else:
            self.visible[name.value] = symbol
            self.mentions.append(Mention(symbol.ref, name.span))
            if kind_of(symbol.ref) != KIND_OF_WORD.get(word.value, word.value):
                self._wrong_kind(word, name, symbol)
        self._imports.setdefault(name.value, name.span)

    def _missing_import(self, name: Token, source: "Namespace") -> None:
        passed_on = source.visible.get(name.value)
        if source.may_declare(name.value):
            return
        self.report.error(
            "ImportDeclarationNotFound",
            f"the module {quoted(source.module.name)} declares no {quoted(name.value)}",
            name.span,
            help=f"Import it from `{module_of(passed_on.ref)}`, which declares it."
            if passed_on
            else self.report.suggest(name.value, source.declared),
        )

    def _wrong_kind(self, word: Token, name: Token, symbol: Symbol) -> None:
        kind = kind_of(symbol.ref)
        right_word = "define" if kind == "constant" else kind
        self.report.error(
            "ImportKindMismatch",
            f"{quoted(name.value)} is {article(kind)}, which `import {word.value}` cannot import",
            name.span,
            Label(symbol.span, "declared here"),
            help="A trigger cannot be imported."
            if kind == "trigger"
            else f"Write `import {right_word} {name.value} from {module_of(symbol.ref)}`.",
        )


def bind_names(project: Project, report: Report) -> dict[str, Namespace]:
    namespaces = {name: Namespace(module, report) for name, module in project.modules.items()}
    for namespace in reversed(namespaces.values()):
        namespace.add_imports(namespaces)
    return namespaces
