-- What format 2 adds to the tables of format 1.
UPDATE matchlog.format SET version = 2;

-- The private part of the event at each position that has one.
CREATE TABLE matchlog.private (position bigint PRIMARY KEY, owner text NOT NULL, data bytea NOT NULL);

-- A batch of format 1 that has private fields keeps its id and its body here. Its row in batches has no id, and a
-- public copy of the body.
CREATE TABLE matchlog.originals (position bigint PRIMARY KEY, id text NOT NULL, body bytea NOT NULL);
ALTER TABLE matchlog.batches ALTER COLUMN id DROP NOT NULL;

-- Each beat overwrites its actor's row. The spare room keeps the new version on the same page.
CREATE TABLE matchlog.heartbeats (actor text PRIMARY KEY, holder text NOT NULL, time_ms bigint NOT NULL)
WITH (fillfactor = 30);

-- The index by job, and the rest of the pool's state at the position that the index has reached.
CREATE TABLE matchlog.jobs (
    submitted bigint PRIMARY KEY,
    changed bigint NOT NULL,
    name bytea NOT NULL,
    cluster bytea NOT NULL,
    key bytea,
    has_ended boolean NOT NULL,
    record bytea NOT NULL
);
CREATE INDEX jobs_by_name ON matchlog.jobs (name);
CREATE INDEX jobs_by_key ON matchlog.jobs (key) WHERE key IS NOT NULL;
CREATE INDEX jobs_by_cluster ON matchlog.jobs (cluster);
CREATE INDEX jobs_by_end ON matchlog.jobs (has_ended, changed);
CREATE TABLE matchlog.summary (position bigint NOT NULL, data bytea NOT NULL);
INSERT INTO matchlog.summary VALUES (0, '');

-- Each file that old batches were moved to, the head at which it ends, and the pool's state there.
CREATE TABLE matchlog.archives (
    path text NOT NULL,
    position bigint PRIMARY KEY,
    time_ms bigint NOT NULL,
    hash bytea NOT NULL,
    state bytea NOT NULL
);

-- People's batches that were archived lately, without their bodies, so that a retry does not repeat one.
CREATE TABLE matchlog.receipts (LIKE matchlog.batches, PRIMARY KEY (writer, id));

-- Snapshots of format 1 include jobs' private fields.
DELETE FROM matchlog.snapshots;
