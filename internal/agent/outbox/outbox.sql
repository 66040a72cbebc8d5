-- metrelay's outbox, format 1. Running this again changes nothing.

CREATE TABLE IF NOT EXISTS metrelay_outbox (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    code     text        NOT NULL,                     -- the data code, such as A.0001.0044.R001
    station  text,
    observed timestamptz NOT NULL DEFAULT now() CHECK (isfinite(observed)),
    mark     text,                                     -- a correction mark, such as CCA
    name     text,                                     -- the report's FileName; by default outbox-<id>
    body     bytea       NOT NULL,
    refused  text                                      -- why the agent cannot send it; NULL makes it try again
);

-- A table that already has a comment keeps it, so that this cannot pass off a newer format as its own.
DO $$ BEGIN
    IF obj_description('metrelay_outbox'::regclass, 'pg_class') IS NULL THEN
        COMMENT ON TABLE metrelay_outbox IS 'metrelay outbox format 1';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION metrelay_wake() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NOTIFY metrelay_outbox;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS metrelay_wake ON metrelay_outbox;
CREATE TRIGGER metrelay_wake AFTER INSERT ON metrelay_outbox
    FOR EACH STATEMENT EXECUTE FUNCTION metrelay_wake();

-- metrelay_report(code, station column, time column) is a row trigger that reports each row as JSON:
--
--   CREATE TRIGGER report AFTER INSERT OR UPDATE ON hourly FOR EACH ROW
--       EXECUTE FUNCTION metrelay_report('A.0001.0099.R001', 'station', 'observed');
--
-- A time without a zone is taken as UTC.
CREATE OR REPLACE FUNCTION metrelay_report() RETURNS trigger LANGUAGE plpgsql
    SET TimeZone = 'UTC' SET search_path FROM CURRENT AS $$
DECLARE
    fields jsonb := to_jsonb(NEW);
BEGIN
    IF TG_NARGS <> 3 OR NOT fields ?& ARRAY[TG_ARGV[1], TG_ARGV[2]] THEN
        RAISE 'metrelay_report on % takes a data code and the names of its station and time columns', TG_TABLE_NAME;
    END IF;
    INSERT INTO metrelay_outbox (code, station, observed, body)
    VALUES (TG_ARGV[0], fields ->> TG_ARGV[1], coalesce((fields ->> TG_ARGV[2])::timestamptz, now()),
            convert_to(fields::text, 'UTF8'));
    RETURN NULL;
END $$;
