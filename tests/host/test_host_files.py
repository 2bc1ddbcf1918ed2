"""What makes a manifest or a resources file unusable, and how each fault is told."""

import json
import shutil

import pytest

import touba
from tests.fuzz.contracts import CANARY, KNOWN_SECRET, LEAKS
from tests.fuzz.stage import backend
from tests.guard.desk import CLERK, NOTES, RECALL, Desk
from touba.documents.leaks import looks_secret
from touba.host.files import HostPaths, load_host
from touba.host.secret_stores import read_store

MANIFEST, SHAPE = "InvalidToolBindingManifest", "ResourceBindingsSchemaMismatch"
FORBIDDEN, CONFIGURATION = "ResourceBindingPayloadForbidden", "HandlerConfigurationInvalid"
SAMPLES = {
    "touba.manifest.json": "touba-manifest-v1.json",
    "touba.resources.json": "touba-resource-bindings-v1.json",
    "touba.secrets.json": "touba-secrets-v1.json",
    "store.json": "touba-secret-store-local-v1.json",
}


@pytest.fixture
def desk():
    return Desk()


def refusal(desk):
    with pytest.raises(touba.ToubaError) as raised:
        desk.run()
    assert CANARY not in str(raised.value) and KNOWN_SECRET not in str(raised.value)
    return raised.value


def configured(values, **setting):
    fields = {"size": {"type": "integer", **setting}}
    schema = {"schema_version": "touba-handler-configuration-v1", "fields": fields}
    return {"configuration": {"schema": schema, "values": values}}


def constrained(**rule):
    return {"payload_constraints": {"input": {"key": rule}}}


@pytest.mark.parametrize(
    ("changes", "code", "told"),
    [
        ({"timeout_ms": 0}, MANIFEST, ".timeout_ms: expected a whole number from 1"),
        ({"timeout_ms": True}, MANIFEST, ".timeout_ms: expected a whole number"),
        ({"grants": "memory_read"}, MANIFEST, ".grants: expected a list"),
        ({"secrets": [CANARY]}, MANIFEST, ".secrets[0]: expected a secret handle"),
        ({"handler": {"kind": "proces"}}, MANIFEST, "Did you mean `process`?"),
        ({"aproval_policy": {}}, MANIFEST, "Did you mean `approval_policy`?"),
        ({"approval_policy": {"rol": "lead"}}, MANIFEST, "Did you mean `role`?"),
        ({"memories": [{"ref": "Notes", "access": "read"}]}, MANIFEST, "`memory:module/Name`"),
        ({"memories": [{"ref": NOTES, "access": "read_write"}]}, MANIFEST, '"append"'),
        (constrained(), MANIFEST, "at least one constraint"),
        (constrained(min=2, max=1), MANIFEST, "lower bound"),
        (constrained(min_items=2, max_items=1), MANIFEST, "lower bound"),
        (constrained(allowed_values=[]), MANIFEST, "at least one value"),
        (constrained(allowed_values=["a", "a"]), MANIFEST, "no repeated value"),
        (configured({}, required=True), CONFIGURATION, '"size" is missing'),
        (configured({"sise": 1}), CONFIGURATION, "Did you mean `size`?"),
        (configured({"size": CANARY}), CONFIGURATION, ".values.size: expected"),
        (configured({"size": 0}, min=1), CONFIGURATION, "within its bounds"),
        (configured({"size": 2}, max=1), CONFIGURATION, "within its bounds"),
        (
            configured({"size": "éé"}, type="string", max_bytes=3),
            CONFIGURATION,
            "within its bounds",
        ),
        (configured({"size": "a" * 20_000}, type="string"), CONFIGURATION, "16384 bytes"),
    ],
)
def test_a_bad_binding(desk, changes, code, told):
    desk.bindings[RECALL].update(changes)
    [found] = refusal(desk).diagnostics
    assert (found.code, found.file) == (code, "touba.manifest.json")
    assert found.message.startswith(f'$.bindings["{RECALL}"]') and told in str(found)


@pytest.mark.parametrize(
    ("changes", "code", "told"),
    [
        ({"kind": "database"}, "ResourceBindingUnsupportedKind", '"memory_backend"'),
        ({"kind": "event_source"}, SHAPE, "for a `trigger:` ref"),
        ({"provider": " "}, SHAPE, "not blank"),
        ({"active": "false"}, SHAPE, "true or false"),
        ({"activ": False}, SHAPE, "Did you mean `active`?"),
        ({"integrety": {}}, SHAPE, "Did you mean `integrity`?"),
        ({"integrity": {"revoke": []}}, SHAPE, "unknown key"),
        ({"integrity": {"refuse_evidence": ["digest_mismach"]}}, SHAPE, "`digest_mismatch`?"),
        ({"limits": {"max_payload_byte": 1}}, SHAPE, "Did you mean `max_payload_bytes`?"),
        ({"config": {"id": 2**64}}, SHAPE, "within 64 bits"),
        ({"config": {"a": json.loads("[" * 101 + "]" * 101)}}, SHAPE, "levels of nesting"),
        ({"required_secrets": ["DESK_KEY"]}, "ResourceBindingSecretMissing", '"secrets" too'),
        ({"provider": LEAKS[2]}, FORBIDDEN, ".provider:"),
        ({"limits": {"value": 1}}, FORBIDDEN, ".limits.value:"),
        *[({"config": {"a": [it]}}, FORBIDDEN, ".config.a[0]:") for it in LEAKS],
        *[({"config": {it: 1}}, FORBIDDEN, '.config["…"]:') for it in LEAKS],
        *[
            ({"config": {"db": {key: CANARY}}}, FORBIDDEN, key)
            for key in (
                *("payload", "database_url", "accessToken", "API-KEY", "client secret", "DSN"),
                *("db_password", "Passwd", "credentials", "privateKey", "Connection.String"),
                *("rawPayload", "PayloadRaw", "raw-payloads", "secretValue", "SECRET_VALUES"),
                *("databaseUrl", "Value", "tokenValue", "api_keys", "password2", "privateKeyPem"),
            )
        ],
    ],
)
def test_a_bad_resource(desk, changes, code, told):
    desk.backends[NOTES].update(changes)
    error = refusal(desk)
    assert (error.code, error.diagnostics[0].file) == (code, "touba.resources.json")
    assert f'$.resources["{NOTES}"]' in str(error) and told in str(error)


@pytest.mark.parametrize("key", ["name", "path"])
def test_a_secret_pasted_in_the_place_of_its_name_is_refused_unquoted(desk, key):
    desk.source_secret(**{key: LEAKS[2]})
    assert f".{key}: expected a name, not a secret" in str(refusal(desk))


def test_settings_that_only_sound_like_secrets_pass(desk):
    names = ["max_tokens", "default_value", "tokenizer", "key", "password_policy", "secrets_dir"]
    names += ["maxTokens", "maxPayload", "max_payload_bytes", "payload_format", "token_url"]
    desk.backends[NOTES]["config"] = dict.fromkeys(names, "http://127.0.0.1:8080/v1?user=a@b.c")
    assert desk.check() == []


def test_resources_must_be_bound_and_be_the_programs_own(desk):
    desk.backends["memory:app/Notse"] = backend()
    error = refusal(desk)
    assert error.code == "ResourceBindingUnknownResource" and f"`{NOTES}`?" in str(error)
    desk.backends[CLERK] = backend(kind="decision_provider", integrity={})
    desk.resources["required_resources"] = ["memory:app/Other"]
    assert [it.code for it in refusal(desk).diagnostics] == [SHAPE, "ResourceBindingMissing"]


def test_a_name_that_grants_nothing_is_a_warning_with_the_nearest_match(desk):
    desk.bindings["tool:app/Recal"] = desk.bindings[RECALL]
    desk.manifest["agent_secret_scopes"]["agent:app/Clerc"] = []
    desk.backends[NOTES]["comment"] = "The wiki."
    assert [(it.code, it.severity, it.help) for it in desk.check()] == [
        (SHAPE, "warning", "Remove it."),
        ("ManifestReferenceUnknown", "warning", f"Did you mean `{RECALL}`?"),
        ("ManifestReferenceUnknown", "warning", f"Did you mean `{CLERK}`?"),
    ]
    assert desk.run().reason == "completed"


def test_every_fault_of_every_file_is_told_at_once(desk):
    desk.bindings[RECALL].update(timeout_ms=0, grants=None)
    desk.backends[NOTES].update(active=1, config={"token": CANARY})
    desk.source_secret(source="dotenv")
    codes = [it.code for it in refusal(desk).diagnostics]
    assert codes == [FORBIDDEN, SHAPE, MANIFEST, MANIFEST, "InvalidSecretsFile"]


@pytest.fixture
def folder(tmp_path, pytestconfig):
    (folder := tmp_path / "hôte de test").mkdir()
    for name, sample in SAMPLES.items():
        shutil.copy(pytestconfig.rootpath / "fixtures/formats" / sample, folder / name)
    return folder


def loaded(folder):
    host = load_host(HostPaths.find(folder))
    return host.manifest, host.resources, host.vault.values, host.warnings


def test_the_stored_samples_load(folder):
    manifest, resources, values, warnings = loaded(folder)
    assert manifest.bindings["tool:desk/Save"].effect_contract.retry_mode == "idempotency_key"
    assert resources.resources["memory:desk/Ledger"].integrity.max_age_ms == 86_400_000
    assert (values, warnings) == (("not-a-real-key",), ())


@pytest.mark.parametrize(
    "untidy",
    [
        lambda text: "\ufeff" + text.replace("\n", " \r\n"),
        lambda text: "\n\n" + text.replace("  ", "\t").rstrip(),
        lambda text: text.replace("{", '{"$schema": "touba.schema.json",', 1),
    ],
)
def test_files_as_people_save_them_mean_the_same(folder, untidy):
    clean = loaded(folder)
    for name in SAMPLES:
        (folder / name).write_bytes(untidy((folder / name).read_text()).encode())
    assert loaded(folder) == clean


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("touba.manifest.json", MANIFEST),
        ("touba.resources.json", "ResourceBindingsReadFailed"),
        ("touba.secrets.json", "InvalidSecretsFile"),
        ("store.json", "InvalidSecretsFile"),
    ],
)
@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda text: text.encode("utf-16"), "not UTF-8"),
        (lambda text: text.replace("{\n", "{\n  // ours\n", 1).encode(), "no comments"),
        (lambda text: text.replace('"', "“", 1).encode(), "straight double quotes"),
        (lambda text: text.replace("{\n", '{"a": 1, "a": 2,\n', 1).encode(), "repeated"),
        (lambda text: b"[" * 100_000, "nested too deeply"),
        (lambda text: b"", "not valid JSON"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(folder, name, code, spoil, told):
    (folder / name).write_bytes(spoil((folder / name).read_text()))
    with pytest.raises(touba.ToubaError, match=told) as raised:
        touba.Host(folder)
    assert raised.value.code == code and name in str(raised.value)


def test_a_host_is_a_folder(folder):
    with pytest.raises(touba.ToubaError, match="HostFolderNotFound"):
        touba.Host(folder / "touba.manifest.json")


@pytest.mark.parametrize(
    "text",
    [
        "https://ada:pw@example.com/",
        "POSTGRESQL+asyncpg://localhost/db",
        "jdbc:mysql:localhost",
        "host=localhost dbname=notes",
        "ada:pw@tcp(localhost:3306)/notes",
        "Server=a;Database=b",
        "AccountKey=abc",
        '{"password": "pw"}',
        "https://files.example/a?sv=1&sig=abc",
        "Bearer " + "a" * 16,
        "Authorization: Basic YTpi",
        "eyJ" + "a" * 8 + "." + "b" * 8 + ".c",
        "-----BEGIN RSA PRIVATE" + " KEY-----",
        *(prefix + "A" * 32 for prefix in ("sk-", "sk_live_", "xoxb-", "ghp_", "hf_", "AIza")),
        "AKIA" + "A" * 16,
    ],
)
def test_what_looks_secret(text):
    assert looks_secret(text) and looks_secret(f"see {text} there")


@pytest.mark.parametrize(
    "text",
    [
        *("ab" * 32, "sha256:" + "0f" * 32, "source:wiki/main", "mailto:ada@example.com"),
        *("task-" + "a" * 20, "secret:handbook/3", "host.postgres.memory", "http://a:8080/b@c"),
    ],
)
def test_what_does_not(text):
    assert not looks_secret(text)


@pytest.mark.parametrize("piece", ["://a", "://:", "a:", "eyJ", "eyJaaaaaaaa-", "-----BEGIN ", " "])
def test_near_misses_repeated_at_length_are_searched_to_the_end(piece):
    """A pattern that starts again at each repeat would stall here, where these take one pass."""
    text = "://" + piece * (100_000 // len(piece))
    assert looks_secret(f"{text} password=x") and not looks_secret(text[:3000])


@pytest.mark.parametrize(
    ("text", "column"),
    [('{"KEY": 1, "KEY": 2}', 48), ('{"KEY": 1}', 2), ('{"secrets": {"KEY": 1}}', 14)],
)
def test_a_credential_used_as_a_key_is_placed_and_not_quoted(tmp_path, text, column):
    path = tmp_path / "store.json"
    path.write_text(text.replace("KEY", "postgres://app:hunter2@db.example/notes"))
    with pytest.raises(touba.ToubaError) as caught:
        read_store(path)
    assert "hunter2" not in str(caught.value)
    assert caught.value.diagnostics[0].column == column
