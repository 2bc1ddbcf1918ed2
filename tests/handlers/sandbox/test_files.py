"""What a confined handler sees of the file system."""

import json
import os
import shutil

import pytest

from tests.project import LEDGER

pytestmark = pytest.mark.services

WAYS = ["function", "process python", "worker python", "process node", "worker node"]
SECRETS = {
    "secrets_version": "touba-secrets-v1",
    "secrets": {"KEY": {"source": "dotenv", "name": "KEY", "path": "keys/.env"}},
}
CANARY = "canary-8841-secret"


@pytest.fixture
def with_secrets(desk):
    desk.project.write("touba.secrets.json", SECRETS)
    desk.project.write("keys/.env", f"KEY={CANARY}\n").chmod(0o600)
    return desk


@pytest.mark.parametrize("way", WAYS)
def test_a_memory_is_mounted_by_the_tools_mode(desk, way):
    desk.serve(way)
    attempts = ("read|data/entry.txt", "write|data/new.txt", "read|payroll.txt")
    assert desk.answers(*attempts) == ["an entry", "EROFS", "ENOENT"]
    assert desk.answers(*attempts, tool="Count") == ["ENOENT"] * 3
    assert not (desk.root / "data/new.txt").exists()
    assert desk.answers(*attempts, tool="Save") == ["an entry", "done", "ENOENT"]
    assert (desk.root / "data/new.txt").read_text() == "written"


def test_an_appending_tool_writes_and_a_memory_may_be_one_file(desk):
    source = desk.root / "desk.tb"
    source.write_text(source.read_text().replace("write", "append"))
    desk.bindings["Save"]["grants"] = ["memory_append"]
    desk.bindings["Save"]["memories"][0]["access"] = "append"
    desk.project.resources[LEDGER] |= {"paths": ["data/entry.txt"]}
    desk.project.resources[LEDGER]["grants"].append("memory.append")
    attempts = ("write|data/entry.txt", "write|data/new.txt")
    assert desk.answers(*attempts, tool="Save") == ["done", "EROFS"]


@pytest.mark.parametrize("listed", [".", "data", "data/entry.txt"])
def test_no_list_gives_more_of_a_memory_than_the_tool_declares(desk, listed):
    for tool in ("Fetch", "Count"):
        desk.allow("filesystem_write", tool=tool, write_paths=[listed])
    changes = ("write|data/entry.txt", "remove|data/entry.txt", "rename|data|moved")
    assert "done" not in desk.answers(*changes)
    assert desk.answers("read|data/entry.txt", tool="Count") == ["ENOENT"]
    assert "done" not in desk.answers("write|data/new.txt", *changes, tool="Count")
    assert [(it.name, it.read_text()) for it in (desk.root / "data").iterdir()] == [
        ("entry.txt", "an entry")
    ]


def test_the_lists_open_what_they_name_and_start_from_cwd(desk):
    for name in ("in/a.txt", "out/b.txt", "helper.py", "other.txt"):
        desk.project.write(f"my work é/{name}", name)
    desk.fetch["handler"]["cwd"] = "my work é"
    lists = {"read_paths": ["in"], "write_paths": ["out"], "code_paths": ["helper.py"]}
    desk.allow("filesystem_read", "filesystem_write", **lists)
    wanted = {
        "read|in/a.txt": "in/a.txt",
        "write|in/a.txt": "EROFS",
        "read|out/b.txt": "out/b.txt",
        "write|out/c.txt": "done",
        "read|helper.py": "helper.py",
        "write|helper.py": "EROFS",
        "write|lost.txt": "EROFS",
        "list|.": "helper.py in out",
    }
    assert desk.answers(*wanted) == list(wanted.values())


def test_a_grant_opens_nothing_without_its_list(desk):
    desk.allow("filesystem_read", "filesystem_write")
    assert desk.answers("list|.") == ["data probe.py"]


def test_a_function_sees_its_whole_package_and_no_other_module(desk):
    desk.project.write("shop/__init__.py", "")
    desk.project.write("shop/tools.py", "from shop.probe import act")
    shutil.copy(desk.root / "probe.py", desk.root / "shop")
    desk.fetch["handler"]["function"] = "shop.tools:act"
    assert desk.answers("list|.", "write|shop/tools.py") == ["data shop", "EROFS"]


def test_home_is_the_private_tmp(desk):
    assert desk.answers("variable|HOME") == ["/tmp"]


def test_tmp_is_private_and_writable(desk):
    name = f"/tmp/{desk.root.name}-{os.getpid()}"
    assert desk.answers(f"write|{name}", f"read|{name}") == ["done", "written"]
    assert desk.answers(f"read|{name}") == ["ENOENT"]
    assert not os.path.exists(name)


@pytest.mark.parametrize("key, grant", [("read", "read"), ("write", "write")])
def test_toubas_own_files_are_hidden_inside_a_listed_folder(with_secrets, key, grant):
    desk, project = with_secrets, with_secrets.project
    desk.allow(f"filesystem_{grant}", **{f"{key}_paths": ["."]})
    project.write("touba.people.json", "{}")
    project.write("keys/public.txt", "public")
    project.write(".touba/anything", "kept")
    os.link(desk.root / "keys/.env", desk.root / "data/second-name")
    hidden = ["touba.secrets.json", "keys/.env", "data/second-name", "touba.people.json"]
    hidden += [".touba/anything", "runs/state.db", "runs/state.db-wal"]
    reads = [f"read|{it}" for it in (*hidden, "keys/public.txt", "payroll.txt")]
    seen = desk.answers(*reads, state="runs/state.db")
    assert seen == [*["ENOENT"] * len(hidden), "public", "private"]
    changes = [f"write|{it}" for it in (*hidden, "touba.manifest.json", "touba.resources.json")]
    assert "done" not in desk.answers(*changes, "rename|keys|moved", state="runs/state.db")
    assert json.loads((desk.root / "touba.secrets.json").read_text()) == SECRETS


def test_they_are_hidden_when_listed_by_name_or_kept_in_a_memory(with_secrets):
    desk = with_secrets
    desk.project.resources[LEDGER]["paths"] = ["keys"]
    desk.allow("filesystem_read", read_paths=["touba.secrets.json", "keys/.env"])
    assert desk.answers("read|touba.secrets.json", "read|keys/.env") == ["ENOENT"] * 2


@pytest.mark.parametrize("is_a_link", [False, True])
def test_toubas_folder_is_hidden_inside_a_memory(desk, is_a_link):
    desk.project.write("volume/kept/anything", "kept")
    if is_a_link:
        (desk.root / ".touba").symlink_to("volume/kept")
    else:
        (desk.root / "volume/kept").rename(desk.root / ".touba")
        desk.allow("filesystem_read", read_paths=[".touba"])
    desk.project.resources[LEDGER]["paths"] = ["."]
    reads = ("read|.touba/anything", "read|volume/kept/anything", "read|payroll.txt")
    assert desk.answers(*reads) == ["ENOENT", "ENOENT", "private"]


def test_the_folder_of_a_linked_manifest_takes_no_new_entry(desk):
    desk.allow("filesystem_write", write_paths=["data", "shared"])
    real = desk.project.write("shared/manifest.json", "{}")
    (desk.root / "touba.manifest.json").symlink_to(real)
    assert desk.answers("write|shared/manifest.json", "write|shared/new") == ["EROFS"] * 2


def test_the_seal_key_and_the_bundled_store_are_hidden(desk):
    project = desk.project
    source = desk.root / "desk.tb"
    source.write_text(source.read_text().replace("memory Ledger\n", "memory Ledger\nmemory Mail\n"))
    store = {"kind": "memory_backend", "provider": "touba.sqlite", "grants": []}
    project.resources["memory:desk/Mail"] = store | {"config": {"path": "mail.db"}}
    project.write("mail.db", "")
    assert project.cli("touba", "seal", "keygen", "seal.key").returncode == 0
    desk.allow("filesystem_read", read_paths=["."])
    options = ("--seal-key", "seal.key", "--trace-out", "traces/run.json")
    done = project.exec("--entry", "UseFetch", "--inputs-json", '{"key": "list|."}', *options)
    assert "seal.key.pub" in done.stdout, done.stderr
    assert not {"seal.key", "mail.db"} & set(done.stdout.split())


def test_a_warm_worker_never_sees_a_secret_file_that_is_replaced_or_made_later(with_secrets):
    desk = with_secrets
    desk.allow("filesystem_read", read_paths=["."])
    with desk.project.runtime() as runtime:
        assert desk.attempt(runtime, "read|payroll.txt") == "private"
        desk.project.write("keys/draft", "KEY=rotated-secret-2").rename(desk.root / "keys/.env")
        desk.project.write("touba.people.json", "{}")
        desk.project.write("draft", "replaced").rename(desk.root / "payroll.txt")
        reads = ("read|keys/.env", "read|touba.people.json", "read|payroll.txt")
        assert [desk.attempt(runtime, it) for it in reads] == ["ENOENT", "ENOENT", "replaced"]


def test_a_warm_worker_never_sees_a_secret_file_whose_folder_is_replaced(desk):
    source = SECRETS["secrets"]["KEY"] | {"path": "data/keys/.env"}
    desk.project.write("touba.secrets.json", SECRETS | {"secrets": {"KEY": source}})
    desk.project.write("data/keys/.env", f"KEY={CANARY}\n")
    with desk.project.runtime() as runtime:
        assert desk.attempt(runtime, "read|data/keys/.env") == "ENOENT"
        shutil.rmtree(desk.root / "data/keys")
        desk.project.write("data/keys/.env", "KEY=rotated-secret-2")
        assert desk.attempt(runtime, "read|data/keys/.env") == "ENOENT"


def test_a_warm_worker_follows_a_memory_that_is_replaced(desk):
    with desk.project.runtime() as runtime:
        assert desk.attempt(runtime, "read|data/entry.txt") == "an entry"
        desk.project.write("restored/entry.txt", "restored")
        (desk.root / "data").rename(desk.root / "old")
        (desk.root / "restored").rename(desk.root / "data")
        assert desk.attempt(runtime, "read|data/entry.txt") == "restored"


def test_links_do_not_lead_out(with_secrets):
    desk = with_secrets
    for name, target in {"a": "../payroll.txt", "b": desk.root / "keys", "c": "entry.txt"}.items():
        (desk.root / "data" / name).symlink_to(target)
    reads = ("read|data/a", "read|data/b/.env", "read|data/../payroll.txt", "read|data/c")
    assert desk.answers(*reads) == ["ENOENT", "ENOENT", "ENOENT", "an entry"]


def test_a_link_that_a_handler_left_is_not_followed_for_another(desk):
    desk.allow("filesystem_read", tool="Count", read_paths=["inbox/latest"])
    desk.allow("filesystem_write", write_paths=["inbox"])
    (desk.root / "inbox").mkdir()
    assert desk.answers("link|inbox/latest|../payroll.txt") == ["done"]
    result = desk.run("read|inbox/latest", "Count")
    assert result.reason == "HandlerSandboxPathInvalid"
    assert "inbox/latest" in result.error.message


def test_the_operators_own_link_is_followed(desk):
    (desk.root / "data").rename(desk.root / "volume")
    (desk.root / "data").symlink_to("volume")
    assert desk.answers("read|data/entry.txt", "write|data/entry.txt") == ["an entry", "EROFS"]
