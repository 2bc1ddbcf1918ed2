"""`--agent-decision-provider FILE`: one Python function that decides for every agent."""

import runpy
from collections.abc import Callable
from typing import Any

from touba.diagnostics import ToubaError

_NAMES = ("decide_agent_capability", "decide")


def load_decision_provider(path: str) -> Callable[..., Any]:
    if not path.endswith(".py"):
        raise _invalid(path, "is not a Python file")
    try:
        names = runpy.run_path(path, run_name="touba_decision_provider")
    except (Exception, SystemExit) as error:  # Its text may hold a secret.
        raise _invalid(path, f"cannot be loaded: {type(error).__name__}") from None
    for name in _NAMES:
        if callable(function := names.get(name)):
            return function  # type: ignore[no-any-return]
    raise _invalid(path, "defines no decision function")


def _invalid(path: str, problem: str) -> ToubaError:
    help = f"Name a .py file that defines `{_NAMES[0]}(request)` or `{_NAMES[1]}(request)`."
    return ToubaError("DecisionProviderInvalid", f"{path} {problem}", help=help)
