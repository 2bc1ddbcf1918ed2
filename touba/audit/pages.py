"""Self-contained pages. A page carries its data as JSON, and its script sets only plain text."""

import json
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any

from touba.audit.lines import shown

_SHARED_SCRIPTS = ("elements", "layout", "tabs", "list")


def all_shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {shown(key): all_shown(it) for key, it in value.items()}
    if isinstance(value, list | tuple):
        return [all_shown(it) for it in value]
    return shown(value) if isinstance(value, str) else value


def page(name: str, scripts: Sequence[str], data: dict[str, Any]) -> str:
    """The scripts are joined in order, and share one scope."""
    style = _asset("page.css") + _asset(f"{name}.css")
    script = "\n".join(_asset(f"{it}.js") for it in (*_SHARED_SCRIPTS, *scripts))
    policy = (
        f"default-src 'none'; script-src {_allow(script)}; style-src {_allow(style)}; "
        "base-uri 'none'; form-action 'none'"
    )
    # Without a `<`, no text in the data can end the element that holds it.
    inert = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>Touba {name}</title>\n<style>{style}</style>\n</head>\n<body>\n"
        "<noscript>This page needs JavaScript. It loads nothing from the network.</noscript>\n"
        f'<script type="application/json" id="data">{inert}</script>\n'
        f"<script>{script}</script>\n</body>\n</html>\n"
    )


def _asset(name: str) -> str:
    return files("touba.audit").joinpath("assets", name).read_text(encoding="utf-8")


def _allow(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"
