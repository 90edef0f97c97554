-- +goose Up
-- Two more states: -1 scheduled and -2 awaiting its answer. They are used only
-- once settings.oldest_schema is 2.

-- When the call changes by time alone: it starts, expires, or its wait stalls.
ALTER TABLE calls ADD COLUMN alarm INTEGER NOT NULL DEFAULT 0;
CREATE INDEX calls_by_alarm ON calls (alarm) WHERE alarm > 0;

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
