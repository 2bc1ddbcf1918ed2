"""Runs that outlive their process: the state file, and the decisions of people."""
