-- +goose Up
-- What work ids are derived from. A store that has a once call takes its first one's random
-- id, so that two migrations of the same backup agree.
ALTER TABLE settings ADD COLUMN identity TEXT NOT NULL DEFAULT '';
UPDATE settings SET identity = coalesce((SELECT id FROM calls WHERE once = 1 ORDER BY seq LIMIT 1), lower(hex(randomblob(16))));

-- Set when the store is found to be a restored backup, until the pool is resumed.
ALTER TABLE settings ADD COLUMN restored INTEGER NOT NULL DEFAULT 0;
-- When that was. The steps of orders from before then may have run unrecorded.
ALTER TABLE settings ADD COLUMN restored_at INTEGER NOT NULL DEFAULT 0;

-- Schema 1 neither set alarms nor cleared them. While it could run on a store, the only
-- alarm was the end of the pause before a retry.
-- SQLite would keep in memory a copy of each page that an update changes, unless
-- the update says OR ROLLBACK and calls no function.
CREATE TEMP TABLE clock AS SELECT unixepoch('subsec') * 1000000 AS now;
UPDATE OR ROLLBACK calls SET alarm = 0 WHERE alarm > 0 AND (finished > 0 OR (SELECT oldest_schema FROM settings) = 1);
UPDATE OR ROLLBACK calls SET alarm = due WHERE state = 3 AND alarm = 0 AND due > (SELECT now FROM clock);
DROP TABLE clock;

-- Nor did it write events, so a feed that it could have left gaps in starts afresh.
DELETE FROM feed WHERE (SELECT oldest_schema FROM settings) = 1;
INSERT INTO feed (time) SELECT 0 FROM settings WHERE oldest_schema = 1;
UPDATE subscribers SET cursor = 'beginning' WHERE (SELECT oldest_schema FROM settings) = 1;

-- Alarms are read by state, so that a mass of one kind holds up no other.
DROP INDEX calls_by_alarm;
CREATE INDEX calls_by_alarm ON calls (state, alarm) WHERE alarm > 0;

-- Another state, -3: a fetcher holds the call's work. Priorities: 0 normal, 1 low, 2 high.
ALTER TABLE calls ADD COLUMN backend TEXT NOT NULL DEFAULT 'default';
ALTER TABLE calls ADD COLUMN priority INTEGER NOT NULL DEFAULT 0;
-- Set while the call waits in the common queue of its lane.
ALTER TABLE calls ADD COLUMN newcomer INTEGER NOT NULL DEFAULT 0;
DROP INDEX calls_in_turn;
CREATE INDEX calls_in_turn ON calls (
    method,
    backend,
    (CASE WHEN due = 0 OR alarm BETWEEN 1 AND due THEN 3 WHEN suspect THEN 2 WHEN state = 3 THEN 1 ELSE -priority END),
    (CASE WHEN newcomer THEN '' ELSE grp END),
    due
) WHERE finished = 0 AND state <> 2;
-- It leaves out the running calls, so one that starts as it arrives never enters it.
CREATE INDEX calls_by_backend ON calls (method, backend, state) WHERE finished = 0 AND state <> 2;

-- The index by person is filled in bulk, along with the one by group.
ALTER TABLE calls ADD COLUMN person TEXT NOT NULL DEFAULT '';
CREATE TABLE people (
    person TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    PRIMARY KEY (person, seq)
) STRICT, WITHOUT ROWID;

-- +goose StatementBegin
CREATE TRIGGER calls_leave_people AFTER DELETE ON calls WHEN old.person <> '' BEGIN
    DELETE FROM people WHERE person = old.person AND seq = old.seq;
END;
CREATE TRIGGER calls_change_people AFTER UPDATE OF person ON calls WHEN old.person <> new.person BEGIN
    DELETE FROM people WHERE person = old.person AND seq = old.seq;
    INSERT INTO people SELECT new.person, new.seq FROM settings WHERE new.person <> '' AND new.seq <= grouped;
END;
-- +goose StatementEnd

-- The entry of an erasure keeps its note.
ALTER TABLE audit ADD COLUMN erasure INTEGER NOT NULL DEFAULT 0;

-- Only schema 1 read these.
DROP INDEX IF EXISTS calls_ready;
DROP INDEX IF EXISTS calls_in_line;

UPDATE settings SET oldest_schema = 3;
