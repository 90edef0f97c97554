-- +goose Up
-- How long the lease was taken for. One that has longer than this to run was
-- renewed before the clock stepped back. Schema 1 leaves it null.
ALTER TABLE orderd_leases ADD COLUMN term interval;

-- What a program has asked the store to remember about itself.
CREATE TABLE orderd_facts (fact text COLLATE "C" PRIMARY KEY);
