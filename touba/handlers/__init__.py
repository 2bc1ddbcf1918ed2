"""The kinds of handler that can serve a tool."""
