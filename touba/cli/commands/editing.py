from touba.cli.commands.fmt import fmt_command
from touba.cli.commands.lsp import lsp_command

__all__ = ["fmt_command", "lsp_command"]
