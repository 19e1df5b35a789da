-- What format 2 adds to the tables of format 1.
UPDATE matchlog.format SET version = 2;

-- The private part of the event at each position that has one.
CREATE TABLE matchlog.private (position bigint PRIMARY KEY, owner text NOT NULL, data bytea NOT NULL);

-- A batch of format 1 that has private fields keeps its id and its body here. Its row in batches has no id, and a
-- public copy of the body.
CREATE TABLE matchlog.originals (position bigint PRIMARY KEY, id text NOT NULL, body bytea NOT NULL);
ALTER TABLE matchlog.batches ALTER COLUMN id DROP NOT NULL;

-- Snapshots of format 1 include jobs' private fields.
DELETE FROM matchlog.snapshots;
