"""Reading and writing the files that users keep: text, JSON, and JSON of a declared shape."""
