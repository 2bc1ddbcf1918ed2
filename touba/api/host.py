"""A host's files."""

from pathlib import Path

from touba.api.program import StrPath
from touba.host.files import HostPaths, load_host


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
        named = (None if it is None else Path(it) for it in (folder, manifest, resources, secrets))
        self._files = load_host(HostPaths.find(*named))
