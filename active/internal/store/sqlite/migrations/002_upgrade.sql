-- +goose Up
-- Two more states: -1 scheduled and -2 awaiting its answer. They are used only
-- once settings.oldest_schema is 2.

-- When the call changes by time alone: it starts, expires, its pause ends or its wait stalls.
ALTER TABLE calls ADD COLUMN alarm INTEGER NOT NULL DEFAULT 0;
CREATE INDEX calls_by_alarm ON calls (alarm) WHERE alarm > 0;

-- The calls that wait, by lane and group. It replaces calls_ready, which is dropped
-- once schema 1 can no longer run on the store.
CREATE INDEX calls_in_turn ON calls (
    method,
    (CASE WHEN due = 0 OR alarm BETWEEN 1 AND due THEN 3 WHEN suspect THEN 2 WHEN state = 3 THEN 1 ELSE 0 END),
    grp,
    due
) WHERE finished = 0 AND state <> 2;

-- The lines without their once calls, which calls_by_key finds just as well. It
-- replaces calls_in_line, which is dropped along with calls_ready.
CREATE INDEX calls_by_line ON calls (line, position) WHERE line IS NOT NULL AND once = 0;

-- With the states in falling order, the latest calls to succeed lie next to those that
-- run, so a commit writes fewer pages. The queries of schema 1 work with either order.
DROP INDEX calls_by_state;
CREATE INDEX calls_by_state ON calls (state DESC, method);

ALTER TABLE settings ADD COLUMN limits BLOB;
ALTER TABLE settings ADD COLUMN limits_tag INTEGER NOT NULL DEFAULT 0;
-- When a method's rate allows its next start.
CREATE TABLE rates (method TEXT PRIMARY KEY, next_start INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The feed. A row holds the events of one commit.
CREATE TABLE feed (
    number INTEGER PRIMARY KEY,
    tag    INTEGER NOT NULL DEFAULT (random()),
    time   INTEGER NOT NULL,
    events BLOB
) STRICT;
INSERT INTO feed (time) VALUES (0);

-- How far in the feed each subscriber has been given its calls.
CREATE TABLE subscribers (name TEXT PRIMARY KEY, cursor TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- What a program has asked the store to remember about itself.
CREATE TABLE facts (fact TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The finished once calls, for lists by finish time and for their retention. A query must
-- repeat the condition, and SQLite would take `finished > 0` for the place to begin its search.
ALTER TABLE calls ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;
CREATE INDEX calls_by_finish ON calls (
    (CASE WHEN erased OR state = 6 THEN 1 ELSE 0 END),
    finished
) WHERE finished <> 0 AND once = 1;

-- Set from an erasure until the unused parts of the pages have been overwritten.
ALTER TABLE settings ADD COLUMN unscrubbed INTEGER NOT NULL DEFAULT 0;

-- The audit trail. An entry about the pool has seq 0.
CREATE TABLE audit (
    number INTEGER PRIMARY KEY,
    time   INTEGER NOT NULL,
    actor  TEXT NOT NULL,
    rpc    TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    ticket TEXT NOT NULL,
    key    TEXT NOT NULL,
    note   TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_call ON audit (seq);
CREATE INDEX audit_notes ON audit (key) WHERE note <> '';
