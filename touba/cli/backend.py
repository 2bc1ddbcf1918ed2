"""Where a command finds runs: a state file, or Temporal."""

import inspect
import shlex
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import typer

from touba.cli import temporal_options as option
from touba.cli.host_options import SecretsOption
from touba.cli.terminal import note, print_diagnostics, print_error
from touba.diagnostics import ToubaError
from touba.runs.background import BackgroundLoop
from touba.runs.service import RunService
from touba.runs.setup import Setup
from touba.runs.sqlite.local import LocalRuns
from touba.runs.sqlite.state import DEFAULT_PATH

if TYPE_CHECKING:
    from touba.runs.temporal import Settings

Command = Callable[..., None]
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

    @property
    def state_file(self) -> Path:
        return self.state or DEFAULT_PATH

    def check(self) -> None:
        if self.temporal is not None and self.state:
            raise ToubaError("ArgumentsInvalid", "pass --state or --temporal, not both")
        needs_temporal = self.namespace or self.api_key_handle or self.tls is not None
        if needs_temporal and self.temporal is None:
            message = "--namespace, --tls and --api-key-handle need --temporal ADDRESS"
            raise ToubaError("ArgumentsInvalid", message)

    def temporal_settings(self) -> "Settings":
        from touba.runs.temporal import Settings

        handles = self.api_key_handle, self.codec_key_handle, self.secrets
        return Settings(self.temporal or "", self.namespace, self.task_queue, self.tls, *handles)

    def command(self, *words: str) -> str:
        """A command that reaches the same runs, ready to paste into a shell."""
        given = self._asdict() if self.temporal else {"state": self.state}
        tls = given.pop("tls", None)
        flags = [] if tls is None else ["--tls" if tls else "--no-tls"]
        for name, value in given.items():
            flags += [] if value is None else [f"--{name.replace('_', '-')}", str(value)]
        return shlex.join(["touba", *words, *flags])


class Connection(NamedTuple):
    service: RunService
    loop: BackgroundLoop

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self.loop.submit(work).wait()


def with_options(name: str, group: Any) -> Callable[[Command], Command]:
    """Shows typer the fields of a NamedTuple as options, where a command takes one as `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_group(**options: Any) -> None:
            command(**{name: group(*(options.pop(it) for it in group._fields))}, **options)

        own = inspect.signature(command)
        parameters = [it for it in own.parameters.values() if it.name != name]
        parameters += inspect.signature(group).parameters.values()
        by_keyword = [it.replace(kind=it.KEYWORD_ONLY) for it in parameters]
        with_group.__dict__["__signature__"] = own.replace(parameters=by_keyword)
        with_group.__annotations__ = {it.name: it.annotation for it in parameters}
        return with_group

    return decorate


placed = with_options("place", BackendOptions)


@contextmanager
def connected(
    place: BackendOptions, setup: Setup | None = None, private: Sequence[Path] = ()
) -> Iterator[Connection]:
    """`private` are files that no sandboxed handler may see."""
    place.check()
    setup = setup or Setup.of(None, None, None, place.secrets)
    loop = BackgroundLoop()
    services: list[RunService] = []

    async def close() -> None:
        for service in services:
            await service.close()

    try:
        services.append(loop.submit(_service(place, setup, private)).wait())
        yield Connection(services[0], loop)
    finally:
        loop.close(close())


def ask_service(place: BackendOptions, work: Callable[[RunService], Coroutine[Any, Any, T]]) -> T:
    """For a command that does one thing with the service, and exits if it is refused."""
    with exiting_if_refused(), connected(place) as connection:
        return connection.wait(work(connection.service))


@contextmanager
def exiting_if_refused() -> Iterator[None]:
    try:
        yield
    except ToubaError as error:
        print_error(error)
        raise typer.Exit(exit_status(error)) from None


def exit_status(error: ToubaError) -> int:
    return 2 if error.code.startswith(_USAGE_CODES) else 1


async def _service(place: BackendOptions, setup: Setup, private: Sequence[Path]) -> RunService:
    if place.temporal is None:
        return LocalRuns(place.state, setup, private=private, warn=print_diagnostics)
    if setup != Setup(secrets=setup.secrets):
        note(
            "note: With --temporal, the worker's host files and models apply, not those named here."
        )
    from touba.runs.temporal import connect

    service = await connect(place.temporal_settings(), notify=note)
    service.known_secrets = setup.known_secrets
    return service
