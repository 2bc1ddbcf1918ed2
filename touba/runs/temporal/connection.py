"""A client of one namespace and task queue, whose faults are ToubaErrors."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache

from attrs import frozen
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    Runtime,
    TelemetryConfig,
)
from temporalio.service import PayloadLimitsConfig, RPCError, RPCStatusCode

from touba.diagnostics import ToubaError
from touba.runs.temporal.codec import MIN_KEY_CHARACTERS, Encryption, data_converter, key_mismatch
from touba.runs.temporal.messages import MAX_AIR_BYTES
from touba.runs.temporal.settings import DEFAULT_TASK_QUEUE, Settings, invalid

SERVER_SECONDS = 15.0
FIRST_POLL_SECONDS = 5.0
"""A worker that was started a moment ago needs this long to appear."""

_NO_ANSWER = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)


@frozen
class Connection:
    client: Client
    address: str
    task_queue: str
    key_label: str
    """Ends each worker's identity, so that a client can compare keys before it sends anything."""

    @classmethod
    async def open(cls, settings: Settings) -> "Connection":
        encryption = _encryption(settings)
        label = f" touba-key={encryption.key_id if encryption else 'none'}"
        config = client_config(settings)
        async with _answering(settings.address):
            try:
                client = await Client.connect(
                    **config,
                    data_converter=data_converter(encryption),
                    identity=f"{os.getpid()}@{socket.gethostname()}{label}",
                    runtime=_runtime(),
                    payload_limits=PayloadLimitsConfig(payloads_warn_size=MAX_AIR_BYTES + 1024),
                )
            except (RuntimeError, ValueError) as error:
                raise _connection_fault(settings.address, error) from None
            await client.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=client.namespace)
            )
        return cls(client, settings.address, settings.task_queue or DEFAULT_TASK_QUEUE, label)

    @property
    def place(self) -> str:
        return f"namespace `{self.client.namespace}` at {self.address}"

    @asynccontextmanager
    async def asking_server(self) -> AsyncIterator[None]:
        async with _answering(self.address):
            yield

    async def require_worker(self, task_queue: str) -> None:
        """Temporal lists a worker for some minutes after its end, so this proves no presence."""
        give_up_at = asyncio.get_running_loop().time() + FIRST_POLL_SECONDS
        while True:
            workers = await self._workers(task_queue)
            if any(identity.endswith(self.key_label) for identity in workers):
                return
            if asyncio.get_running_loop().time() >= give_up_at:
                break
            await asyncio.sleep(0.1)
        if workers:
            raise key_mismatch(f"no worker on task queue `{task_queue}` has the same codec key")
        raise self.no_worker(task_queue)

    def no_worker(self, task_queue: str, consequence: str = "") -> ToubaError:
        message = f"no worker answers on task queue `{task_queue}` in {self.place}"
        help = f"Start one: `touba worker --temporal {self.address} --host DIR`. {consequence}"
        return ToubaError("TemporalNoWorker", message, help=help.strip())

    async def _workers(self, task_queue: str) -> list[str]:
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        async with self.asking_server():
            answer = await self.client.workflow_service.describe_task_queue(request, retry=True)
        return [poller.identity for poller in answer.pollers]


@asynccontextmanager
async def _answering(address: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(SERVER_SECONDS):
            yield
    except TimeoutError:
        raise _unreachable(address) from None
    except RPCError as error:
        raise server_fault(address, error) from None


def server_fault(address: str, error: RPCError) -> ToubaError:
    if error.status in _NO_ANSWER:
        return _unreachable(address)
    return _refused(address, error.message or error.status.name)


def _connection_fault(address: str, error: Exception) -> ToubaError:
    """The SDK gives only text here, which may quote a header, so none of it is shown."""
    if any(word in str(error) for word in ("Unauthenticated", "PermissionDenied")):
        return _refused(address, "the credentials were not accepted")
    return _unreachable(address)


def _refused(address: str, why: str) -> ToubaError:
    help = "Check --namespace, and the API key or client certificate."
    return ToubaError("TemporalRefused", f"Temporal at {address} refuses: {why}", help=help)


def _unreachable(address: str) -> ToubaError:
    help = "Check the address, that the server is up, and the TLS settings."
    return ToubaError("TemporalUnreachable", f"cannot reach Temporal at {address}", help=help)


def _encryption(settings: Settings) -> Encryption | None:
    key = settings.secret("--codec-key-handle", settings.codec_key_handle)
    if key is not None and len(key) < MIN_KEY_CHARACTERS:
        message = f"the codec key is shorter than {MIN_KEY_CHARACTERS} characters"
        raise invalid(message, "Make one with `openssl rand -base64 32`.")
    return None if key is None else Encryption(key)


def client_config(settings: Settings) -> ClientConnectConfig:
    try:
        config = ClientConfig.load_client_connect_config()
    except OSError as error:
        message = f"cannot read {error.filename}: {error.strerror}"
        raise invalid(message, "Check the TEMPORAL_TLS_* variables and the profile.") from None
    except (RuntimeError, ValueError):
        help = "Check TEMPORAL_PROFILE, TEMPORAL_CONFIG_FILE and the other TEMPORAL_* variables."
        raise invalid("Temporal's client settings cannot be read", help) from None
    config["target_host"] = settings.address
    if settings.namespace:
        config["namespace"] = settings.namespace
    if api_key := settings.secret("--api-key-handle", settings.api_key_handle):
        config["api_key"] = api_key
        config.setdefault("tls", True)
    if settings.tls is not None:
        config["tls"] = settings.tls and (config.get("tls") or True)
    return config


@cache
def _runtime() -> Runtime:
    """Left alone, the SDK's core writes its log to stdout, where it would spoil a result."""
    forwarding = LogForwardingConfig(logging.getLogger("temporalio.core"))
    logging.getLogger("temporalio").addHandler(logging.NullHandler())
    config = LoggingConfig(LoggingConfig.default.filter, forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=config))
