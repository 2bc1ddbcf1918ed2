"""The language server: the compiler, run on an editor's buffers."""
