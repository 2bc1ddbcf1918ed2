"""The six operations, alike on both databases."""

import unicodedata
from hashlib import sha256
from random import Random

import pytest

from tests.memory.shelves import NOTES, source
from tests.project import events

AWKWARD = ["a", "A", "a ", "a%", "a_", "a*", "a?", "a\\", "a' OR '1'='1", '"a" OR b', "ä", "1xa"]
TICKET = """
enum State
    open
    in_progress as "in-progress"

type Ticket
    title is Text
    state is State
    due is Optional of Date
    cost is Decimal
    tags is List of Text
"""


def test_generated_calls_agree_with_a_dictionary_for_each_customer(shelf):
    random, kept = Random(7), {"ana": {}, "an": {}, "ana%": {}}
    keys = ["", "a", "a/1", "a/2", "a%", "B", "é", "\0", "~", "\U0010ffff"]
    for _ in range(300):
        rows = kept[who := random.choice([*kept])]
        key, value = random.choice(keys), " ".join(random.sample(["red", "tea", "box", "x1"], 2))
        match random.choice(["get", "list", "search", "put", "put", "append", "delete"]):
            case "get":
                assert shelf.value("get", who, key=key) == rows.get(key, [None])[0]
            case "list":
                wanted = [rows[it][0] for it in sorted(rows) if it.startswith(key)]
                assert shelf.value("list", who, prefix=key, limit=5) == wanted[:5]
            case "search":
                found = shelf.value("search", who, query="tea", limit=999)
                assert found == [rows[it][0] for it in sorted(rows) if "tea" in rows[it][0]]
            case "put":
                rows[key] = value, rows.get(key, [None, 0])[1] + 1
                assert shelf.value("put", who, key=key, value=value) == rows[key][1]
            case "append":
                made = shelf.value("append", who, value=value)
                assert all(made > it for it in rows)
                rows[made] = value, 1
            case "delete":
                assert shelf.value("delete", who, key=key) == bool(rows.pop(key, None))
    assert all(len(rows) > 10 for rows in kept.values())


def test_a_partition_a_key_and_a_prefix_are_only_text(shelf):
    for text in AWKWARD:
        assert shelf.value("put", text, key="k", value=text) == 1
        assert shelf.value("put", "all", key=text, value=text) == 1
    for text in AWKWARD:
        assert shelf.value("list", text) == [text]
        starting = sorted(it for it in AWKWARD if it.startswith(text))
        assert shelf.value("list", "all", prefix=text) == starting


@pytest.mark.parametrize(
    ("query", "found"),
    [
        *[(it, ["Crème brûlée"]) for it in ("CREME", "brûlée?", '"creme', "creme*", "-creme")],
        *[(it, []) for it in ("", " ", "*", "%", '"', "cr*", "cr:*", "\0", "'; --", "1xcreme")],
        ("creme NOT tea", ["not tea", "Crème brûlée"]),
        ("terms:tea & !creme", ["Crème brûlée", "not tea"]),
        ("NEAR(東京 x)", ["東京に住む"]),
    ],
)
def test_a_query_is_only_words(shelf, query, found):
    for value in ("Crème brûlée", "not tea", "東京に住む"):
        shelf.value("append", value=value)
    assert shelf.value("search", query=query) == found


def test_the_best_match_is_first_whatever_other_customers_keep(shelf):
    best_first = ["late parcel", "late", "parcel parcel", "parcel", "parcel left at the back door"]
    for value in sorted(best_first):
        shelf.value("append", value=value)
    assert shelf.value("search", query="parcel late") == best_first
    assert min(shelf.value("append", "bo", value="late") for _ in range(30)) == "000000000001"
    assert shelf.value("search", query="parcel late", limit=4) == best_first[:4]
    assert shelf.value("append", value="next") == "000000000006"


def test_limit_is_20_unless_it_is_given(shelf):
    for number in range(25):
        shelf.value("append", value=f"note {number}")
    assert len(shelf.value("list", limit=2**53 - 1)) == 25
    assert shelf.value("list", limit=0) == shelf.value("search", query="note", limit=0) == []
    shelf.close()
    shelf.source(source().replace(", limit as Int", "").replace("with limit as limit", ""))
    with shelf.runtime() as runtime:
        for entry, inputs in (("List", {"prefix": ""}), ("Search", {"query": "note"})):
            done = runtime.run(f"Run{entry}Note", inputs=inputs, principal={"customer": "ana"})
            assert done.value == [f"note {number}" for number in range(20)]


def test_an_absent_optional_limit_is_20(shelf):
    shelf.source(source().replace("limit as Int", "limit as Optional of Int"))
    for number in range(25):
        shelf.value("append", value=f"note {number}")
    limits = ({"present": False}, {"present": True, "value": 22})
    assert [len(shelf.value("list", limit=it)) for it in limits] == [20, 22]


def test_a_record_comes_back_whole_and_is_found_by_its_values(shelf):
    shelf.declare(value="Ticket", declarations=TICKET)
    ticket = {"title": "Lost box", "state": "in-progress", "cost": "12.50", "tags": ["urgent"]}
    ticket["due"] = {"present": True, "value": "2030-01-02"}
    shelf.value("put", key="t", value=ticket)
    assert shelf.value("get", key="t") == ticket
    assert [shelf.value("search", query=it) for it in ("urgent", "title")] == [[ticket], []]


def test_a_value_of_another_type_is_refused_on_the_way_out(shelf):
    shelf.value("put", key="k", value="seven")
    shelf.declare(value="Int")
    assert shelf.call("get", key="k").reason == "ToolOutputSchemaInvalid"
    assert shelf.call("list").reason == "ToolOutputSchemaInvalid"


def test_a_shared_memory_needs_no_principal(shelf):
    shelf.declare("")
    shelf.value("append", None, value="for all")
    assert shelf.value("search", None, query="all") == ["for all"]


def test_a_retried_write_is_made_once(shelf):
    keys = [shelf.value("append", run_id=it, value="once") for it in ("job", "job", "other")]
    assert keys[0] == keys[1] != keys[2]
    assert [shelf.value("put", run_id="p", key="k", value=it) for it in "aab"] == [1, 1, 2]
    assert [shelf.value("delete", run_id="d", key="k") for _ in "ab"] == [True, True]
    assert shelf.value("list") == ["once", "once"]


def test_a_read_says_which_run_wrote_what_it_gives(shelf):
    written = shelf.call("put", run_id="first", key="k", value="Prefers email")
    read = shelf.call("get", key="k")
    [source_of], [integrity] = (
        events(read, f"memory_{it}_observed") for it in ("provenance", "integrity")
    )
    assert (source_of["source_ref"], source_of["partition"]) == ("run:first", "ana")
    digest = sha256(b"Prefers email").hexdigest()
    assert (integrity["digest"], integrity["version_ref"]) == (digest, "revision:1")
    for result in (written, read):
        assert digest in str(events(result, "memory_content_observed"))
        assert "Prefers" not in str(result.trace)


def test_an_integrity_policy_judges_the_stores_rows(shelf):
    revoked = sha256(b"poison").hexdigest()
    for value in ("fine", "poison"):
        shelf.value("put", key=value, value=value)
    shelf.close()
    shelf.resource["integrity"] = {
        "require_metadata": True,
        "revoked_digests": [revoked],
        "refuse_evidence": ["digest_mismatch"],
    }
    assert [shelf.value("get", key=it) for it in ("fine", "absent")] == ["fine", None]
    assert shelf.call("list").reason == "MemoryIntegrityRefused"
    assert shelf.value("delete", key="poison")
    shelf.sql(f"UPDATE touba_rows SET digest = '{'0' * 64}'")
    assert shelf.call("get", key="fine").reason == "MemoryIntegrityRefused"


def test_an_external_write_gets_its_receipt(shelf):
    shelf.binding("put")["effect_contract"] = {"kind": "external_write", "retry_mode": "none"}
    assert shelf.value("put", key="k", value="v") == 1


def test_erasing_one_customer_leaves_the_others(shelf):
    for who in ("ana", "ana2", "ana"):
        shelf.value("append", who, value="parcel")
    assert shelf.erase("ana", dry_run=True)["rows"] == shelf.erase("ana")["rows"] == {NOTES: 2}
    assert shelf.erase("ana")["rows"] == {NOTES: 0}
    assert [shelf.value("search", it, query="parcel") for it in ("ana", "ana2")] == [[], ["parcel"]]
    for table in ("partitions", "rows", "writes"):
        assert shelf.sql(f"SELECT count(*) FROM touba_{table}") == [(1,)]
    assert shelf.value("append", value="afresh") == "000000000001"


def test_erasing_names_a_shared_memory_that_a_pinned_tool_writes(sqlite):
    pay = "memory Payments\ntool Pay\n    takes customer as Text\n    gives Text\n"
    pay += "    pins customer\n    uses memory Payments append\n    requires memory_append\n"
    sqlite.declare(declarations=pay)
    assert sqlite.erase("ana")["not_erased"]["memories"] == ["memory:desk/Payments"]


def test_a_vowel_sign_does_not_end_a_word(shelf):
    for text in ("किताब", "कि", "كَتَبَ"):
        shelf.value("append", value=text)
    assert shelf.value("search", query="किताब") == ["किताब"]
    assert shelf.value("search", query="كتب") == ["كَتَبَ"]


def test_a_long_run_of_accents_is_normalised_in_pieces(sqlite, monkeypatch):
    """Python sorts such a run in quadratic time, and lets no other thread run meanwhile."""
    sizes, normalize = [], unicodedata.normalize

    def measured(form, text):
        sizes.append(len(text))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", measured)
    text = "cafe" + "\u0301" * 2000 + "\u0316" * 2000 + "s"
    sqlite.value("append", value=text)
    assert sqlite.value("search", query="cafés") == [text]
    assert max(sizes) < 1000
