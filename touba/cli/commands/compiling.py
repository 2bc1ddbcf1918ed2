from touba.cli.commands.check import check_command
from touba.cli.commands.compile import compile_command
from touba.cli.compilation import RootOption

__all__ = ["RootOption", "check_command", "compile_command"]
