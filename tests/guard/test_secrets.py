"""Where secrets come from, and where they must never turn up."""

import pytest

import touba
from tests.fuzz.contracts import CANARY
from tests.project import DESK, FETCH_ONE, LEDGER
from touba.host.files import HostPaths, load_host


def vault(project, content, source="dotenv", **changes):
    project.write("keys/values", content)
    secrets = {"KEY": {"source": source, "name": "A", "path": "values", **changes}}
    file = {"secrets_version": "touba-secrets-v1", "secrets": secrets}
    return load_host(HostPaths(secrets=project.write("keys/touba.secrets.json", file))).vault


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("\ufeffA=x \r\nB=y\r\n", "x"),
        ("B=y\rA=x\r", "x"),
        ("# note\n\n  export A = é#1  # note", "é#1"),
        ("A=${HOME}=$B", "${HOME}=$B"),
        (r"A='\\n\n #'", r"\\n\n #"),
        (r'A="a\n\t\"\\ C:\apps\bin"', 'a\n\t"\\ C:\\apps\\bin'),
        ('A="first\r\nsecond"', "first\nsecond"),
        ("A=old\nA=new", "new"),
    ],
)
def test_dotenv_values(project, written, value):
    assert vault(project, written.encode()).get("KEY").value == value


@pytest.mark.parametrize(
    ("written", "lines"),
    [
        (f"A=x\r\n\r\n{CANARY}\r\nB: {CANARY}\r\n".encode(), [3, 4]),
        (f'\nA="{CANARY}\n'.encode(), [2]),
        (f"A={CANARY}".encode("utf-16-le"), [1]),
        (b"B=y\nA=x" + b" " * 500_000 + b"y", [2]),
    ],
    ids=["no settings", "open quote", "utf-16", "blanks"],
)
def test_each_bad_dotenv_line_is_named_and_none_is_quoted(project, written, lines):
    with pytest.raises(touba.ToubaError, match="InvalidSecretsFile") as raised:
        vault(project, written)
    assert [it.line for it in raised.value.diagnostics] == lines
    assert "values:" in str(raised.value) and CANARY not in str(raised.value)


def test_a_bad_store_is_told_by_path(project):
    store = {"store_version": "touba-secret-store-local-v1", "secrets": {"A": [CANARY], "B": "\0"}}
    with pytest.raises(touba.ToubaError, match=r"(?s)secrets\.A: .*secrets\.B: ") as raised:
        vault(project, store, "touba_store")
    assert CANARY not in str(raised.value)


@pytest.mark.parametrize("changes", [{"path": "absent"}, {"name": "ABSENT"}, {"name": "EMPTY"}])
def test_an_absent_value_matters_only_once_it_is_needed(project, changes):
    assert vault(project, b"A=x\nEMPTY=", **changes).fault("KEY", 0) == "unresolved"


LEAKY = {
    "raised": "raise RuntimeError(key)",
    "reported": "raise ToubaHandlerError(key, key, {key: key})",
    "returned": "return 'the key is ' + key",
    "metadata": f"return ToolResult('v', memory_metadata=[dict(memory_ref='{LEDGER}', "
    "operation='read', source_kind='unknown', source_ref=key, integrity_evidence='none')])",
}
SCRIPT = "import os, sys; print(key := os.environ['DESK_KEY'], file=sys.stderr); print(key)"
SKILL = """
skill Try
    description "Fetch, or say sorry."
    gives Text
    uses Fetch
    uses Sorry
    memory Ledger read
    do
        Fetch
            with key as "k"
            into found
        give found
    on failure FAMILY
        fallback Sorry
skill Sorry
    gives Text
    do
        give "sorry"
agent Clerk
    responsibility "Answer."
    gives Text
    uses Try
    memory Ledger read
    callable_by strategy Ask
strategy Ask
    uses Clerk
    do
        Clerk
"""


def leaky(project, way):
    binding = project.bind(
        "Fetch", "read", body=f"key = context.secrets['DESK_KEY']\n{LEAKY.get(way)}"
    )
    binding.update(grants=["memory_read", "secret_read"], secrets=["DESK_KEY"])
    if way == "printed":
        binding["handler"] = {"kind": "process", "command": "python3", "args": ["-c", SCRIPT]}
    project.resources[LEDGER]["secrets"] = ["DESK_KEY"]
    project.manifest["agent_secret_scopes"] = {"agent:desk/Clerk": ["DESK_KEY"]}


@pytest.mark.parametrize("way", [*LEAKY, "printed"])
def test_a_secret_that_a_handler_spills_reaches_no_prompt_or_trace(
    project, monkeypatch, capfd, way
):
    monkeypatch.setenv("DESK_KEY", CANARY)
    family = "authority" if way in ("returned", "metadata") else "handler"
    project.source(DESK, SKILL.replace("FAMILY", family))
    leaky(project, way)
    prompts = []

    def model(question):
        prompts.append(question)
        answer = {"action": "answer_directly", "result": "done"}
        return answer if question["observations"] else {"target_ref": "skill:desk/Try"}

    with project.runtime(models={"agent:desk/Clerk": model}) as runtime:
        result = runtime.run("Ask")
    assert prompts[-1]["observations"][0]["value"] == "sorry"
    assert CANARY not in repr((prompts, result.trace, capfd.readouterr()))


@pytest.mark.parametrize("way", ["raised", "metadata", "printed"])
def test_nor_the_terminal_or_any_file(project, way):
    project.source(DESK, FETCH_ONE)
    leaky(project, way)
    options = ("--state", "state.db", "--trace-out", "trace.json", "--output", "all")
    done = project.exec(*options, env={"DESK_KEY": CANARY})
    assert done.returncode == 1 and (project.root / "state.db").exists()
    assert '"tool_binding_authorized"' in done.stdout
    assert CANARY not in done.stdout + done.stderr
    assert not any(
        CANARY.encode() in it.read_bytes() for it in project.root.rglob("*") if it.is_file()
    )
