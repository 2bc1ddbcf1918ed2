import errno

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
