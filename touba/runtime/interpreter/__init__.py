"""Statements, calls and branches."""
