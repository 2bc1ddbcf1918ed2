"""The host's side of a run: the manifest, the resource bindings and the secrets."""
