"""Host files that are followed while a process runs."""

import pytest

from touba import ToubaError
from touba.host.source import FollowedHost

SECRETS = {"KEY": {"source": "dotenv", "path": "keys.env", "name": "KEY"}}


def test_each_edit_is_seen_and_an_invalid_one_leaves_no_old_grant(project):
    host = FollowedHost(project.root)
    assert host.current() is host.current() and host.current().manifest is None
    project.bind("Fetch", "read")
    project.save()
    assert host.current().binding("tool:desk/Fetch")
    project.write("touba.secrets.json", {"secrets_version": "touba-secrets-v1", "secrets": SECRETS})
    assert host.current().vault.values == ()
    project.write("keys.env", "KEY=made-up-4471\n")
    assert host.secret_values() == host.current().vault.values == ("made-up-4471",)
    project.write("touba.manifest.json", "{")
    for _ in range(2):
        with pytest.raises(ToubaError, match="InvalidToolBindingManifest"):
            host.current()
    assert host.secret_values() == ("made-up-4471",)
    (project.root / "touba.manifest.json").unlink()
    assert host.current().manifest is None
