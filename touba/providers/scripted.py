"""A model that reads its replies from a file, in order."""

from pathlib import Path

from touba.air.refs import name_of
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import ModelRequest
from touba.documents.json_text import read_document
from touba.providers.provider import UNAVAILABLE, Provider, Reply
from touba.providers.replies import actions_of

_INVALID = "DecisionScriptInvalid"


class Script(Provider):
    def __init__(self, path: Path) -> None:
        document = read_document(path, code=_INVALID)
        if type(document.value) is not list:
            found = document.diagnostic(_INVALID, (), "expected a list", "Put the replies in [ ].")
            raise ToubaError(_INVALID, f"{path} is not a script", diagnostics=[found])
        self._name = path.name
        self._replies = document.value

    async def reply(self, request: ModelRequest) -> Reply:
        if request.cursor < len(self._replies):
            return Reply(actions_of(self._replies[request.cursor]))
        message = (
            f"agent {name_of(request.agent_ref)} needs reply {request.cursor + 1}, "
            f"and its script has {len(self._replies)}"
        )
        return Reply(failure=Failure(UNAVAILABLE, message, f"Add a reply to {self._name}."))
