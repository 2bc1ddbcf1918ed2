"""Lowers the syntax tree to the AIR model, resolving names and checking each form's shape.

A fault is reported and replaced by `Invalid`, `UNRESOLVED` or a harmless value, so that the
later passes still run and say nothing more about it.
"""
