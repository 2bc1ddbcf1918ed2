CREATE EXTENSION vector;

CREATE TABLE facts (
    digest text PRIMARY KEY,
    fact text NOT NULL,
    embedding vector(384) NOT NULL
);
CREATE INDEX ON facts USING hnsw (embedding vector_cosine_ops);

GRANT SELECT ON facts TO reader;
GRANT INSERT ON facts TO writer;
