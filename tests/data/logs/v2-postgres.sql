SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA matchlog;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE matchlog.archives (
    path text NOT NULL,
    "position" bigint NOT NULL,
    time_ms bigint NOT NULL,
    hash bytea NOT NULL,
    state bytea NOT NULL
);
CREATE FUNCTION matchlog.add_archive(archive matchlog.archives) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '10s'
    AS $$
BEGIN
    IF NOT matchlog.caller_is('admin') THEN
        RAISE insufficient_privilege USING MESSAGE = 'only an admin may archive the log';
    END IF;
    INSERT INTO matchlog.archives VALUES (archive.*) ON CONFLICT DO NOTHING;
END $$;
CREATE TABLE matchlog.batches (
    "position" bigint NOT NULL,
    count bigint NOT NULL,
    time_ms bigint NOT NULL,
    id text,
    writer text NOT NULL,
    body bytea NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE matchlog.private (
    "position" bigint NOT NULL,
    owner text NOT NULL,
    data bytea NOT NULL
);
CREATE FUNCTION matchlog.append(new_id text, claimed text, new_count bigint, new_body bytea, virtual_ms bigint, parts matchlog.private[]) RETURNS matchlog.batches
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '10s'
    AS $$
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
        new_count BETWEEN 1 AND least(1000000, length(new_body))
        AND length(new_body) + private_bytes <= 268435456 AND are_parts_inside
        AND length(id_bytes) BETWEEN 1 AND 512 AND length(writer_bytes) BETWEEN 1 AND 512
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
CREATE FUNCTION matchlog.beat(new_holder text, actors text[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '10s'
    AS $$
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
    IF length(new_holder) > 512 THEN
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
CREATE FUNCTION matchlog.caller_is(VARIADIC kinds text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN pg_has_role(session_user, current_user, 'MEMBER') OR EXISTS (
        SELECT FROM matchlog.grants WHERE kind = ANY (kinds) AND pg_has_role(session_user, role, 'MEMBER')
    );
END $$;
CREATE FUNCTION matchlog.drop_archived(after bigint, through bigint, kept_private bigint[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '10s'
    AS $$
DECLARE
    oldest_ms bigint := extract(epoch FROM clock_timestamp()) * 1000 - 2592000000;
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
CREATE TABLE matchlog.jobs (
    submitted bigint NOT NULL,
    changed bigint NOT NULL,
    name bytea NOT NULL,
    cluster bytea NOT NULL,
    key bytea,
    has_ended boolean NOT NULL,
    record bytea NOT NULL
);
CREATE FUNCTION matchlog.keep_index(since bigint, new_position bigint, new_data bytea, new_jobs matchlog.jobs[]) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '10s'
    AS $$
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
CREATE FUNCTION matchlog.keep_snapshot(new_position bigint, new_data bytea, dropped bigint[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '10s'
    AS $$
BEGIN
    IF matchlog.caller_is('admin', 'negotiator', 'schedd') THEN
        INSERT INTO matchlog.snapshots VALUES (new_position, new_data)
        ON CONFLICT (position) DO UPDATE SET data = excluded.data;
        DELETE FROM matchlog.snapshots WHERE position = ANY (dropped);
    END IF;
END $$;
CREATE FUNCTION matchlog.require_grant() RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF matchlog.caller_is('user', 'startd', 'schedd', 'negotiator', 'admin') THEN
        RETURN true;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format(
        'the role %s has no grant; the log''s owner can give it one with "matchlog postgres grant"', session_user
    );
END $$;
CREATE FUNCTION matchlog.writer(wanted_kind text, wanted_name text) RETURNS text
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
CREATE TABLE matchlog.format (
    version integer NOT NULL
);
CREATE TABLE matchlog.grants (
    role regrole NOT NULL,
    kind text NOT NULL,
    name text NOT NULL
);
CREATE TABLE matchlog.head (
    "position" bigint NOT NULL,
    time_ms bigint NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE matchlog.heartbeats (
    actor text NOT NULL,
    holder text NOT NULL,
    time_ms bigint NOT NULL
)
WITH (fillfactor='30');
CREATE TABLE matchlog.originals (
    "position" bigint NOT NULL,
    id text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE matchlog.receipts (
    "position" bigint NOT NULL,
    count bigint NOT NULL,
    time_ms bigint NOT NULL,
    id text NOT NULL,
    writer text NOT NULL,
    body bytea NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE matchlog.snapshots (
    "position" bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE matchlog.summary (
    "position" bigint NOT NULL,
    data bytea NOT NULL
);
INSERT INTO matchlog.batches VALUES (1, 1, 1798717238998, '80d13fe2d52d2c2dce135ef0baf2817a', 'schedd:head', '\x93c6000000009184a474797065ad6c656173652e72656e65776564a56163746f72ab7363686564643a68656164a6686f6c646572b061363735396366613662316639356339a86c656173655f6d73cd753090', '\x44b4b71077ca84cf7f23237bbd7b0df7a0eb5822945f175cf465af99450ad294');
INSERT INTO matchlog.batches VALUES (2, 1, 1798717242691, '115feecd23d34587a96d30c9baf8435b', 'negotiator:head', '\x93c6000000009184a474797065ad6c656173652e72656e65776564a56163746f72aa6e65676f746961746f72a6686f6c646572b061363735396366613662316639356339a86c656173655f6d73cd753090', '\x5a0800a34f2fd90e84b7644b232c439736d6217acee80b8e748e799557822b61');
INSERT INTO matchlog.batches VALUES (3, 1, 1798717242714, '1ebb9c28ac3f9b517b79ae294b20f375', 'negotiator:head', '\x93c6000000009185a474797065ad706f6c6963792e63686f73656ea46e616d65a466636673ab736f757263655f68617368d94034313138383634393332303465336566353865633766373530373366623466373662636139643233323066623532666639383832643839356631613939613433a86275696c745f696ec3a776657273696f6ea5302e312e3090', '\xde3c98f1b7cd5117072996c8e32ee529560fe7af92378b67abdefd9c86802e4a');
INSERT INTO matchlog.batches VALUES (4, 2, 1798717242783, '08402e89565ded7afe71811af461f52b', 'startd:node1', '\x93c6000000009284a474797065ad6c656173652e72656e65776564a56163746f72ac7374617274643a6e6f646531a6686f6c646572b061363735396366613662316639356339a86c656173655f6d73cd753084a474797065b26d616368696e652e61647665727469736564a46e616d65a56e6f646531a97265736f757263657383a46469736bce00100000a66d656d6f7279cd0400a963616c6c5f6661696c01a5617474727384a461726368a8225838365f363422a56f70737973a7224c494e555822b066696c6573797374656d646f6d61696ea82273686172656422af68617366696c657472616e73666572a47472756590', '\xb40aedcecab6b0700ad699b2f4c60e825e77cea1f6df3822512dda4f71ca6495');
INSERT INTO matchlog.batches VALUES (6, 1, 1798717242979, '2a9b3980dc44a28d612df4f3ef4c65b7', 'user:ann', '\x93c600000024000000007539d91771d6c0924d8a22910d5d27afac081896c3786a07feacbc30b11bb5e291de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d652990', '\x15aaac3d40062844dd4702b8ef47c61392b95cfc282b51b2d52691ab784f5282');
INSERT INTO matchlog.batches VALUES (7, 1, 1798717243088, '287128d9410a64587fb7e857f26940bf', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a47265616406a76d6174636865739184a36a6f62a3312e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a46370757301a5617474727382aa6d617463685f6e616d65a7226e6f64653122ab6d61746368656461726776ad7b22222c20226e6f646531227d90', '\x05a15e87aea04684053223f87126205da7ecbe87d7b5aca111438b71a928c863');
INSERT INTO matchlog.batches VALUES (8, 1, 1798717243088, 'a97febb3551cb7885a11e887c7fb995a', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3312e30a7617474656d70740190', '\x818ccd893e7be1a27bd66172556973e1e3a293ac513c65be1c1c6839aa9d2373');
INSERT INTO matchlog.batches VALUES (9, 1, 1798717243093, 'fa700658cd151c77c5c3062b89641e15', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x11ba434ed7ede0d6be3085882a6f0778c3f1277df1e5d35819472a046ce16b9a');
INSERT INTO matchlog.batches VALUES (10, 1, 1798717243521, '4c3369939577eaaecb6903f504a159da', 'startd:node1', '\x93c6000000009184a474797065aa6a6f622e657869746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x4f73cdd7b0226d641a4dc952c2a81e2038c8e1dc7a491c05ace82ba05e385269');
INSERT INTO matchlog.batches VALUES (11, 1, 1798717243582, 'c5642b6aa66cfca1d0e1b33f91ca648b', 'user:ann', '\x93c6000000240000000093e532ae959f96c382dc6c4e9757ed7f59d97c1550a8d1a7fe50f3a07138397891de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677691a090', '\x3f14d780c289cdf0af53d34360588695b959c42d776ddd5c7c0c662371988042');
INSERT INTO matchlog.batches VALUES (12, 1, 1798717243645, '81a7598c11777386d1d71caf318a1fb8', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a4726561640ba76d6174636865739183a36a6f62a3322e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a4637075730190', '\xc6c053c8121d0c20057a193c47b11fadd9bb9250848bf45c59525ae93bd38057');
INSERT INTO matchlog.batches VALUES (13, 1, 1798717243646, 'cf51d5314a69fc18fa29be932f301de2', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3322e30a7617474656d70740190', '\x042002cea972ba01fc27844186a8c47fb7d79c4ba10c18f80d913b8759e3baa2');
INSERT INTO matchlog.batches VALUES (14, 1, 1798717243646, 'aeb0f8e3bdb5c1be49d7be2eb3b7267f', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f64653190', '\xf8822f5f11b72b963e09d82f27ea9a2ad6d43ff9a9a2412454d49c7ede01c6d7');
INSERT INTO matchlog.batches VALUES (15, 1, 1798717243703, 'f29830faaf9b2d309a27e36e652ca03d', 'startd:node1', '\x93c6000000240000000078e8de05ca3d25d444aed0608336e53d003bae4da074d3a9384051c57dae9d8e9187a474797065aa6a6f622e657869746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f64657fa6726561736f6ea770726976617465a773746172746564c290', '\x02f8c68a01e1eeceab6eec11524e7a4afcba3dc137b1fc5646bf278959dea1e6');
INSERT INTO matchlog.batches VALUES (16, 1, 1798717243806, '9b5fed9b36c4bd8f496ccf67418ef8d8', 'admin', '\x93c60000002400000000c9e0396ce01112a7df3a19aa4c1f14b68812b32b03dc851a424983931e77a28591de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea97265736f757263657381a963616c6c5f6661696c01a47461736b83a474797065a463616c6ca46e616d65a46661696cae617267756d656e74735f6a736f6ea090', '\x0fa63cfdbbcde1cc16a97cc8b1d56bacb03a5d0700ff8daa2ab5ebc404d0d296');
INSERT INTO matchlog.batches VALUES (17, 1, 1798717243843, '1b5e71806b5ae379e9b5c5c4b0a66e37', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a47265616410a76d6174636865739183a36a6f62a3332e30a7617474656d707401a67368617265739183a76d616368696e65a56e6f646531a46370757301a97265736f757263657381a963616c6c5f6661696c0190', '\x465c433231ce41799710eeb780579552d5b961f28831fbaa11510cbca2df86b8');
INSERT INTO matchlog.batches VALUES (18, 1, 1798717243843, 'ef598be816027a72901b198d60eb67dc', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3332e30a7617474656d70740190', '\x79e8cf70b2245dfb714a7acf035127ff0c4609135af287f5d9025fc0345d87c1');
INSERT INTO matchlog.batches VALUES (19, 1, 1798717243844, 'd5154c8ebc2eb897a182dd407914701f', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x863e5fd23d082b44621c91f1febdbf94cc19bd77293aa1b7573e3bf85ceb9e21');
INSERT INTO matchlog.batches VALUES (20, 1, 1798717243893, 'be03f34debb9d62cb637a74934a266c9', 'startd:node1', '\x93c60000002400000000d657bdee7d57d1856cd6cea5335a63e2df6fd597b9cb7d8d113d7727db5761069186a474797065aa6a6f622e657869746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f646501a6726561736f6ea77072697661746590', '\x464bb68860e52486e6d078d2a2fe041fc08c0f4d4c424455cfe17c1e1b7e0c7b');
INSERT INTO matchlog.batches VALUES (21, 2, 1798717243918, '59ac7fc5ea681907a2ea0edd94912a3a', 'startd:node1', '\x93c6000000009284a474797065ab6c656173652e656e646564a56163746f72ac7374617274643a6e6f646531a772656e6577616c04a6726561736f6eac6974207368757420646f776e83a474797065ac6d616368696e652e6c656674a76d616368696e65a56e6f646531a6726561736f6eac6974207368757420646f776e90', '\xc4bfe0b024642bc5c274a71a2a0ba7e73b4b9ab50f8550f52d4fbdc7270b03d2');
INSERT INTO matchlog.batches VALUES (23, 1, 1798717243918, '11c81f9bb037d3a540ab9ab46a708bb0', 'schedd:head', '\x93c6000000009184a474797065ab6c656173652e656e646564a56163746f72ab7363686564643a68656164a772656e6577616c01a6726561736f6eac6974207368757420646f776e90', '\x3bde151da0e96f16847101c92fe3f112f1091c01bb2364301fb0304c7603303a');
INSERT INTO matchlog.batches VALUES (24, 1, 1798717243918, '317d869d7fdce026ad3b44cacd4c27ed', 'negotiator:head', '\x93c6000000009184a474797065ab6c656173652e656e646564a56163746f72aa6e65676f746961746f72a772656e6577616c02a6726561736f6eac6974207368757420646f776e90', '\xabc7a163f7637035775b49b9c7e66ec05e2caee8683c8faf63551d04b2dbdedc');
INSERT INTO matchlog.batches VALUES (25, 1, 1798717244244, 'a868e049b117d65ea0edada83b47e581', 'user:ann', '\x93c6000000240000000085bab0523c598911e27013423bce7f64aa4807dea1a05e359b2d9a64b8eb66a991de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d652990', '\x4dce4d423271198dee0b4ab1907842b24bc9ba564781ffb9c98a491288c5f533');
INSERT INTO matchlog.batches VALUES (26, 1, 1798717244335, '349d5a39cb82e90cf6665f59b7161e73', 'user:bob', '\x93c60000002400000000bb38968e8794a7d38ef79c69e6766afd38412c331917982857665262e8e8aa3b91de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3626f62a47461736b82a474797065a7636f6d6d616e64a46172677691a090', '\x6120a4a35ec048f1dd159686a4472a27d32316fe2999d6189b48cca25c4b5ee1');
INSERT INTO matchlog.batches VALUES (27, 1, 1798717244408, 'aa3d605a8bec5143d9919275a94f3b92', 'user:ann', '\x93c60000002400000000d25cf3da2162f55fb8c7512d2d730cec9383d0c7100980e38d0a146af0bd3caf91de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d6529a468656c64c390', '\xb00c74351cd49db139d1e327a69b7dd21db098b2199baa90813bf1614aa1cb4f');
INSERT INTO matchlog.format VALUES (2);
INSERT INTO matchlog.grants VALUES ('ann', 'user', '');
INSERT INTO matchlog.grants VALUES ('bob', 'user', '');
INSERT INTO matchlog.grants VALUES ('node1', 'startd', 'node1');
INSERT INTO matchlog.head VALUES (27, 1798717244408, '\xb00c74351cd49db139d1e327a69b7dd21db098b2199baa90813bf1614aa1cb4f');
INSERT INTO matchlog.private VALUES (6, 'ann', '\x7ec3e22e5ffd45c64e91aabda84e1d8e81a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
INSERT INTO matchlog.private VALUES (11, 'ann', '\xc5a92656cd93153931d92c5c3de4b0d481a47461736b83a474797065a7636f6d6d616e64a46172677691af2f6e6f2f616e6e2d70726f6772616da3637764a12f');
INSERT INTO matchlog.private VALUES (15, 'ann', '\x9ddf99ee8e758327c6063c15c79edb5381a6726561736f6ed943697420636f756c64206e6f7420626520737461727465643a202f6e6f2f616e6e2d70726f6772616d3a204e6f20737563682066696c65206f72206469726563746f7279');
INSERT INTO matchlog.private VALUES (16, 'ann', '\x556071a1fc2080a149b149c2bc30849281a47461736b83a474797065a463616c6ca46e616d65a46661696cae617267756d656e74735f6a736f6eac5b22616e6e2d63616c6c225d');
INSERT INTO matchlog.private VALUES (20, 'ann', '\xdbc4a9e2e70753a899ce5a4daa879c5181a6726561736f6ebb52756e74696d654572726f723a20616e6e2d657863657074696f6e');
INSERT INTO matchlog.private VALUES (25, 'ann', '\xcc1c732363ee66ecad1b555516849e0381a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
INSERT INTO matchlog.private VALUES (26, 'bob', '\xa6cbbb80bd88e0b295fc13fcfe28b4d281a47461736b83a474797065a7636f6d6d616e64a46172677691a474727565a3637764a12f');
INSERT INTO matchlog.private VALUES (27, 'ann', '\x03b7eb377479d7db140949172f1b45ee81a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
INSERT INTO matchlog.summary VALUES (0, '\x');
ALTER TABLE ONLY matchlog.archives
    ADD CONSTRAINT archives_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.batches
    ADD CONSTRAINT batches_writer_id_key UNIQUE (writer, id);
ALTER TABLE ONLY matchlog.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (kind, name, role);
ALTER TABLE ONLY matchlog.heartbeats
    ADD CONSTRAINT heartbeats_pkey PRIMARY KEY (actor);
ALTER TABLE ONLY matchlog.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (submitted);
ALTER TABLE ONLY matchlog.originals
    ADD CONSTRAINT originals_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.private
    ADD CONSTRAINT private_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (writer, id);
ALTER TABLE ONLY matchlog.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY ("position");
CREATE INDEX jobs_by_cluster ON matchlog.jobs USING btree (cluster);
CREATE INDEX jobs_by_end ON matchlog.jobs USING btree (has_ended, changed);
CREATE INDEX jobs_by_key ON matchlog.jobs USING btree (key) WHERE (key IS NOT NULL);
CREATE INDEX jobs_by_name ON matchlog.jobs USING btree (name);
CREATE POLICY admins ON matchlog.originals FOR SELECT USING (( SELECT matchlog.caller_is(VARIADIC ARRAY['admin'::text]) AS caller_is));
ALTER TABLE matchlog.archives ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.batches ENABLE ROW LEVEL SECURITY;
CREATE POLICY entitled ON matchlog.private FOR SELECT USING ((( SELECT matchlog.caller_is(VARIADIC ARRAY['admin'::text, 'startd'::text]) AS caller_is) OR ((owner = SESSION_USER) AND ( SELECT matchlog.require_grant() AS require_grant))));
ALTER TABLE matchlog.format ENABLE ROW LEVEL SECURITY;
CREATE POLICY granted ON matchlog.archives FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.batches FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.format FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.grants FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.head FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.heartbeats FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.jobs FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.snapshots FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.summary FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
ALTER TABLE matchlog.grants ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.head ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.heartbeats ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.jobs ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.originals ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.private ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.receipts ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.snapshots ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.summary ENABLE ROW LEVEL SECURITY;
GRANT USAGE ON SCHEMA matchlog TO PUBLIC;
GRANT SELECT ON TABLE matchlog.archives TO PUBLIC;
GRANT SELECT ON TABLE matchlog.batches TO PUBLIC;
GRANT SELECT ON TABLE matchlog.private TO PUBLIC;
GRANT SELECT ON TABLE matchlog.jobs TO PUBLIC;
GRANT SELECT ON TABLE matchlog.format TO PUBLIC;
GRANT SELECT ON TABLE matchlog.grants TO PUBLIC;
GRANT SELECT ON TABLE matchlog.head TO PUBLIC;
GRANT SELECT ON TABLE matchlog.heartbeats TO PUBLIC;
GRANT SELECT ON TABLE matchlog.originals TO PUBLIC;
GRANT SELECT ON TABLE matchlog.receipts TO PUBLIC;
GRANT SELECT ON TABLE matchlog.snapshots TO PUBLIC;
GRANT SELECT ON TABLE matchlog.summary TO PUBLIC;
