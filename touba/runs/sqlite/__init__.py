"""Runs that are kept in a SQLite state file."""
