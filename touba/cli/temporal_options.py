"""The options that reach Temporal. Importing this needs no extra."""

from typing import Annotated, Any

import typer


def _option(name: str, help: str, metavar: str | None = None, envvar: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, envvar=envvar, help=help)


TemporalOption = Annotated[
    str | None, _option("--temporal", "The Temporal server, as HOST:PORT.", "ADDRESS")
]
NamespaceOption = Annotated[
    str | None,
    _option(
        "--namespace", "Temporal's namespace. Default: TEMPORAL_NAMESPACE, or `default`.", "NAME"
    ),
]
TaskQueueOption = Annotated[
    str | None,
    _option(
        "--task-queue", "Temporal's task queue. Default: `touba`.", "NAME", "TEMPORAL_TASK_QUEUE"
    ),
]
TlsOption = Annotated[
    bool | None,
    _option("--tls/--no-tls", "TLS to Temporal. Default: on with an API key or a certificate."),
]
ApiKeyOption = Annotated[
    str | None,
    _option("--api-key-handle", "The secret that holds Temporal's API key.", "HANDLE"),
]
CodecKeyOption = Annotated[
    str | None,
    _option(
        "--codec-key-handle",
        "The secret whose key encrypts all that Temporal stores.",
        "HANDLE",
        "TOUBA_CODEC_KEY_HANDLE",
    ),
]
