import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from touba.cli import application
from touba.diagnostics import ToubaError
from touba.server.people import People, Person, create_token, read_people

SAMPLE = Path(__file__).parents[2] / "fixtures/formats/touba-people-v1.json"


def token(folder, *words):
    return CliRunner().invoke(
        application("touba", "token"), ["token", *words, "--host", str(folder)]
    )


def test_a_token_is_printed_alone_and_only_its_hash_is_kept(tmp_path):
    done = token(
        tmp_path, "create", "Zoë", "--can", "decide", "--can", "audit", "--role", "manager"
    )
    [printed] = done.output.splitlines()
    file = tmp_path / "touba.people.json"
    assert printed not in file.read_text()
    assert hashlib.sha256(printed.encode()).hexdigest() in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    people = People(file)
    assert people.holder_of(printed) == Person("Zoë", frozenset(("decide", "audit")), ("manager",))
    assert token(tmp_path, "revoke", "Zoë").exit_code == 0
    assert people.holder_of(printed) is None


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("create", "ana", "--can", "run"), "TokenExists"),
        (("create", "ben", "--can", "manager"), "ArgumentsInvalid"),
        (("create", " ", "--can", "run"), "ArgumentsInvalid"),
        (("create", "ben", "--can", "run", "--role", "a\nb"), "ArgumentsInvalid"),
        (("revoke", "anna"), "TokenNotFound"),
    ],
)
def test_a_refused_command_changes_nothing(tmp_path, words, code):
    create_token(tmp_path, "ana", ["decide"], [])
    before = (tmp_path / "touba.people.json").read_bytes()
    assert token(tmp_path, *words).exception.code == code
    assert (tmp_path / "touba.people.json").read_bytes() == before


def test_commands_at_one_time_lose_nobody(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: create_token(tmp_path, name, ["run"], []), "abcdefgh"))
    assert sorted(read_people(tmp_path / "touba.people.json")) == list("abcdefgh")


def test_the_first_format_opens_however_it_was_saved(tmp_path):
    saved = tmp_path / "touba.people.json"
    saved.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b" \r\n"))
    for file in (SAMPLE, saved):
        ana = People(file).holder_of("touba_sample-of-ana")
        assert ana == Person("ana", frozenset(("decide", "audit")), ("manager",))


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"can": ["approve"]}, "$.people.ana.can[0]"),
        ({"role": ["manager"]}, "$.people.ana.role"),
        ({"token_sha256": "touba_sample-of-ana"}, "$.people.ana.token_sha256"),
        ({"token_sha256": hashlib.sha256(b"touba_sample-of-shop").hexdigest()}, "two names"),
    ],
)
def test_a_damaged_file_is_refused_at_its_place(tmp_path, change, place):
    content = json.loads(SAMPLE.read_text())
    content["people"]["ana"] |= change
    (tmp_path / "people.json").write_text(json.dumps(content))
    with pytest.raises(ToubaError) as error:
        read_people(tmp_path / "people.json")
    assert (error.value.code, place in str(error.value)) == ("PeopleFileInvalid", True)
    assert "touba_sample" not in str(error.value)
