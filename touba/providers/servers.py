"""A model behind a server, reached through its vendor's SDK."""

import asyncio
from functools import cached_property
from importlib import import_module
from typing import Any, cast

from touba.air.definitions import Agent, Program
from touba.air.refs import name_of
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import ModelRequest
from touba.documents.files import MIB
from touba.providers.dialect import Conversation, Dialect, parse
from touba.providers.prompts import conversation
from touba.providers.provider import UNAVAILABLE, Provider, Reply
from touba.providers.reply_parser import interpret
from touba.providers.settings import ServerSettings
from touba.providers.statuses import refusal
from touba.providers.tool_catalogue import ToolCatalogue

MAX_REPLY_BYTES = 8 * MIB
_MODULES = {"openai": "openai_chat", "anthropic": "anthropic_messages"}
_NO_KEY = "none"
"""An SDK that is given no key looks for one in the environment."""
_PROTOCOL_HEADERS = (
    "accept",
    "anthropic-version",
    "connection",
    "content-",
    "host",
    "user-agent",
    "x-stainless-",
)


class _Failed(Exception):
    def __init__(self, reply: Reply) -> None:
        super().__init__()
        self.reply = reply


class ServerModel(Provider):
    def __init__(
        self, program: Program, agent: Agent, vendor: str, settings: ServerSettings, key: str | None
    ) -> None:
        self._program = program
        self._agent = agent
        self._vendor = vendor
        self._settings = settings
        self._key = key
        self._as_json = settings.output == "json_schema"
        self._who = f"the model server of agent {name_of(agent.ref)}"
        self._connection: tuple[Dialect, Any] | None = None
        self._connecting = asyncio.Lock()

    @cached_property
    def _menu(self) -> ToolCatalogue:
        return ToolCatalogue(self._program, self._agent)

    async def prepare(self) -> Failure | None:
        if self._key and not (self._key.isascii() and self._key.isprintable()):
            message = f"the API key for {self._who} holds a character that no key has"
            return Failure("SecretNotResolved", message, "Copy the key again.")
        async with self._connecting:
            try:
                # An SDK takes a second to import, which other branches should not wait for.
                self._connection = self._connection or await asyncio.to_thread(self._connect)
            except Exception as error:
                message = f"the `{self._vendor}` SDK could not start: {type(error).__name__}"
                help = (
                    f'Run `pip install "touba[{self._vendor}]"`, and check the base URL '
                    "and the proxy settings."
                )
                return Failure(UNAVAILABLE, message, help)
        return None

    async def reply(self, request: ModelRequest) -> Reply:
        assert self._connection
        dialect, client = self._connection
        asking = conversation(self._menu, self._agent, request, self._as_json)
        try:
            heard = dialect.hear(parse(await self._post(dialect, client, asking)))
        except _Failed as failed:
            return failed.reply
        if heard is None:
            message = f"{self._who} sent something that is not a reply in {self._vendor}'s format"
            return Reply(failure=Failure(UNAVAILABLE, message, "Check the base URL."))
        spent = Reply(input_tokens=heard.input_tokens, output_tokens=heard.output_tokens)
        if heard.ending == "refused":
            message = f"the model of agent {name_of(self._agent.ref)} declined the request"
            help = "Review the agent's responsibility and inputs."
            return spent._replace(failure=Failure("AgentDecisionProviderRefused", message, help))
        actions, said = interpret(self._menu, heard, request.step_index, self._as_json)
        return spent._replace(actions=tuple(actions), state=said)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection[1].close()

    def _connect(self) -> tuple[Dialect, Any]:
        dialect = cast(Dialect, import_module(f"touba.providers.{_MODULES[self._vendor]}"))

        async def send_only_the_bound_key(request: Any) -> None:
            """An SDK adds headers from the environment, and those are for its vendor alone."""
            for name in [it for it in request.headers if not it.startswith(_PROTOCOL_HEADERS)]:
                del request.headers[name]
            if self._key:
                request.headers.update(dialect.key_headers(self._key))

        options: dict[str, Any] = {"base_url": it} if (it := self._settings.base_url) else {}
        hooks = {"request": [send_only_the_bound_key] if options else []}
        # A redirect would take the prompt to an address that nobody bound.
        http = dialect.sdk.DefaultAsyncHttpxClient(follow_redirects=False, event_hooks=hooks)
        # The pool does the timing and the retries, so that each attempt is budgeted and traced.
        options |= {"http_client": http, "max_retries": 0, "timeout": None}
        return dialect, dialect.connect(self._key or _NO_KEY, **options)

    async def _post(self, dialect: Dialect, client: Any, asking: Conversation) -> bytes:
        """The raw body, since an SDK's own parser would hide a repeated key."""
        body = bytearray()
        try:
            async with dialect.send(client, self._settings, asking) as response:
                async for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        break
        except dialect.sdk.APIStatusError as error:
            status, headers = error.status_code, error.response.headers
            raise _Failed(refusal(self._who, status, headers, error.body)) from None
        except Exception as error:
            kind = type(error.__cause__ or error).__name__
            message = f"the connection to {self._who} failed ({kind})"
            failure = Failure(UNAVAILABLE, message, "Check that it is running, and the base URL.")
            raise _Failed(Reply(failure=failure, retry_after=0)) from None
        if len(body) > MAX_REPLY_BYTES:
            message = f"{self._who} sent a reply of over {MAX_REPLY_BYTES // MIB} MiB"
            raise _Failed(Reply(failure=Failure(UNAVAILABLE, message, 'Set "max_tokens".')))
        return bytes(body)
