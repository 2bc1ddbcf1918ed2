"""Writing the first draft of a project's files."""
