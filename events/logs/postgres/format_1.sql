-- The tables of format 1. Names in braces are filled in by schema.py.
CREATE SCHEMA matchlog;

CREATE TABLE matchlog.format (version integer NOT NULL);
INSERT INTO matchlog.format VALUES (1);

CREATE TABLE matchlog.batches (
    position bigint PRIMARY KEY,
    count bigint NOT NULL,
    time_ms bigint NOT NULL,
    id text NOT NULL,
    writer text NOT NULL,
    body bytea NOT NULL,
    hash bytea NOT NULL,
    UNIQUE (writer, id)
);

-- One row, which each append locks until it commits. So positions follow commit order and a rollback
-- leaves no gap, neither of which is true of a sequence.
CREATE TABLE matchlog.head (position bigint NOT NULL, time_ms bigint NOT NULL, hash bytea NOT NULL);
INSERT INTO matchlog.head VALUES (0, 0, {first_hash});

CREATE TABLE matchlog.snapshots (position bigint PRIMARY KEY, data bytea NOT NULL);

-- Members of the role may append as this kind of writer, under this name. A name that ends in * is a prefix.
CREATE TABLE matchlog.grants (
    role regrole NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    PRIMARY KEY (kind, name, role)
);
