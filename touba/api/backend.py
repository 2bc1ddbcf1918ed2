"""All that a Runtime holds, apart from it, so that dropping the Runtime can close it."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from touba.air.check import Checked
from touba.api.host import Host
from touba.diagnostics import Diagnostic
from touba.engine import Functions
from touba.host.source import HostSource
from touba.runs.background import BackgroundLoop, Job
from touba.runs.engines import Engines
from touba.runs.listening import EventRelay, OnEvent
from touba.runs.service import RunService
from touba.runs.sqlite.local import LocalRuns
from touba.runs.sqlite.state import files_of
from touba.trace.sink import Listener

if TYPE_CHECKING:
    from touba.runs.temporal import Settings

T = TypeVar("T")


class Backend:
    def __init__(
        self,
        checked: Checked,
        host: Host | None,
        models: Functions,
        tools: Functions,
        state: Path | None,
        temporal: str | None,
    ) -> None:
        self.checked = checked
        self._has_host = host is not None
        host = host or Host()
        self.engines = Engines(
            HostSource(host._files),
            host._setup,
            models=models,
            tools=tools,
            private=files_of(state),
        )
        engine = self.engines.get(checked)
        self.warnings, self.requests = engine.warnings, engine.requests
        self.local: LocalRuns | None = None
        """None on Temporal."""
        if temporal is None:
            self.local = LocalRuns(state, host._setup, engines=self.engines, deployed=checked)
        else:
            self._settings = _temporal_settings(temporal, host)
        self.loop = BackgroundLoop()
        self._temporal: RunService | None = None
        self._connecting = asyncio.Lock()
        self._on_temporal = AsyncExitStack()
        self._relay = EventRelay()

    def ask(self, work: Callable[[RunService], Coroutine[Any, Any, T]]) -> Job[T]:
        return self.loop.submit(work(self.local) if self.local else self._ask_temporal(work))

    def listener(self, run_id: str, functions: tuple[OnEvent, ...]) -> Listener | None:
        return self._relay.listener(run_id, functions) if functions else None

    async def reload(self, host: Host) -> tuple[Diagnostic, ...]:
        return self.engines.replace(HostSource(host._files), host._setup, self.checked).warnings

    def close(self) -> None:
        async def last() -> None:
            await self._on_temporal.aclose()
            await (self.local or self.engines).close()

        self.loop.close(last())
        self._relay.close()

    async def _ask_temporal(self, work: Callable[[RunService], Coroutine[Any, Any, T]]) -> T:
        from touba.runs.temporal import for_application

        async with self._connecting:
            self._temporal = self._temporal or await self._on_temporal.enter_async_context(
                for_application(self._settings, self.checked, self.engines, has_host=self._has_host)
            )
        return await work(self._temporal)


def _temporal_settings(address: str, host: Host) -> "Settings":
    from touba.runs.temporal import Settings, require_extra

    require_extra()
    secrets = host._files.paths.secrets
    return Settings(
        address,
        task_queue=os.environ.get("TEMPORAL_TASK_QUEUE") or None,
        codec_key_handle=os.environ.get("TOUBA_CODEC_KEY_HANDLE") or None,
        secrets=secrets and secrets.absolute(),
    )
