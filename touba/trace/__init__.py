"""The record of a run: events, and the files that hold them."""
