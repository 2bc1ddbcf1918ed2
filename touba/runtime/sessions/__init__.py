"""One run of one agent whose model is someone else's, and so makes its calls one by one."""
