"""Confining a handler's process with bubblewrap.

`policy` says what a binding allows, `mounts` turns that into a file system, and `confinement`
launches it.
"""
