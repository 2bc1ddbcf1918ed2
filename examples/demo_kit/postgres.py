"""A throwaway PostgreSQL server on loopback, with one role that reads and one that appends."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

INSTALL = """\
Install PostgreSQL with pgvector, and put its programs on PATH. For example:
  micromamba create -y -p ~/postgres -c conda-forge postgresql pgvector
  export PATH="$HOME/postgres/bin:$PATH"
Debian and Ubuntu keep theirs in /usr/lib/postgresql/*/bin."""


class Server:
    def __init__(self, folder: Path) -> None:
        self.log = folder / "log"
        self.port = _free_port()
        self.passwords = {role: secrets.token_hex(16) for role in ("owner", "reader", "writer")}

    def dsn(self, role: str) -> str:
        return f"postgresql://{role}:{self.passwords[role]}@127.0.0.1:{self.port}/postgres"

    @property
    def secrets(self) -> dict[str, str]:
        """The value of each secret handle that the examples use."""
        return {"READER_DSN": self.dsn("reader"), "WRITER_DSN": self.dsn("writer")}

    def sql(self, statements: str) -> list[tuple[Any, ...]]:
        """Go straight to the database, as its owner."""
        import psycopg

        with psycopg.connect(self.dsn("owner")) as database:
            cursor = database.execute(statements)
            return cursor.fetchall() if cursor.description else []


@contextmanager
def throwaway_server(schema: Path) -> Iterator[Server]:
    pg_ctl = shutil.which("pg_ctl")
    if pg_ctl is None:
        sys.exit(f"`pg_ctl` is not on PATH.\n{INSTALL}")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root.
    with tempfile.TemporaryDirectory(prefix="touba-postgres-") as name:
        folder = Path(name)
        server = Server(folder)

        def control(*arguments: str, check: bool = True) -> None:
            command = [os.path.abspath(pg_ctl), "-D", "data", *arguments]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            if check and done.returncode:
                log = server.log.read_text() if server.log.exists() else ""
                sys.exit(f"PostgreSQL did not start:\n{done.stderr}{log}")

        (folder / "password").write_text(server.passwords["owner"])
        if user:
            shutil.chown(folder, user)
            shutil.chown(folder / "password", user)
        login = "-U owner -A scram-sha-256 --pwfile=password"
        control("initdb", "-o", f"{login} -E UTF8 --locale=C --no-sync")
        try:
            address = f"-h 127.0.0.1 -p {server.port} -k ''"
            control("start", "-w", "-l", "log", "-o", f"{address} -F -c log_statement=all")
            _create(schema, server)
            yield server
        finally:
            control("stop", "-m", "immediate", check=False)


def _create(schema: Path, server: Server) -> None:
    import psycopg

    for role in ("reader", "writer"):
        server.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{server.passwords[role]}'")
    try:
        server.sql(schema.read_text())
    except (psycopg.errors.FeatureNotSupported, psycopg.errors.UndefinedFile) as missing:
        sys.exit(f"PostgreSQL says: {missing.diag.message_primary}.\n{INSTALL}")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
