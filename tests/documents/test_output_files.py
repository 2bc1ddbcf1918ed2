import errno
import os

import pytest

from touba import ToubaError
from touba.documents.files import write_atomically


def test_a_full_disk_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    def chunks():
        yield b"half of the new"
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "trace.json").write_bytes(b"old")
    with pytest.raises(ToubaError, match=r"OutputWriteFailed.*trace\.json: No space"):
        write_atomically(path, chunks())
    assert [it.read_bytes() for it in tmp_path.iterdir()] == [b"old"]


def test_the_old_file_stays_until_all_of_the_new_one_is_on_disk(tmp_path, monkeypatch):
    (path := tmp_path / "app.tb").write_bytes(b"old")
    at_sync = []
    monkeypatch.setattr(
        os, "fsync", lambda it: at_sync.append((os.fstat(it).st_size, path.read_bytes()))
    )
    write_atomically(path, [b"the ", b"new"])
    assert at_sync == [(len(b"the new"), b"old")]
    assert path.read_bytes() == b"the new"
