import tracemalloc

import pytest

from touba.diagnostics import ToubaError
from touba.documents.files import MIB, read_text


def test_a_small_file_takes_little_memory_however_high_its_limit(tmp_path):
    (path := tmp_path / "small.json").write_text("{}")
    tracemalloc.start()
    try:
        assert read_text(path, code="AuditFileUnreadable", max_bytes=1024 * MIB) == "{}"
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * MIB


def test_a_file_may_reach_its_limit_and_not_pass_it(tmp_path):
    (path := tmp_path / "large.json").write_bytes(b" " * 2 * MIB)
    assert len(read_text(path, code="AuditFileUnreadable", max_bytes=2 * MIB)) == 2 * MIB
    path.write_bytes(b" " * (2 * MIB + 1))
    with pytest.raises(ToubaError, match="over the limit of 2 MiB"):
        read_text(path, code="AuditFileUnreadable", max_bytes=2 * MIB)
