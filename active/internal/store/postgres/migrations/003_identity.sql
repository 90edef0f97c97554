-- +goose Up
-- What work ids are derived from. A store that has a once call takes its first one's random
-- id, so that two migrations of the same backup agree.
ALTER TABLE orderd_settings ADD COLUMN identity text NOT NULL DEFAULT '';
UPDATE orderd_settings SET identity = coalesce((SELECT id FROM orderd_calls WHERE once ORDER BY seq LIMIT 1), gen_random_uuid()::text);

-- Set when the store is found to be a restored backup, until the pool is resumed.
ALTER TABLE orderd_settings ADD COLUMN restored boolean NOT NULL DEFAULT false;

UPDATE orderd_settings SET oldest_schema = 3;
