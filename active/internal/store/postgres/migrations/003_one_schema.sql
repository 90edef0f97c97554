-- +goose NO TRANSACTION
-- +goose Up
-- Older replicas may be running. This shuts them out first, and only then repairs
-- rows, so that they cannot undo a repair. All of it can run again after an interruption.

-- Each process holds a slot, which makes the low bits of its sequence numbers.
CREATE TABLE IF NOT EXISTS orderd_slot_holders (
    slot    bigint PRIMARY KEY,
    holder  text COLLATE "C" UNIQUE,
    expires timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO orderd_slot_holders (slot) SELECT generate_series(0, 1023) ON CONFLICT DO NOTHING;

-- Each step is a transaction that locks one table, so it cannot deadlock with a commit. It
-- backs off if the lock is not to be had at once, since commits would queue behind it.
-- Only the last step shuts older replicas out, from all tables at once. So they work on
-- while a dump, a report or a vacuum holds the migration up.
-- +goose StatementBegin
DO $migration$ DECLARE
    -- A transaction of orderd says in orderd.schema which schema it writes. Schema 1 did not:
    -- it shows in the application's name, or the trigger's argument vouches for it. Any other
    -- statement is an operator's own, and passes.
    refuse text := $guard$
CREATE OR REPLACE FUNCTION orderd_refuse_other_schemas() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF coalesce(nullif(current_setting('orderd.schema', true), ''), TG_ARGV[0],
        CASE current_setting('application_name') WHEN 'orderd writing' THEN '1' END) %s THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'this store now needs a newer orderd, so upgrade this replica';
    END IF;
    RETURN NULL;
END $$;$guard$;
    step text;
BEGIN
FOREACH step IN ARRAY ARRAY[
    -- Until the last step, the triggers refuse only those whom the store refused already.
    -- If the sequence is gone, an interrupted run has taken that step, and it stands.
    CASE WHEN to_regclass('orderd_slots') IS NULL THEN ''
    ELSE format(refuse, '< (SELECT oldest_schema::text FROM orderd_settings)') END,
    -- identity is what work ids are derived from. restored is set when the store is
    -- found to be a restored backup, until the pool is resumed. restored_at stays.
    $$ALTER TABLE orderd_settings
        ADD COLUMN IF NOT EXISTS identity text NOT NULL DEFAULT '',
        ADD COLUMN IF NOT EXISTS restored boolean NOT NULL DEFAULT false,
        ADD COLUMN IF NOT EXISTS restored_at bigint NOT NULL DEFAULT 0$$,
    -- Another state, -3: a fetcher holds the call's work. Priorities: 0 normal, 1 low, 2 high.
    $$ALTER TABLE orderd_live
        ADD COLUMN IF NOT EXISTS backend text COLLATE "C" NOT NULL DEFAULT 'default',
        ADD COLUMN IF NOT EXISTS priority smallint NOT NULL DEFAULT 0$$,
    $$ALTER TABLE orderd_outcomes
        ADD COLUMN IF NOT EXISTS backend text COLLATE "C" NOT NULL DEFAULT 'default',
        ADD COLUMN IF NOT EXISTS priority smallint NOT NULL DEFAULT 0$$,
    $$ALTER TABLE orderd_tallies ADD COLUMN IF NOT EXISTS backend text COLLATE "C" NOT NULL DEFAULT 'default'$$,
    $$ALTER TABLE orderd_calls ADD COLUMN IF NOT EXISTS person text COLLATE "C" NOT NULL DEFAULT ''$$,
    $$CREATE INDEX IF NOT EXISTS orderd_calls_by_person ON orderd_calls (person, (seq + 0)) WHERE person <> ''$$,
    -- The entry of an erasure keeps its note.
    $$ALTER TABLE orderd_audit ADD COLUMN IF NOT EXISTS erasure boolean NOT NULL DEFAULT false$$,
    -- These have no primary key, so any publication that covers them would forbid deletes.
    $$ALTER TABLE orderd_tallies REPLICA IDENTITY FULL$$,
    $$ALTER TABLE orderd_unpublished REPLICA IDENTITY FULL$$
] || ARRAY(
    SELECT format($$
        CREATE OR REPLACE TRIGGER refuse_other_schemas BEFORE INSERT OR UPDATE OR DELETE ON %1$I
            FOR EACH STATEMENT EXECUTE FUNCTION orderd_refuse_other_schemas();
        DROP TRIGGER IF EXISTS refuse_schema_1 ON %1$I;$$, 'orderd_' || name) ||
        -- Schema 1 renews its lease and sweeps under any name.
        CASE name WHEN 'leases' THEN $$
            CREATE OR REPLACE TRIGGER refuse_first_schema AFTER INSERT OR UPDATE ON orderd_leases
                FOR EACH ROW WHEN (NEW.schema = 1) EXECUTE FUNCTION orderd_refuse_other_schemas(1)$$
        WHEN 'tallies' THEN $$
            CREATE OR REPLACE TRIGGER refuse_first_schema BEFORE DELETE ON orderd_tallies
                FOR EACH STATEMENT EXECUTE FUNCTION orderd_refuse_other_schemas(1)$$
        ELSE '' END
    FROM unnest('{live, leases, settings, tallies, calls, outcomes, rates, unpublished, feed, subscribers, facts, audit, slot_holders}'::text[]) name
) || ARRAY[
    $$DROP FUNCTION IF EXISTS orderd_refuse_schema_1$$,
    -- The lock waits for the commits that are under way, and those behind it are refused.
    $$LOCK orderd_live;
    DROP INDEX IF EXISTS orderd_live_by_alarm, orderd_live_ready, orderd_live_in_turn;
    DROP SEQUENCE IF EXISTS orderd_slots;$$ || format(refuse, $$<> '3'$$)
] LOOP
    LOOP BEGIN
        SET LOCAL lock_timeout = '100ms';
        EXECUTE step;
        EXIT;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
        RAISE INFO 'waiting for a lock'; -- Sending this ends the migration if its replica has gone.
        PERFORM pg_sleep(0.5);
    END; END LOOP;
    COMMIT;
END LOOP;
END $migration$;
-- +goose StatementEnd

-- The repairs travel together, and so are one transaction.
-- +goose StatementBegin
SET transaction_isolation = 'read committed';
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = 0;
LOCK orderd_live IN SHARE MODE; -- The indexes need it, and nobody serves while they wait for a vacuum.

-- Schema 1 stored neither the group of an unfinished call, nor an alarm for the end of its pause.
UPDATE orderd_live live SET grp = call.grp FROM orderd_calls call WHERE call.seq = live.seq AND call.grp <> live.grp;
UPDATE orderd_live SET alarm = due
WHERE state = 3 AND due > extract(epoch FROM now()) * 1000000 AND alarm NOT BETWEEN 1 AND due;

-- Schema 1 wrote no events either, so while it could run, none were published: the feed would
-- have had gaps. It starts now. Its only entry stays, and so do the subscribers that wait there.
DELETE FROM orderd_unpublished WHERE (SELECT oldest_schema FROM orderd_settings) = 1;

-- A store that has a once call takes the first one's random id as its identity, so that two
-- migrations of the same backup agree.
UPDATE orderd_settings SET identity = coalesce((SELECT id FROM orderd_calls WHERE once ORDER BY seq LIMIT 1), gen_random_uuid()::text)
WHERE identity = '';

-- restore.go explains the first test, and the mark that follows. An older store may have been
-- restored long ago, so it counts only if no lease was written since the restore built its indexes.
UPDATE orderd_settings SET restored = true
WHERE (SELECT count(DISTINCT xmin::text) = 1 FROM orderd_migrations WHERE version_id IN (0, 1))
    AND NOT EXISTS (
        SELECT FROM orderd_leases lease, pg_index built
        WHERE built.indrelid = 'orderd_leases'::regclass AND built.indisprimary AND age(built.xmin) NOT BETWEEN 0 AND age(lease.xmin));
UPDATE orderd_migrations SET tstamp = tstamp WHERE version_id IN (1, 2);

CREATE INDEX IF NOT EXISTS orderd_live_turns ON orderd_live (
    method,
    backend,
    (CASE WHEN due = 0 OR alarm BETWEEN 1 AND due THEN 3 WHEN suspect THEN 2 WHEN state = 3 THEN 1 ELSE -priority END),
    grp,
    due,
    (seq + 0)
) WHERE state <> 2;
-- It leaves out the running calls, so one that starts as it arrives never enters it. It spells
-- method as no other index does, so that a query of the lanes cannot use it.
CREATE INDEX IF NOT EXISTS orderd_live_by_backend ON orderd_live ((method || ' ' || backend), state, (seq - 0)) WHERE state <> 2;
-- Alarms are read by state, so that a mass of one kind holds up no other.
CREATE INDEX IF NOT EXISTS orderd_live_alarms ON orderd_live ((state + 0), alarm) WHERE alarm > 0;

UPDATE orderd_settings SET oldest_schema = 3;
-- +goose StatementEnd
