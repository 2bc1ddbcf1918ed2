"""Where a memory's resource says that its rows are."""

from collections.abc import Mapping
from importlib.util import find_spec

from touba.air.refs import Ref, name_of
from touba.diagnostics import ToubaError, did_you_mean
from touba.host.files import HostFiles
from touba.host.resources import POSTGRES_STORE, SQLITE_STORE, STORE_PROVIDERS
from touba.memory.database import Database


def locate(memory: Ref, host: HostFiles, secrets: Mapping[str, str]) -> Database:
    """`secrets` are those that the caller may use. Nothing is opened yet."""
    resource = host.resource(memory)
    provider = resource.provider if resource else ""
    settings = set(resource.config or ()) if resource else set()

    def invalid(problem: str, help: str) -> ToubaError:
        message = f'in {host.paths.resources}, "{memory}" {problem}'
        return ToubaError("StoreBindingInvalid", message, help=help)

    if resource is None or provider not in STORE_PROVIDERS:
        help = f'Set its "provider" to "{SQLITE_STORE}" or "{POSTGRES_STORE}".'
        raise invalid(
            "is not in the bundled store", did_you_mean(provider, STORE_PROVIDERS) or help
        )
    if provider == SQLITE_STORE:
        from touba.memory.sqlite import Sqlite

        path = host.store_file(memory)
        if path is None or settings != {"path"}:
            raise invalid("needs one setting, its file", 'Write "config": {"path": "memory.db"}.')
        return Sqlite(path)
    if len(resource.secrets) != 1 or settings:
        help = 'List the handle of the DSN under "secrets", and leave out "config".'
        raise invalid("needs one secret and no settings", help)
    [handle] = resource.secrets
    if handle not in secrets:
        help = f'Give {handle} a value, and list it in the "secrets" of each tool\'s binding.'
        raise invalid(f"needs the secret {handle}", help)
    if find_spec("psycopg") is None:
        message = f"memory {name_of(memory)} is in PostgreSQL, which needs the `psycopg` package"
        raise ToubaError("StoreExtraMissing", message, help='Run `pip install "touba[postgres]"`.')
    from touba.memory.postgres import Postgres

    return Postgres(secrets[handle], handle)


def host_secrets(memory: Ref, host: HostFiles, now: float) -> dict[str, str]:
    """The usable secrets of a memory's resource."""
    resource = host.resource(memory)
    usable = (it for it in (resource.secrets if resource else ()) if not host.vault.fault(it, now))
    return {it: str(secret.value) for it in usable if (secret := host.vault.get(it))}
