"""`touba lineage`."""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from touba.cli import auditing
from touba.cli.auditing import FORMAT, HtmlOption, KeyOption
from touba.cli.run_options import For, principal_of
from touba.cli.terminal import note, print_error
from touba.diagnostics import ToubaError, printable

if TYPE_CHECKING:
    from touba.audit.collection import Collection
    from touba.audit.lineage import Lineage
    from touba.audit.seals import SealReport

_MOST_NAMED = 5
_DIGEST = re.compile(r"[0-9a-f]{64}")


def lineage_command(
    fact: Annotated[
        str, typer.Argument(metavar="DIGEST", help="The fact's SHA-256, or with --text the fact.")
    ],
    traces: Annotated[
        list[str], typer.Argument(metavar="TRACE-or-DIR...", help="Where the traces are.")
    ],
    text: Annotated[bool, typer.Option("--text", help="Take the fact itself for DIGEST.")] = False,
    whom: For = None,
    style: Annotated[Literal["text", "json", "prov"], FORMAT] = "text",
    html: HtmlOption = None,
    key: KeyOption = None,
) -> None:
    """Show where a fact came from, and what it may have influenced.

    With --for, only the steps of that principal's runs are listed.
    """
    from touba.audit.collection import Collection
    from touba.audit.lineage import digest_of, follow

    principal = principal_of(whom)
    if text and os.path.exists(fact) and not os.path.exists(traces[-1]):
        fact, traces = traces[-1], [fact, *traces[:-1]]  # `touba lineage DIR --text FACT`
    with auditing.auditing():
        collection = Collection()
        files = collection.find(map(Path, traces))
        auditing.keep_inputs(html, [*files, *filter(None, [key])])
        if seals := _check_seals(key, files, collection) if key else None:
            auditing.print_seal_faults(seals, style)
        _read(files, collection)
        faults = [it.message for it in collection.faults]
        digest = digest_of(fact) if text else fact
        _report(follow(digest, collection.influence, faults, principal, seals), style, html)
    if faults or (seals and seals.fault_count):
        cause = "could be read whole" if faults else "is as it was sealed"
        note(f"The answer may be incomplete: not every trace {cause}.")
        raise typer.Exit(1)


def _check_seals(key: Path, files: dict[Path, bool], collection: "Collection") -> "SealReport":
    from touba.audit.seals import check_seals
    from touba.trace.reading import holds_trace

    traces = [path for path, is_named in files.items() if is_named or holds_trace(path)]
    return check_seals(key, traces, collection.sealed_folders)


def _read(files: dict[Path, bool], collection: "Collection") -> None:
    for path in _with_progress(list(files)):
        collection.read(path, named=files[path])
    if others := collection.passed_over:
        names = ", ".join(printable(str(it)) for it in others[:_MOST_NAMED])
        more = f" and {len(others) - _MOST_NAMED:,} more" if len(others) > _MOST_NAMED else ""
        note(f"note: passed over what is not a trace: {names}{more}")
    for fault in collection.faults:
        print_error(fault)
    if not collection.influence.runs:
        help = "Write traces with `touba exec --trace-out FILE.json`."
        raise ToubaError("LineageTracesMissing", "found no trace to search", help=help)


def _report(found: "Lineage", style: str, html: Path | None) -> None:
    from touba.audit.lineage_text import lineage_lines
    from touba.audit.prov import prov_json

    # A handler may report any text as a digest, so an odd one is wrong only if nothing has it.
    if not (found.memories or found.refused or _DIGEST.fullmatch(found.digest)):
        help = "Give 64 hexadecimal digits, or add --text to give the fact itself."
        print_error(ToubaError("LineageDigestInvalid", "DIGEST is not a SHA-256", help=help))
        raise typer.Exit(2)
    if html:
        from touba.audit.lineage_page import lineage_page

        auditing.write_page(html, lineage_page(found))
    if style == "text":
        auditing.print_lines(lineage_lines(found))
    elif style == "json":
        print(json.dumps(found.to_json()))
    else:
        print(json.dumps(prov_json(found)))
        for warning in found.notes:  # PROV has no place for them.
            note(f"warning: {printable(warning)}")


def _with_progress(paths: list[Path]) -> Iterable[Path]:
    if not sys.stderr.isatty():
        return paths
    from rich.console import Console
    from rich.progress import track

    return track(paths, "Reading traces", console=Console(stderr=True), transient=True)
