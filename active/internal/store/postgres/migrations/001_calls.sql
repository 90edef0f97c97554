-- +goose Up
-- Times are microseconds since 1970, and 0 for none. States: 1 queued, 2 running,
-- 3 retrying, 4 succeeded, 5 rejected, 6 exhausted, 7 cancelled.
--
-- Secondary indexes end in (seq + 0). A query thus names its index by how it
-- spells seq, and no statistics, however stale, can talk the planner into another.

-- What a caller sent. A row never changes.
CREATE TABLE orderd_calls (
    seq     bigint PRIMARY KEY,
    keyed   boolean NOT NULL,
    once    boolean NOT NULL,
    id      text NOT NULL,
    method  text COLLATE "C" NOT NULL,
    key     text COLLATE "C" NOT NULL,
    grp     text COLLATE "C" NOT NULL,
    trace   text NOT NULL,
    request bytea
);
CREATE INDEX orderd_calls_by_key ON orderd_calls (key, once, (seq + 0));
CREATE INDEX orderd_calls_by_group ON orderd_calls (grp, (seq + 0)) WHERE grp <> '';

-- Where an unfinished call stands. All the churn is here, so the table is kept narrow.
CREATE TABLE orderd_live (
    seq      bigint PRIMARY KEY,
    revision bigint NOT NULL,
    position bigint NOT NULL,
    due      bigint NOT NULL,
    attempts integer NOT NULL,
    spent    integer NOT NULL,
    state    smallint NOT NULL,
    suspect  boolean NOT NULL,
    method   text COLLATE "C" NOT NULL,
    line     text COLLATE "C", -- the object, if the method has a key
    owner    text COLLATE "C" NOT NULL,
    detail   bytea
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);
CREATE INDEX orderd_live_in_line ON orderd_live (line, position) WHERE line IS NOT NULL;
CREATE INDEX orderd_live_ready ON orderd_live (method, suspect, due) WHERE due > 0;
CREATE INDEX orderd_live_by_state ON orderd_live (state, method, (seq + 0));

-- How a finished call ended. Each call has a row here or in orderd_live.
CREATE TABLE orderd_outcomes (
    seq      bigint PRIMARY KEY,
    revision bigint NOT NULL,
    position bigint NOT NULL,
    finished bigint NOT NULL,
    attempts integer NOT NULL,
    spent    integer NOT NULL,
    state    smallint NOT NULL,
    suspect  boolean NOT NULL,
    once     boolean NOT NULL,
    method   text COLLATE "C" NOT NULL,
    detail   bytea
);
CREATE INDEX orderd_outcomes_by_state ON orderd_outcomes (state, method, (seq + 0));
CREATE INDEX orderd_outcomes_expiring ON orderd_outcomes (finished) WHERE NOT once;

-- Changes to the counts of unfinished calls. Commits only append, and so never
-- wait for each other here; sweeps fold the rows into one for each method.
CREATE TABLE orderd_tallies (
    queued   bigint NOT NULL,
    running  bigint NOT NULL,
    retrying bigint NOT NULL,
    method   text COLLATE "C" NOT NULL
) WITH (vacuum_truncate = false);

CREATE TABLE orderd_leases (
    owner   text COLLATE "C" PRIMARY KEY,
    expires timestamptz NOT NULL
);

-- Each process draws the low bits of its sequence numbers from here.
CREATE SEQUENCE orderd_slots;

CREATE TABLE orderd_settings (
    one           boolean PRIMARY KEY DEFAULT true CHECK (one),
    oldest_schema bigint NOT NULL, -- the oldest that can still run on this store
    paused        boolean NOT NULL,
    probes        bigint NOT NULL  -- something to write, to see if writes work
);
INSERT INTO orderd_settings (oldest_schema, paused, probes) VALUES (1, false, 0);
