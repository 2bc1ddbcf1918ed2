"""Agents: what a model chooses, and the checks on it."""
