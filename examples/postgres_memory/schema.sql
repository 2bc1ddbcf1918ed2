CREATE TABLE notes (
    ticket text,
    revision integer,
    note text NOT NULL,
    digest text NOT NULL,
    written_by text NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (ticket, revision)
);

-- The database backs up the scopes: the writer cannot even select a note's text.
GRANT SELECT ON notes TO reader;
GRANT INSERT, SELECT (ticket, revision, digest, written_by, written_at) ON notes TO writer;
