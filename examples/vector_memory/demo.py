"""Start PostgreSQL with pgvector on loopback, store some facts, and find one by its meaning."""

from hashlib import sha256
from importlib import import_module
from pathlib import Path

from examples.demo_kit.postgres import throwaway_server
from examples.demo_kit.steps import Shell, prepare, scratch_copy

EXEC = "touba exec handbook.tb --host ."
FACTS = [
    "Visitors park behind building C.",
    "Expense claims are reimbursed within ten days.",
    "Passwords expire every ninety days.",
    "Lunch is served from noon until two.",
]
QUESTION = "Where should my guest leave her car?"


def main() -> None:
    prepare("psycopg[binary]", "pgvector", "fastembed")
    with (
        scratch_copy(Path(__file__).parent) as folder,
        throwaway_server(folder / "schema.sql") as server,
    ):
        # Fetch the model now, where its progress shows and no tool's timeout applies.
        import_module("examples.vector_memory.embedding")
        shell = Shell(folder, server.secrets)
        shell.show(f"{EXEC} --entry Learn --trace-out traces/learn.json", facts=FACTS)
        shell.show(f"{EXEC} --entry Ask --trace-out traces/ask.json", question=QUESTION)
        print("# Where did that first answer come from, and what did it reach?")
        shell.show(f"touba lineage {sha256(FACTS[0].encode()).hexdigest()} traces")


if __name__ == "__main__":
    main()
