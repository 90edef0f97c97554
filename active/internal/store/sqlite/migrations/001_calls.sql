-- +goose Up
-- Times are microseconds since 1970, and 0 for none. States: 1 queued, 2 running,
-- 3 retrying, 4 succeeded, 5 rejected, 6 exhausted, 7 cancelled.
CREATE TABLE calls (
    seq      INTEGER PRIMARY KEY,
    id       TEXT NOT NULL,
    method   TEXT NOT NULL,
    keyed    INTEGER NOT NULL,
    key      TEXT NOT NULL,
    grp      TEXT NOT NULL,
    once     INTEGER NOT NULL,
    state    INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    attempts INTEGER NOT NULL,
    spent    INTEGER NOT NULL,
    line     TEXT, -- the object, while the call is unfinished
    position INTEGER NOT NULL,
    due      INTEGER NOT NULL,
    suspect  INTEGER NOT NULL,
    owner    TEXT NOT NULL,
    finished INTEGER NOT NULL,
    trace    TEXT NOT NULL,
    -- Last, so that reading the others never follows overflow pages.
    request  BLOB,
    detail   BLOB
) STRICT;

CREATE INDEX calls_by_key ON calls (key, once);
CREATE INDEX calls_by_state ON calls (state, method);
CREATE INDEX calls_in_line ON calls (line, position) WHERE line IS NOT NULL;
CREATE INDEX calls_ready ON calls (method, suspect, due) WHERE due > 0;
CREATE INDEX calls_expiring ON calls (finished) WHERE finished > 0 AND once = 0;

-- The index by group, of the calls up to settings.grouped. Kept with each insert,
-- it would cost a page per call; it is filled in bulk instead.
CREATE TABLE groups (
    grp TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (grp, seq)
) STRICT, WITHOUT ROWID;

-- +goose StatementBegin
CREATE TRIGGER calls_leave_groups AFTER DELETE ON calls WHEN old.grp <> '' BEGIN
    DELETE FROM groups WHERE grp = old.grp AND seq = old.seq;
END;
-- +goose StatementEnd

CREATE TABLE settings (
    oldest_schema INTEGER NOT NULL, -- the oldest that can still run on this store
    paused        INTEGER NOT NULL,
    grouped       INTEGER NOT NULL, -- a sequence number
    probes        INTEGER NOT NULL  -- something to write, to see if writes work
) STRICT;
INSERT INTO settings VALUES (1, 0, 0, 0);
