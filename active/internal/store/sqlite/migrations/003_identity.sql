-- +goose Up
-- What work ids are derived from. A store that has a once call takes its first one's random
-- id, so that two migrations of the same backup agree.
ALTER TABLE settings ADD COLUMN identity TEXT NOT NULL DEFAULT '';
UPDATE settings SET identity = coalesce((SELECT id FROM calls WHERE once = 1 ORDER BY seq LIMIT 1), lower(hex(randomblob(16))));

-- Set when the store is found to be a restored backup, until the pool is resumed.
ALTER TABLE settings ADD COLUMN restored INTEGER NOT NULL DEFAULT 0;

UPDATE settings SET oldest_schema = 3;
