"""Start PostgreSQL on loopback, and show what each agent can and cannot do to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from examples.demo_kit.postgres import Server, throwaway_server
from examples.demo_kit.steps import Shell, editing, prepare, scratch_copy

RECORD = "touba exec tickets.tb --host . --entry Record"
REVIEW = "touba exec tickets.tb --host . --entry Review"


@contextmanager
def running_database() -> Iterator[tuple[Shell, Server]]:
    with (
        scratch_copy(Path(__file__).parent) as folder,
        throwaway_server(folder / "schema.sql") as server,
    ):
        yield Shell(folder, server.secrets), server


def revoke_writing(folder: Path) -> None:
    with editing(folder / "touba.resources.json") as file:
        file["resources"]["memory:tickets/History"]["grants"].remove("memory.write")


def main() -> None:
    prepare("psycopg[binary]")
    with running_database() as (shell, server):
        shell.show("toubac access tickets.tb")
        shell.show(RECORD, ticket="T-7", notes=["Parcel arrived damaged", "Replacement sent"])
        shell.show(f"{REVIEW} --trace-out trace.json", ticket="T-7")
        shell.show("touba inspect trace.json")

        print("# The host takes `memory.write` away, and the next write never leaves Touba.")
        revoke_writing(shell.folder)
        shell.show(RECORD, refused_as="ResourceBindingGrantMissing", ticket="T-7", notes=["Closed"])
        print("The table holds:", server.sql("SELECT revision, note FROM notes ORDER BY 1"), "\n")

        print("# A row is changed behind Touba's back, so it no longer matches its digest.")
        server.sql("UPDATE notes SET note = 'Refund promised' WHERE revision = 2")
        shell.show(REVIEW, refused_as="MemoryIntegrityRefused", ticket="T-7")


if __name__ == "__main__":
    main()
