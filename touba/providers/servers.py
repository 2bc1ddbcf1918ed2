"""A model behind a server, reached through its vendor's SDK."""

import asyncio
from functools import cached_property
from importlib import import_module
from typing import Any, cast

from touba.air.definitions import Agent, Program
from touba.air.refs import name_of
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import ModelRequest
from touba.documents.bodies import limit_body
from touba.documents.files import MIB
from touba.providers.dialect import Conversation, Dialect
from touba.providers.prompts import conversation
from touba.providers.provider import REFUSED, UNAVAILABLE, Provider, Reply
from touba.providers.replies import parse
from touba.providers.reply_parser import interpret
from touba.providers.settings import ServerSettings
from touba.providers.statuses import error_in_reply, refusal, wants_new_limit_name
from touba.providers.tool_catalogue import ToolCatalogue

MAX_REPLY_BYTES = 8 * MIB
_MODULES = {
    ("openai", "chat"): "openai_chat",
    ("openai", "responses"): "openai_responses",
    ("anthropic", "chat"): "anthropic_messages",
}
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


class _TooLarge(Exception):
    """A body is over `MAX_REPLY_BYTES`."""


async def _limit_size(response: Any) -> None:
    limit_body(response, MAX_REPLY_BYTES, _TooLarge)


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
        # OpenAI's and Azure's reasoning models refuse `max_tokens`, and some other servers
        # ignore the name that took its place.
        self._old_limit_name = bool(settings.base_url and not settings.reasoning_effort)
        self._who = f"the model server of agent {name_of(agent.ref)}"
        self._connection: tuple[Dialect, Any] | None = None
        self._connecting = asyncio.Lock()

    @cached_property
    def _catalogue(self) -> ToolCatalogue:
        return ToolCatalogue(self._program, self._agent)

    async def prepare(self) -> Failure | None:
        if self._key and not (self._key.isascii() and self._key.isprintable()):
            message = f"the API key for {self._who} holds a character that no key has"
            return Failure("SecretNotResolved", message, "Copy the key again.")
        if self._connection:
            return None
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
        asking = conversation(
            self._catalogue,
            self._agent,
            request,
            as_json=self._as_json,
            keeps_prefix=dialect.KEEPS_PREFIX,
        )
        try:
            body = parse(await self._post(dialect, client, asking))
        except _Failed as failed:
            return failed.reply
        generation, error = dialect.read_reply(body), error_in_reply(self._who, body)
        if generation is None:
            message = f"{self._who} sent something that is not a reply in {self._vendor}'s format"
            return error or Reply(failure=Failure(UNAVAILABLE, message, "Check the base URL."))
        spent = (error or Reply())._replace(
            input_tokens=generation.input_tokens, output_tokens=generation.output_tokens
        )
        if error:
            return spent
        if generation.ending == "failed":
            message = f"{self._who} broke off before the end of its reply"
            failure = Failure(UNAVAILABLE, message, "Look in the server's log.")
            return spent._replace(failure=failure, retry_after=0)
        if generation.ending == "refused":
            message = f"the model of agent {name_of(self._agent.ref)} declined the request"
            help = "Review the agent's responsibility and inputs."
            return spent._replace(failure=Failure(REFUSED, message, help))
        actions, said = interpret(self._catalogue, generation, request.step_index, self._as_json)
        return spent._replace(actions=tuple(actions), state=said)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection[1].close()

    def _connect(self) -> tuple[Dialect, Any]:
        module = _MODULES[self._vendor, self._settings.api]
        dialect = cast(Dialect, import_module(f"touba.providers.{module}"))

        async def send_only_the_bound_key(request: Any) -> None:
            """An SDK adds headers from the environment, and those are for its vendor alone."""
            for name in [it for it in request.headers if not it.startswith(_PROTOCOL_HEADERS)]:
                del request.headers[name]
            if self._key:
                request.headers.update(dialect.key_headers(self._key))

        options: dict[str, Any] = {"base_url": it} if (it := self._settings.base_url) else {}
        hooks = {"request": [send_only_the_bound_key] if options else [], "response": [_limit_size]}
        # A redirect would take the prompt to an address that nobody bound.
        http = dialect.sdk.DefaultAsyncHttpxClient(follow_redirects=False, event_hooks=hooks)
        # The pool does the timing and the retries, so that each attempt is budgeted and traced.
        options |= {"http_client": http, "max_retries": 0, "timeout": None}
        return dialect, dialect.connect(self._key or _NO_KEY, **options)

    async def _post(self, dialect: Dialect, client: Any, asking: Conversation) -> bytes:
        """The raw body, since an SDK's own parser would hide a repeated key."""
        old_limit_name = self._old_limit_name
        try:
            async with dialect.send(client, self._settings, asking, old_limit_name) as response:
                body: bytes = await response.read()
        except dialect.sdk.APIStatusError as error:
            if old_limit_name and wants_new_limit_name(error.status_code, error.body):
                self._old_limit_name = False
                return await self._post(dialect, client, asking)
            status, headers = error.status_code, error.response.headers
            raise _Failed(refusal(self._who, status, headers, error.body)) from None
        except Exception as error:
            if isinstance(cause := error.__cause__ or error, _TooLarge):
                message = f"{self._who} sent a reply of over {MAX_REPLY_BYTES // MIB} MiB"
                failure = Failure(UNAVAILABLE, message, 'Set "max_tokens".')
                raise _Failed(Reply(failure=failure)) from None
            message = f"the connection to {self._who} failed ({type(cause).__name__})"
            failure = Failure(UNAVAILABLE, message, "Check that it is running, and the base URL.")
            raise _Failed(Reply(failure=failure, retry_after=0)) from None
        return body
