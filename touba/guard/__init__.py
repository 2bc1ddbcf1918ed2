"""The one door to a handler: checks before each dispatch and after it. Pure: no I/O."""
