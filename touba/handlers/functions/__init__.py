"""Calling a user's Python function as a tool, in this process or in a worker.

Every function worker imports this package, so it must import neither the guard nor the host files.
"""
