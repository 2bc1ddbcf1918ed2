"""Where a command finds runs: a state file, or Temporal."""

import inspect
import shlex
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import typer

from touba.cli import temporal_options as option
from touba.cli.host_options import SecretsOption
from touba.cli.terminal import note, print_diagnostics, print_error
from touba.diagnostics import ToubaError
from touba.engine import Engine
from touba.runs.background import BackgroundLoop
from touba.runs.setup import Setup

if TYPE_CHECKING:
    from touba.runs.service import RunService

T = TypeVar("T")

StateOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The file that keeps runs. Default: .touba/state.db."),
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="The id of a stored run.")]

_USAGE_CODES = ("ArgumentsInvalid", "HostFolderNotFound", "RunNotFound", "Temporal")


class BackendOptions(NamedTuple):
    """Each field is also an option of every command that is `placed`."""

    secrets: SecretsOption = None
    state: StateOption = None
    temporal: option.TemporalOption = None
    namespace: option.NamespaceOption = None
    task_queue: option.TaskQueueOption = None
    tls: option.TlsOption = None
    api_key_handle: option.ApiKeyOption = None
    codec_key_handle: option.CodecKeyOption = None

    def check(self) -> None:
        if self.temporal is not None and self.state:
            raise ToubaError("ArgumentsInvalid", "pass --state or --temporal, not both")
        needs_temporal = self.namespace or self.api_key_handle or self.tls is not None
        if needs_temporal and self.temporal is None:
            message = "--namespace, --tls and --api-key-handle need --temporal ADDRESS"
            raise ToubaError("ArgumentsInvalid", message)

    def command(self, *words: str) -> str:
        """A command that reaches the same runs, ready to paste into a shell."""
        given = self._asdict() if self.temporal else {"state": self.state}
        tls = given.pop("tls", None)
        flags = [] if tls is None else ["--tls" if tls else "--no-tls"]
        for name, value in given.items():
            flags += [] if value is None else [f"--{name.replace('_', '-')}", str(value)]
        return shlex.join(["touba", *words, *flags])


class Connection(NamedTuple):
    service: "RunService"
    loop: BackgroundLoop

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self.loop.submit(work).wait()


def placed(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the options of a BackendOptions where the command takes one as `place`."""

    @wraps(command)
    def with_place(**options: Any) -> None:
        command(
            place=BackendOptions(*(options.pop(name) for name in BackendOptions._fields)), **options
        )

    own = inspect.signature(command)
    parameters = [it for it in own.parameters.values() if it.name != "place"]
    parameters += inspect.signature(BackendOptions).parameters.values()
    by_keyword = [it.replace(kind=it.KEYWORD_ONLY) for it in parameters]
    with_place.__dict__["__signature__"] = own.replace(parameters=by_keyword)
    with_place.__annotations__ = {it.name: it.annotation for it in parameters}
    return with_place


@contextmanager
def connected(
    place: BackendOptions, setup: Setup | None = None, engine: Engine | None = None
) -> Iterator[Connection]:
    """`engine` is `setup`, if it was already loaded for a new run."""
    place.check()
    setup = setup or Setup.of(None, None, None, place.secrets)
    loop = BackgroundLoop()
    services: list[RunService] = []

    async def close() -> None:
        for service in services:
            await service.close()

    try:
        services.append(loop.submit(_service(place, setup, engine)).wait())
        yield Connection(services[0], loop)
    finally:
        loop.close(close())


def ask_service(place: BackendOptions, work: Callable[["RunService"], Coroutine[Any, Any, T]]) -> T:
    """For a command that does one thing with the service, and exits if it is refused."""
    try:
        with connected(place) as connection:
            return connection.wait(work(connection.service))
    except ToubaError as error:
        print_error(error)
        raise typer.Exit(exit_status(error)) from None


def exit_status(error: ToubaError) -> int:
    return 2 if error.code.startswith(_USAGE_CODES) else 1


async def _service(place: BackendOptions, setup: Setup, engine: Engine | None) -> "RunService":
    if place.temporal is None:
        from touba.runs.sqlite.local import LocalRuns

        return LocalRuns(place.state, setup, engine=engine, warn=print_diagnostics)
    if setup != Setup(secrets=setup.secrets):
        note(
            "note: With --temporal, the worker's host files and models apply, not those named here."
        )
    from touba.runs.temporal import connect

    service: RunService = await connect(
        place.temporal,
        namespace=place.namespace,
        task_queue=place.task_queue,
        tls=place.tls,
        api_key_handle=place.api_key_handle,
        codec_key_handle=place.codec_key_handle,
        secrets=place.secrets,
        notify=note,
    )
    return service
