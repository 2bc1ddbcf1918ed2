import sys

import pytest
import typer

from touba.cli.commands.fmt import fmt_command
from touba.cli.commands.lsp import lsp_command
from touba.diagnostics import ToubaError

TIDY = b"module a\n\nenum E\n    one  # First.\n"
UNTIDY = b"\xef\xbb\xbfmodule a\r\nenum   E \r\n\tone # First."


def fmt(*paths, check=False):
    with pytest.raises(typer.Exit) as stopped:
        fmt_command(list(paths), check)
    return stopped.value.exit_code


def test_check_names_the_files_that_formatting_then_changes(project):
    untidy, tidy = project.write("src/é a.tb", UNTIDY), project.write("src/b.tb", TIDY)
    skipped = [project.write(name, UNTIDY) for name in (".git/a.tb", "node_modules/a.tb", "a.txt")]
    untidy.chmod(0o640)
    untouched = tidy.stat()

    checked = project.cli("toubac", "fmt", ".", "--check")
    assert (checked.returncode, checked.stdout) == (1, "Would format src/é a.tb\n")
    assert untidy.read_bytes() == UNTIDY

    assert fmt(project.root) == 0
    assert (untidy.read_bytes(), untidy.stat().st_mode & 0o777) == (TIDY, 0o640)
    assert (tidy.stat().st_ino, tidy.stat().st_mtime_ns) == (
        untouched.st_ino,
        untouched.st_mtime_ns,
    )
    assert [path.read_bytes() for path in skipped] == [UNTIDY] * 3
    assert fmt(project.root, check=True) == 0


def test_a_bom_alone_is_a_change(project):
    path = project.write("a.tb", b"\xef\xbb\xbf" + TIDY)
    assert (fmt(path, check=True), fmt(path), path.read_bytes()) == (1, 0, TIDY)


@pytest.mark.parametrize(
    ("content", "status", "said"),
    [(b"module  a\nenum E\n  one two\n", 1, "a.tb:3:7"), (b"module  a\n# \xe9\n", 2, "not UTF-8")],
)
def test_a_faulty_file_is_left_alone_and_the_others_are_done(
    project, capsys, content, status, said
):
    faulty, other = project.write("a.tb", content), project.write("b.tb", UNTIDY)
    assert fmt(faulty, other) == status
    assert said in capsys.readouterr().err
    assert (faulty.read_bytes(), other.read_bytes()) == (content, TIDY)


def test_a_missing_file_is_bad_usage(project, capsys):
    assert fmt(project.root / "absent.tb") == 2
    assert "SourceUnreadable" in capsys.readouterr().err


def test_a_link_stays_a_link(project):
    target, link = project.write("a.tb", UNTIDY), project.root / "link.tb"
    link.symlink_to(target)
    assert (fmt(link), link.is_symlink(), target.read_bytes()) == (0, True, TIDY)


def test_the_server_says_which_extra_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    with pytest.raises(ToubaError) as raised:
        lsp_command()
    assert raised.value.code == "LanguageServerNotInstalled"
    assert 'pip install "touba[lsp]"' in raised.value.help
