"""The earlier home of `touba inspect` and `touba lineage`."""

from touba.cli.commands.inspect import inspect_command
from touba.cli.commands.lineage import lineage_command

__all__ = ["inspect_command", "lineage_command"]
