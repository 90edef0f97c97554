-- +goose NO TRANSACTION
-- +goose Up
-- Two more states: -1 scheduled and -2 awaiting its answer. They are used only
-- once orderd_settings.oldest_schema is 2.
--
-- Replicas of schema 1 keep working while this runs. The first statement changes
-- only the catalog, and backs off whenever a lock is not to be had at once, since
-- their commits would queue behind it. The indexes are built without blocking
-- writes. Each statement can be run again after an interruption.

-- +goose StatementBegin
DO $migration$ BEGIN
PERFORM set_config('lock_timeout', '100ms', true);
WHILE to_regclass('orderd_feed') IS NULL LOOP BEGIN
    PERFORM pg_advisory_xact_lock(1869767780, 2); -- The pause lock, which every commit shares.

    -- When the call changes by time alone: it starts, expires, its pause ends or its wait stalls.
    ALTER TABLE orderd_live ADD COLUMN alarm bigint NOT NULL DEFAULT 0;
    -- The call's group, for turns. The calls that schema 1 wrote share the empty one.
    ALTER TABLE orderd_live ADD COLUMN grp text COLLATE "C" NOT NULL DEFAULT '';
    ALTER TABLE orderd_outcomes ADD COLUMN erased boolean NOT NULL DEFAULT false;
    ALTER TABLE orderd_tallies ADD COLUMN scheduled bigint NOT NULL DEFAULT 0, ADD COLUMN awaiting bigint NOT NULL DEFAULT 0;
    -- A lease that has longer than its term to run was renewed before the clock
    -- stepped back. Schema 1 leaves the term null.
    ALTER TABLE orderd_leases ADD COLUMN term interval, ADD COLUMN schema bigint NOT NULL DEFAULT 1;

    ALTER TABLE orderd_settings ADD COLUMN limits bytea, ADD COLUMN limits_tag bigint NOT NULL DEFAULT 0;
    -- When a method's rate allows its next start.
    CREATE TABLE orderd_rates (method text COLLATE "C" PRIMARY KEY, next_start bigint NOT NULL);

    -- A commit appends its events here, in one row. They move to orderd_feed once
    -- they are visible, so numbers there follow the order in which readers saw them.
    CREATE TABLE orderd_unpublished (
        id     bigint GENERATED ALWAYS AS IDENTITY,
        time   bigint NOT NULL,
        events bytea
    ) WITH (vacuum_truncate = false);
    CREATE TABLE orderd_feed (
        number bigint PRIMARY KEY,
        tag    bigint NOT NULL DEFAULT (random() * 9e18)::bigint,
        time   bigint NOT NULL,
        events bytea
    );
    INSERT INTO orderd_feed (number, time) VALUES (1, 0);

    -- How far in the feed each subscriber has been given its calls.
    CREATE TABLE orderd_subscribers (name text COLLATE "C" PRIMARY KEY, cursor text NOT NULL);

    -- What a program has asked the store to remember about itself.
    CREATE TABLE orderd_facts (fact text COLLATE "C" PRIMARY KEY);

    -- The audit trail. An entry about the pool has seq 0.
    CREATE TABLE orderd_audit (
        number bigserial PRIMARY KEY,
        time   bigint NOT NULL,
        seq    bigint NOT NULL,
        actor  text NOT NULL,
        rpc    text NOT NULL,
        ticket text NOT NULL,
        key    text COLLATE "C" NOT NULL,
        note   text NOT NULL
    );
    CREATE INDEX orderd_audit_by_call ON orderd_audit (seq, number);
    CREATE INDEX orderd_audit_notes ON orderd_audit (key) WHERE note <> '';

    -- Schema 1 reads oldest_schema only when it starts, so one of its replicas that
    -- was frozen would carry on. Later builds set orderd.schema when they write.
    CREATE FUNCTION orderd_refuse_schema_1() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock_shared(1869767780, 2); -- An upgrade takes it exclusively.
        IF (SELECT oldest_schema FROM orderd_settings) > 1 THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = 'this store now needs a newer orderd, so upgrade this replica';
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER refuse_schema_1 BEFORE INSERT ON orderd_leases FOR EACH STATEMENT
        WHEN (coalesce(current_setting('orderd.schema', true), '') = '') EXECUTE FUNCTION orderd_refuse_schema_1();
    CREATE TRIGGER refuse_schema_1 BEFORE DELETE ON orderd_tallies FOR EACH STATEMENT
        WHEN (coalesce(current_setting('orderd.schema', true), '') = '') EXECUTE FUNCTION orderd_refuse_schema_1();
    -- The application's name tells its commits from an operator's statements.
    CREATE TRIGGER refuse_schema_1 BEFORE INSERT OR UPDATE OR DELETE ON orderd_live FOR EACH STATEMENT
        WHEN (coalesce(current_setting('orderd.schema', true), '') = '' AND current_setting('application_name') = 'orderd writing')
        EXECUTE FUNCTION orderd_refuse_schema_1();
    CREATE TRIGGER refuse_schema_1 BEFORE UPDATE ON orderd_settings FOR EACH STATEMENT
        WHEN (coalesce(current_setting('orderd.schema', true), '') = '' AND current_setting('application_name') = 'orderd writing')
        EXECUTE FUNCTION orderd_refuse_schema_1();
EXCEPTION WHEN lock_not_available THEN
    PERFORM pg_sleep(0.5);
END; END LOOP;
END $migration$;
-- +goose StatementEnd

DROP INDEX CONCURRENTLY IF EXISTS orderd_live_by_alarm;
CREATE INDEX CONCURRENTLY orderd_live_by_alarm ON orderd_live (alarm) WHERE alarm > 0;

-- The calls that wait, by lane and group. It replaces orderd_live_ready, which is
-- dropped once schema 1 can no longer run on the store.
DROP INDEX CONCURRENTLY IF EXISTS orderd_live_in_turn;
CREATE INDEX CONCURRENTLY orderd_live_in_turn ON orderd_live (
    method,
    (CASE WHEN due = 0 OR alarm BETWEEN 1 AND due THEN 3 WHEN suspect THEN 2 WHEN state = 3 THEN 1 ELSE 0 END),
    grp,
    due,
    (seq + 0)
) WHERE state <> 2;

-- The finished once calls, for lists by finish time and for their retention. It ends
-- in (seq - 0), so that a query which spells seq that way can use no other index.
DROP INDEX CONCURRENTLY IF EXISTS orderd_outcomes_by_finish;
CREATE INDEX CONCURRENTLY orderd_outcomes_by_finish ON orderd_outcomes (
    (CASE WHEN erased OR state = 6 THEN 1 ELSE 0 END),
    finished,
    (seq - 0)
) WHERE once;
