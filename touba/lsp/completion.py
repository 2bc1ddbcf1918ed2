"""What can be typed at a place. The grammar gives the keywords, and the compiler the names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from pathlib import Path

from attrs import evolve, fields_dict
from lsprotocol.types import CompletionItem, CompletionItemKind

from touba.air.check.tools import CAPABILITIES
from touba.air.definitions import RunLimits, Tool
from touba.air.expressions import ARITY
from touba.air.principals import declared_keys
from touba.air.refs import ACCESSES, CONTAINERS, is_unresolved, type_name
from touba.compiler.declarations import lower_all
from touba.compiler.lower.approvals import OPTIONS
from touba.compiler.lower.triggers import METHODS, TRIGGER_LIMITS
from touba.compiler.names import (
    BUILTIN_TYPES,
    CALLABLE_KINDS,
    IMPORT_WORDS,
    KIND_OF_WORD,
    kind_declared_by,
)
from touba.compiler.report import Report
from touba.diagnostics import ToubaError
from touba.lsp.drafts import HOLE, Draft, draft_at
from touba.lsp.outline import headings
from touba.lsp.text import Place
from touba.lsp.values import Value, choices_for
from touba.lsp.workspace import Analysis, Workspace
from touba.syntax import nodes as n
from touba.syntax.grammar import terminals

Items = Iterator[CompletionItem]

# The grammar takes any name in these places. By the words before it, or by the line above.
_NAMES_AFTER: dict[str, Iterable[str]] = {
    "import": IMPORT_WORDS,
    "callable_by": ("strategy", "agent"),
    "runs": ("strategy",),
    "on": ("request", "schedule"),
    "on request": METHODS,
}
_SETTINGS_UNDER = {"show": ["message"], "ask": ["prompt"], "human": ["context", *OPTIONS]}
# The kinds of declaration that can be named after a word.
_KINDS_AFTER = {
    **dict.fromkeys(("uses", "fallback", "parallel", ""), CALLABLE_KINDS),
    **dict.fromkeys(("as", "is", "are", "of", "gives", "case", "record", "("), ("type",)),
    **{word: (word,) for word in ("memory", "strategy", "agent")},
}
_ICONS = {
    **dict.fromkeys(CALLABLE_KINDS, CompletionItemKind.Function),
    "type": CompletionItemKind.Struct,
    "constant": CompletionItemKind.Constant,
    "memory": CompletionItemKind.Variable,
}


def completions(workspace: Workspace, file: str, place: Place) -> list[CompletionItem]:
    draft = draft_at(workspace.tree(file), workspace.text(file), place)
    if draft is None:
        return []
    analysis = workspace.analysis(file)
    if draft.words[:1] == ["import"]:
        names = _imports(workspace, analysis, draft)
    elif _wants_a_key(draft):
        keys = sorted(declared_keys(analysis.compilation.partial))
        names = (CompletionItem(key, kind=CompletionItemKind.Property) for key in keys)
    elif draft.before[-1][:1].isspace() or draft.words[:1] == ["define"]:
        names = _names(analysis, draft)
    else:
        names = iter(())
    keywords = [
        word
        for word, it in terminals().items()
        if it in draft.accepted and word[0].isalpha() and not _is_refused_later(word, draft)
    ]
    by_label: dict[str, CompletionItem] = {}
    for item in [*names, *_keywords([*_fixed_names(draft), *keywords])]:
        by_label.setdefault(item.label, item)
    return list(by_label.values())


def _wants_a_key(draft: Draft) -> bool:
    """Whether one of the principal's keys comes next."""
    match draft.words:
        case ["memory", _, "per"] | ["pins", _, *_, "as"]:
            return "NAME" in draft.accepted
        case words:
            return words == ["for"] and draft.tokens[0].value == "trigger"


def _is_refused_later(word: str, draft: Draft) -> bool:
    """The grammar has one rule for the approvals of tools and of statements."""
    if draft.words or not draft.parent.startswith("human"):
        return False
    return word in (("into", "on") if draft.tokens[0].value == "tool" else ("when",))


def _keywords(words: Iterable[str]) -> Items:
    return (CompletionItem(word, kind=CompletionItemKind.Keyword) for word in words)


def _fixed_names(draft: Draft) -> Iterable[str]:
    if draft.accepted.isdisjoint(("NAME", "UPPER")):
        return ()
    match draft.words:
        case ["memory", _] | ["uses", "memory", _]:
            return ACCESSES
        case ["requires", *_]:
            return CAPABILITIES
        case ["with"] if draft.tokens[0].value == "tool":
            return OPTIONS
        case ["with"]:
            return _SETTINGS_UNDER.get(draft.parent.partition(".")[0], ())
        case [] if draft.parent == "limits":
            return TRIGGER_LIMITS if draft.tokens[0].value == "trigger" else fields_dict(RunLimits)
        case words:
            return _NAMES_AFTER.get(" ".join(words), ())


def _names(analysis: Analysis, draft: Draft) -> Items:
    is_expression = "STRING" in draft.accepted and "LSQB" in draft.accepted
    if "NAME" in draft.accepted:
        yield from _values(analysis, draft)
    if is_expression:
        yield from _declarations(analysis, ("constant", "enum"))
        yield from (CompletionItem(name, kind=CompletionItemKind.Function) for name in ARITY)
    elif "UPPER" in draft.accepted:
        kinds = _KINDS_AFTER.get("".join(draft.words[-1:]), ())
        yield from _declarations(analysis, kinds)
        if kinds == ("type",) and draft.words[-1] not in ("case", "record"):
            yield from _keywords([*BUILTIN_TYPES, *CONTAINERS])


def _declarations(analysis: Analysis, kinds: tuple[str, ...]) -> Items:
    names = analysis.names
    words = {name: analysis.declaration(it.ref).first.value for name, it in names.visible.items()}
    # The compiler does not know a declaration that has a syntax error.
    words = {name.value: word for word, name, _ in headings(names.module.tree)} | words
    for name, word in words.items():
        kind = KIND_OF_WORD.get(word, word)
        if kind in kinds or word in kinds:
            yield CompletionItem(name, kind=_ICONS[kind], detail=word)


def _values(analysis: Analysis, draft: Draft) -> Items:
    item = draft.finished()
    if not isinstance(item, n.Declaration):
        return
    ref = f"{kind_declared_by(item)}:{analysis.names.module.name}/{item.name.value}"
    names = copy(analysis.names)
    names.declarations, names.mentions, names.report = {ref: item}, [], Report()
    definition = lower_all([names])[ref].definition
    partial = analysis.compilation.partial
    program = evolve(partial, definitions=partial.definitions | {ref: definition})
    icon = CompletionItemKind.Field if draft.words[-1:] == ["."] else CompletionItemKind.Variable
    choices = choices_for(program, definition, HOLE)
    if isinstance(definition, Tool) and draft.words[:1] in (["pins"], ["protects"]):
        choices = {it.name: Value(it.type, it.span) for it in definition.takes}
    for name, value in choices.items():
        if name.isidentifier() and name != HOLE:
            detail = None if is_unresolved(value.type) else type_name(value.type)
            yield CompletionItem(name, kind=icon, detail=detail)


def _imports(workspace: Workspace, analysis: Analysis, draft: Draft) -> Items:
    own = analysis.located(analysis.names.module.header).file
    modules = {
        ".".join(Path(file).relative_to(root).with_suffix("").parts): file
        for root, file in workspace.files(analysis.roots)
        if os.path.realpath(file) != own
    }
    words = draft.words
    if "from" in words and "NAME" in draft.accepted:
        typed = "".join(words[words.index("from") + 1 :])
        rests = (name.removeprefix(typed) for name in modules if name.startswith(typed))
        yield from (CompletionItem(rest, kind=CompletionItemKind.Module) for rest in rests)
    elif "UPPER" in draft.accepted:
        source = "".join(draft.after[0].partition("from ")[2].partition("#")[0].split())
        for module, file in modules.items():
            if source in ("", module):
                for name in _exports(workspace, file, words[1]):
                    text = name if draft.after[0].strip() else f"{name} from {module}"
                    yield CompletionItem(name, detail=module, insert_text=text)


def _exports(workspace: Workspace, file: str, import_word: str) -> Iterator[str]:
    with suppress(ToubaError):
        for word, name, _ in headings(workspace.tree(file)):
            if import_word in (word, KIND_OF_WORD.get(word)):
                yield name.value
