"""Source files to a checked, linked program."""

from touba.compiler.pipeline import Compilation, compile_source
from touba.compiler.sources import DiskLoader, Loader, MemoryLoader, ParseCache

__all__ = ["Compilation", "DiskLoader", "Loader", "MemoryLoader", "ParseCache", "compile_source"]
