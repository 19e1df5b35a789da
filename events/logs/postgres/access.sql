-- Who may read and write what. This runs again after each upgrade. Names in braces are filled in by schema.py.
--
-- Only the owner can write the tables. Everyone else goes through the functions, which run with the owner's rights
-- and learn who is calling from session_user. Policies say which rows they may read.
DO $$
DECLARE
    old regprocedure;
BEGIN
    FOR old IN SELECT oid FROM pg_proc WHERE pronamespace = 'matchlog'::regnamespace LOOP
        EXECUTE format('DROP FUNCTION %s CASCADE', old);  -- The policies go with them.
    END LOOP;
END $$;

CREATE FUNCTION matchlog.caller_is(VARIADIC kinds text[]) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN pg_has_role(session_user, current_user, 'MEMBER') OR EXISTS (
        SELECT FROM matchlog.grants WHERE kind = ANY (kinds) AND pg_has_role(session_user, role, 'MEMBER')
    );
END $$;

CREATE FUNCTION matchlog.require_grant() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF matchlog.caller_is('user', 'startd', 'schedd', 'negotiator', 'admin') THEN
        RETURN true;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format(
        'the role %s has no grant; the log''s owner can give it one with "matchlog postgres grant"', session_user
    );
END $$;

CREATE FUNCTION matchlog.writer(wanted_kind text, wanted_name text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_person boolean := wanted_kind IN ('user', 'admin');
    wanted text := wanted_kind || ':' || wanted_name;
BEGIN
    IF matchlog.caller_is('admin') THEN
        RETURN CASE WHEN is_person THEN 'admin' ELSE wanted END;
    ELSIF is_person AND matchlog.caller_is('user') THEN
        RETURN 'user:' || session_user;
    ELSIF NOT is_person AND EXISTS (
        SELECT FROM matchlog.grants
        WHERE kind = wanted_kind
            AND (name = wanted_name OR right(name, 1) = '*' AND starts_with(wanted_name, left(name, -1)))
            AND pg_has_role(session_user, role, 'MEMBER')
    ) THEN
        RETURN wanted;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format(
        'the role %s may not append as %s; the log''s owner can allow it with "matchlog postgres grant"',
        session_user, CASE WHEN is_person THEN 'a user' ELSE rtrim(wanted, ':') END
    );
END $$;

-- Returns the stored batch. Its body is left out unless the id was in the log already.
-- The position of each private part is its event's index in the batch.
CREATE FUNCTION matchlog.append(
    new_id text, claimed text, new_count bigint, new_body bytea, virtual_ms bigint, parts matchlog.private[]
) RETURNS matchlog.batches
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s' AS $$
DECLARE
    kind text := split_part(claimed, ':', 1);
    stamped text := claimed;
    tip matchlog.head;
    batch matchlog.batches;
    id_bytes bytea := convert_to(new_id, 'UTF8');
    writer_bytes bytea;
    is_admin boolean := matchlog.caller_is('admin');
    hashes bytea := '';
    private_bytes bigint := 0;
    are_parts_inside boolean := true;
BEGIN
    IF NOT is_admin THEN
        stamped := matchlog.writer(kind, substr(claimed, length(kind) + 2));
        IF virtual_ms IS NOT NULL THEN
            RAISE insufficient_privilege USING MESSAGE = 'only an admin may choose the time of a batch';
        END IF;
    END IF;
    writer_bytes := convert_to(stamped, 'UTF8');
    IF cardinality(parts) > 0 THEN
        SELECT string_agg(int4send(position::integer) || sha256(data), '' ORDER BY position), sum(length(data)),
            bool_and(position BETWEEN 0 AND new_count - 1)
        INTO hashes, private_bytes, are_parts_inside FROM unnest(parts);
    END IF;
    IF (
        new_count BETWEEN 1 AND least({max_events}, length(new_body))
        AND length(new_body) + private_bytes <= {max_bytes} AND are_parts_inside
        AND length(id_bytes) BETWEEN 1 AND {max_label} AND length(writer_bytes) BETWEEN 1 AND {max_label}
    ) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the batch is outside the limits of the log';
    END IF;
    -- The same bytes as _body() in events/batch.py. So no user can append a batch that readers would find damaged,
    -- or one of format 1, whose events the fold checks less.
    hashes := '\x93c6'::bytea || int4send(length(hashes)) || hashes;
    IF NOT is_admin AND (substr(new_body, 1, length(hashes)) = hashes) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the batch does not start with the hashes of its private parts';
    END IF;

    -- Both last to the end of the transaction. In the function's SET clause they would end before the commit.
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    SET LOCAL idle_in_transaction_session_timeout = '5s';

    SELECT * INTO STRICT tip FROM matchlog.head FOR UPDATE;
    SELECT * INTO batch FROM matchlog.batches WHERE writer = stamped AND id = new_id
    UNION ALL SELECT * FROM matchlog.receipts WHERE writer = stamped AND id = new_id;
    IF FOUND THEN
        RETURN batch;
    END IF;

    batch.position := tip.position + 1;
    batch.count := new_count;
    batch.time_ms := greatest(tip.time_ms, coalesce(virtual_ms, floor(extract(epoch FROM clock_timestamp()) * 1000)));
    batch.id := new_id;
    batch.writer := stamped;
    batch.body := new_body;
    -- The same bytes as chain() in events/batch.py.
    batch.hash := sha256(
        tip.hash || int8send(batch.position) || int8send(batch.count) || int8send(batch.time_ms)
        || int8send(length(id_bytes)) || int8send(length(writer_bytes)) || id_bytes || writer_bytes || new_body
    );
    INSERT INTO matchlog.batches VALUES (batch.*);
    IF cardinality(parts) > 0 THEN
        INSERT INTO matchlog.private
        SELECT batch.position + position, CASE WHEN starts_with(stamped, 'user:') THEN substr(stamped, 6) ELSE owner END, data
        FROM unnest(parts);
    END IF;
    UPDATE matchlog.head SET position = tip.position + new_count, time_ms = batch.time_ms, hash = batch.hash;
    PERFORM pg_notify('matchlog', '');  -- Any login can listen.
    batch.body := NULL;
    RETURN batch;
END $$;

-- Actors trust a snapshot without reading the events behind it, so only admins, negotiators and schedds may save one.
-- It is only a cache, so one from any other login is ignored without an error.
-- Format 1 called this save_snapshot. Its snapshots hold whole jobs, so a daemon left over from then must not find it.
CREATE FUNCTION matchlog.keep_snapshot(new_position bigint, new_data bytea, dropped bigint[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s' AS $$
BEGIN
    IF matchlog.caller_is('admin', 'negotiator', 'schedd') THEN
        INSERT INTO matchlog.snapshots VALUES (new_position, new_data)
        ON CONFLICT (position) DO UPDATE SET data = excluded.data;
        DELETE FROM matchlog.snapshots WHERE position = ANY (dropped);
    END IF;
END $$;

-- The index is trusted as a snapshot is.
CREATE FUNCTION matchlog.keep_index(since bigint, new_position bigint, new_data bytea, new_jobs matchlog.jobs[])
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s' AS $$
BEGIN
    IF NOT matchlog.caller_is('admin', 'negotiator', 'schedd') THEN
        RETURN false;
    END IF;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    UPDATE matchlog.summary SET position = new_position, data = new_data WHERE position BETWEEN since AND new_position;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO matchlog.jobs SELECT * FROM unnest(new_jobs) ON CONFLICT (submitted)
    DO UPDATE SET changed = excluded.changed, has_ended = excluded.has_ended, record = excluded.record;
    RETURN true;
END $$;

CREATE FUNCTION matchlog.add_archive(archive matchlog.archives) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s' AS $$
BEGIN
    IF NOT matchlog.caller_is('admin') THEN
        RAISE insufficient_privilege USING MESSAGE = 'only an admin may archive the log';
    END IF;
    INSERT INTO matchlog.archives VALUES (archive.*) ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION matchlog.drop_archived(after bigint, through bigint, kept_private bigint[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s' AS $$
DECLARE
    oldest_ms bigint := extract(epoch FROM clock_timestamp()) * 1000 - {receipt_ms};
BEGIN
    IF (matchlog.caller_is('admin') AND through <= (SELECT max(position) FROM matchlog.archives)) IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = 'only an admin may delete events, and only archived ones';
    END IF;
    DELETE FROM matchlog.receipts WHERE time_ms < oldest_ms;
    INSERT INTO matchlog.receipts SELECT position, count, time_ms, id, writer, '', hash FROM matchlog.batches
    WHERE position < through AND time_ms >= oldest_ms AND (writer = 'admin' OR starts_with(writer, 'user:'))
        AND id IS NOT NULL
    ON CONFLICT DO NOTHING;
    DELETE FROM matchlog.batches WHERE position < through AND position + count <= through;
    DELETE FROM matchlog.originals WHERE position < (SELECT min(position) FROM matchlog.batches);
    DELETE FROM matchlog.private WHERE position <= through AND position NOT IN (SELECT unnest(kept_private));
    UPDATE matchlog.jobs SET record = '' WHERE has_ended AND changed > after AND changed <= through;
END $$;

-- A login may beat for the leases that it may hold, as in _is_own_lease() in events/permissions.py.
CREATE FUNCTION matchlog.beat(new_holder text, actors text[]) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10s' AS $$
DECLARE
    refused text;
BEGIN
    PERFORM matchlog.require_grant();
    IF NOT matchlog.caller_is('admin') THEN
        SELECT actor INTO refused FROM unnest(actors) AS actor WHERE NOT EXISTS (
            SELECT FROM matchlog.grants,
                unnest(ARRAY[actor, regexp_replace(actor, '^startd:.*@', 'startd:')]) AS writer
            WHERE pg_has_role(session_user, role, 'MEMBER') AND (
                kind = 'negotiator' AND actor = kind OR writer = kind || ':' || name
                OR right(name, 1) = '*' AND starts_with(writer, kind || ':' || left(name, -1))
            )
        );
        IF FOUND THEN
            RAISE insufficient_privilege USING MESSAGE = format(
                'the role %s may not hold the lease of %s; the log''s owner can allow it with "matchlog postgres grant"',
                session_user, refused
            );
        END IF;
    END IF;
    IF length(new_holder) > {max_label} THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the heartbeat is outside the limits of the log';
    END IF;
    -- As for an append, so that a primary which has lost its standby confirms no lease.
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    INSERT INTO matchlog.heartbeats AS old
    SELECT actor, new_holder, floor(extract(epoch FROM clock_timestamp()) * 1000) FROM unnest(actors) AS actor ORDER BY 1
    ON CONFLICT (actor) DO UPDATE SET holder = excluded.holder, time_ms = greatest(old.time_ms + 1, excluded.time_ms);
    RETURN (SELECT position FROM matchlog.head);
END $$;

-- A table with no policy shows no row to anyone but the owner. Each subquery is run once for a whole statement.
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'matchlog' LOOP
        EXECUTE format('ALTER TABLE matchlog.%I ENABLE ROW LEVEL SECURITY', name);
    END LOOP;
    FOREACH name IN ARRAY ARRAY[
        'format', 'head', 'batches', 'snapshots', 'grants', 'heartbeats', 'jobs', 'summary', 'archives'
    ] LOOP
        EXECUTE format('CREATE POLICY granted ON matchlog.%I FOR SELECT USING ((SELECT matchlog.require_grant()))', name);
    END LOOP;
END $$;
CREATE POLICY entitled ON matchlog.private FOR SELECT USING (
    (SELECT matchlog.caller_is('admin', 'startd')) OR owner = session_user AND (SELECT matchlog.require_grant())
);
CREATE POLICY admins ON matchlog.originals FOR SELECT USING ((SELECT matchlog.caller_is('admin')));

-- The database's default privileges may have granted more than SELECT.
DO $$
DECLARE
    holder text;
BEGIN
    FOR holder IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_default_acl, aclexplode(defaclacl) WHERE grantee <> defaclrole AND pg_get_userbyid(defaclrole) = current_user
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA matchlog FROM %s', holder);
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA matchlog FROM %s', holder);
    END LOOP;
END $$;
GRANT USAGE ON SCHEMA matchlog TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA matchlog TO PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA matchlog TO PUBLIC;
