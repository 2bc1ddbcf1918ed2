"""The state file's tables. A new file goes through every step, as an old one does."""

APPLICATION_ID = int.from_bytes(b"Toub")

# A row of `journal` or `traces` has the id `run << 32 | n`. Each run's rows then lie together
# and in order with no index, so that keeping an effect writes one page.
_VERSION_1 = f"""
CREATE TABLE programs (id INTEGER PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, air BLOB NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE,
    entry_ref TEXT NOT NULL,
    started_at REAL NOT NULL,
    state TEXT NOT NULL,
    reason TEXT,
    active_ms REAL NOT NULL,
    program INTEGER NOT NULL,
    air_digest TEXT NOT NULL,
    setup BLOB NOT NULL,
    request BLOB NOT NULL,
    ending BLOB
);
CREATE TABLE journal (
    id INTEGER PRIMARY KEY, active_ms REAL NOT NULL, key TEXT NOT NULL, entry BLOB NOT NULL
);
CREATE TABLE traces (id INTEGER PRIMARY KEY, events BLOB NOT NULL);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL,
    request_id TEXT NOT NULL,
    request BLOB NOT NULL,
    decision BLOB,
    UNIQUE (run, request_id)
);
PRAGMA application_id = {APPLICATION_ID};
"""

# `due_at` is the time from which a resume would move a run: 0 for now, and NULL for never.
# A journal row with an empty entry removes its key.
_VERSION_2 = """
ALTER TABLE programs ADD module TEXT;
ALTER TABLE runs ADD due_at REAL;
ALTER TABLE runs ADD principal BLOB;
ALTER TABLE runs ADD initiator TEXT;
ALTER TABLE runs ADD trigger_ref TEXT;
ALTER TABLE runs ADD is_session INTEGER NOT NULL DEFAULT 0;
ALTER TABLE questions ADD is_open INTEGER NOT NULL DEFAULT 0;
ALTER TABLE questions ADD is_notified INTEGER NOT NULL DEFAULT 0;
ALTER TABLE questions ADD expires_at REAL;
ALTER TABLE questions ADD decided_at REAL;
ALTER TABLE questions ADD approver TEXT;
CREATE TABLE principals (
    key TEXT NOT NULL, value TEXT NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (key, value, run)
) WITHOUT ROWID;
CREATE TABLE erased_runs (sha256 BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE trigger_days (
    trigger_ref TEXT PRIMARY KEY, day INTEGER NOT NULL, runs INTEGER NOT NULL
) WITHOUT ROWID;

UPDATE programs SET module = json_extract(CAST(air AS TEXT), '$.module')
WHERE json_valid(CAST(air AS TEXT));
UPDATE runs SET initiator = json_extract(CAST(request AS TEXT), '$.initiator')
WHERE json_valid(CAST(request AS TEXT));
UPDATE questions SET expires_at = json_extract(CAST(request AS TEXT), '$.expires_at')
WHERE json_valid(CAST(request AS TEXT));
UPDATE questions SET
    decided_at = json_extract(CAST(decision AS TEXT), '$.at'),
    approver = CASE json_extract(CAST(decision AS TEXT), '$.decision')
        WHEN 'approved' THEN json_extract(CAST(decision AS TEXT), '$.subject_ref') END
WHERE json_valid(CAST(decision AS TEXT));
UPDATE questions SET is_open = 1
WHERE decision IS NULL
    AND run IN (SELECT number FROM runs WHERE state NOT IN ('success', 'failure', 'stopped'));
-- Version 1 does not say whether a run has read its decisions. One more resume is harmless.
UPDATE runs SET due_at = CASE
    WHEN state = 'running' THEN 0
    WHEN EXISTS (SELECT 1 FROM questions WHERE run = number AND decision IS NOT NULL) THEN 0
    ELSE (SELECT min(expires_at) FROM questions WHERE run = number) END
WHERE state IN ('running', 'waiting');

CREATE INDEX runs_by_state ON runs (state);
CREATE INDEX runs_by_program ON runs (program);
CREATE INDEX runs_due ON runs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX questions_open ON questions (id) WHERE is_open;
CREATE INDEX questions_unnotified ON questions (id) WHERE is_open AND NOT is_notified;
CREATE INDEX questions_decided ON questions (decided_at) WHERE decided_at IS NOT NULL;
CREATE INDEX questions_approved ON questions (run, approver) WHERE approver IS NOT NULL;
"""

_STEPS = (_VERSION_1, _VERSION_2)
VERSION = len(_STEPS)


def upgrade_script(version: int) -> str:
    """One transaction, so that a kill leaves the file at its old version or at the new."""
    return f"BEGIN IMMEDIATE; {''.join(_STEPS[version:])} PRAGMA user_version = {VERSION}; COMMIT;"


def id_range(number: int) -> tuple[int, int]:
    """The first and last ids that a run's rows of `journal` and `traces` can have."""
    return number << 32, (number + 1 << 32) - 1
