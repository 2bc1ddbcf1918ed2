"""The commands. `touba.cli` loads only the one that was asked for."""
