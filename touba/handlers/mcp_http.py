"""An MCP server that is reached by Streamable HTTP."""

import asyncio

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from touba.dispatch.ports import HandlerFault, KeepLocksUntil
from touba.documents.bodies import limit_body
from touba.handlers.faults import cannot_start
from touba.handlers.mcp_server import MAX_MESSAGE_BYTES, McpServer, message_too_large

_GOODBYE_SECONDS = 1
_HELP_BY_STATUS = {
    401: "Check the secret that the handler names as its `bearer`.",
    403: "Check that the handler's `bearer` may use this server.",
    429: "Make fewer calls at once, or try later.",
}
_CHECK_THE_URL = "Check that it is running, and that `url` is its Streamable HTTP endpoint."


class _Interrupted(httpx2.RequestError):
    """The SDK gives an error of this family to the one call that it concerns."""

    def __init__(self, fault: HandlerFault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class HttpServer(McpServer):
    def __init__(self, url: str, token: str | None) -> None:
        self._url = url
        self._token = token
        self._done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        super().__init__()

    async def close(self) -> None:
        self._end()
        await asyncio.wait([self.session], timeout=_GOODBYE_SECONDS)
        self.session.cancel()
        await asyncio.wait([self.session])

    async def _connect(self) -> None:
        headers = {"accept-encoding": "identity"}  # A compressor may hold an event back.
        if self._token:
            headers["authorization"] = f"Bearer {self._token}"
        try:
            # Each call has the binding's timeout.
            async with httpx2.AsyncClient(
                headers=headers, timeout=None, event_hooks={"response": [_check]}
            ) as http:
                transport = streamable_http_client(
                    self._url,
                    http_client=http,
                    max_sse_event_size=MAX_MESSAGE_BYTES,
                    keep_open_on_network_error=True,
                )
                await self._use(transport, "auto", self._done)
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            silent = cannot_start("the MCP server did not list its tools", _CHECK_THE_URL)
            self._fault = self._transport_fault(error) or silent

    def _abandon(self, keep_locks_until: KeepLocksUntil) -> None:
        """The SDK tells the server, and nothing shows when another machine has stopped."""
        self._retired = self._retired or not self._client

    def _end(self) -> None:
        if not self._done.done():
            self._done.set_result(None)
            if not self._client:
                self.session.cancel()

    def _transport_fault(self, error: Exception) -> HandlerFault | None:
        if isinstance(error, SessionNotFoundError):
            self._retired = True
            return cannot_start("the MCP server ended the connection", _CHECK_THE_URL)
        if not isinstance(error, ConnectionClosedError):
            return None
        cause = error.__cause__
        if isinstance(cause, _Interrupted):
            return cause.fault
        kind = type(cause or error).__name__
        # A GET only picks up the reply to a call that was already sent.
        if isinstance(cause, httpx2.ConnectError) and cause.request.method == "POST":
            return cannot_start(f"the MCP server cannot be reached ({kind})", _CHECK_THE_URL)
        message = f"the connection to the MCP server failed before its reply ({kind})"
        return HandlerFault("ToolHandlerProcessError", message, help="Look in the server's log.")


async def _check(response: httpx2.Response) -> None:
    status = response.status_code
    if response.request.method == "POST" and status in _HELP_BY_STATUS:
        reason = f"the MCP server answered with HTTP status {status}"
        raise _Interrupted(cannot_start(reason, _HELP_BY_STATUS[status]))
    # The SDK limits the size of an event, but not that of a plain JSON reply.
    limit_body(response, MAX_MESSAGE_BYTES, lambda: _Interrupted(message_too_large()))
