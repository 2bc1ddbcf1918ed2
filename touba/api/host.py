"""A host's files."""

from touba.api import arguments
from touba.api.arguments import StrPath
from touba.runs.setup import Setup


class Host:
    """The manifest, resource bindings and secrets, read once. Faults raise ToubaError.

    `folder` supplies whichever of `touba.manifest.json`, `touba.resources.json` and
    `touba.secrets.json` it holds; a file that is named takes the place of the folder's.
    """

    def __init__(
        self,
        folder: StrPath | None = None,
        *,
        manifest: StrPath | None = None,
        resources: StrPath | None = None,
        secrets: StrPath | None = None,
    ) -> None:
        given = {"folder": folder, "manifest": manifest, "resources": resources, "secrets": secrets}
        for name, path in given.items():
            if path is not None:
                arguments.path(name, path)
        named = Setup.of(folder, manifest, resources, secrets)
        self._files = named.host()
        self._setup = named.anchored()
