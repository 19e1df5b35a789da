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
    SELECT * INTO batch FROM matchlog.batches WHERE writer = stamped AND id = new_id;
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
CREATE FUNCTION matchlog.keep_snapshot(new_position bigint, new_data bytea) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '10s'
    AS $$
BEGIN
    IF matchlog.caller_is('admin', 'negotiator', 'schedd') THEN
        INSERT INTO matchlog.snapshots VALUES (new_position, new_data)
        ON CONFLICT (position) DO UPDATE SET data = excluded.data;
        DELETE FROM matchlog.snapshots
        WHERE position NOT IN (SELECT position FROM matchlog.snapshots ORDER BY position DESC LIMIT 3);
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
CREATE TABLE matchlog.archives (
    path text NOT NULL,
    "position" bigint NOT NULL,
    time_ms bigint NOT NULL,
    hash bytea NOT NULL,
    state bytea NOT NULL
);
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
CREATE TABLE matchlog.jobs (
    submitted bigint NOT NULL,
    name bytea NOT NULL,
    key bytea,
    changed bigint NOT NULL,
    has_ended boolean NOT NULL,
    record bytea NOT NULL
);
CREATE TABLE matchlog.originals (
    "position" bigint NOT NULL,
    id text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE matchlog.snapshots (
    "position" bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE matchlog.summary (
    "position" bigint NOT NULL,
    data bytea NOT NULL
);
INSERT INTO matchlog.batches VALUES (1, 1, 1798716551896, '8a3a856de523c205757e56e825691f90', 'schedd:head', '\x93c6000000009184a474797065ad6c656173652e72656e65776564a56163746f72ab7363686564643a68656164a6686f6c646572b061656333306538666262663639646132a86c656173655f6d73cd753090', '\x16de552edf358cbe85947423130d34c05dd6e01a06397057bfcbc10c6bce58f2');
INSERT INTO matchlog.batches VALUES (2, 1, 1798716551947, '405833ddeea53a04084d0fa0b5bd0d2c', 'negotiator:head', '\x93c6000000009184a474797065ad6c656173652e72656e65776564a56163746f72aa6e65676f746961746f72a6686f6c646572b061656333306538666262663639646132a86c656173655f6d73cd753090', '\x3999cb68812464eb4a346bb8d716000f1a2e8359870f6cd0069528e906751b97');
INSERT INTO matchlog.batches VALUES (3, 1, 1798716554955, '3f1985f936a84a91e72eb7d569b9ccc0', 'negotiator:head', '\x93c6000000009185a474797065ad706f6c6963792e63686f73656ea46e616d65a466636673ab736f757263655f68617368d94034313138383634393332303465336566353865633766373530373366623466373662636139643233323066623532666639383832643839356631613939613433a86275696c745f696ec3a776657273696f6ea5302e312e3090', '\x3d7a9e7cd48a5732c27f38aa5ab90e4dcbffe33514f72301714fd03ac2410920');
INSERT INTO matchlog.batches VALUES (4, 2, 1798716554995, 'bbd8d8d4cc285484373abbd1411aa2e1', 'startd:node1', '\x93c6000000009284a474797065ad6c656173652e72656e65776564a56163746f72ac7374617274643a6e6f646531a6686f6c646572b061656333306538666262663639646132a86c656173655f6d73cd753084a474797065b26d616368696e652e61647665727469736564a46e616d65a56e6f646531a97265736f757263657383a46469736bce00100000a66d656d6f7279cd0400a963616c6c5f6661696c01a5617474727384a461726368a8225838365f363422a56f70737973a7224c494e555822b066696c6573797374656d646f6d61696ea82273686172656422af68617366696c657472616e73666572a47472756590', '\x5ae88dba066becfbc5c212ca08e26b054caec4970e46cc4a5cafde7f3b2be242');
INSERT INTO matchlog.batches VALUES (6, 1, 1798716555111, '865dd5ae02d23edaa372bb4553ab0c23', 'user:ann', '\x93c60000002400000000af2ced2dd884177480bf138983bddb1f7ad5a4dd49a4ec22c92165fc448b5ab591de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d652990', '\xbbe050c7b870bcd829e513e0fe0abd7e4358623f215d5f16b3bc2bfbdddf0fd3');
INSERT INTO matchlog.batches VALUES (7, 1, 1798716555217, '69baf87c42f89de42af3f1295b10d523', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a47265616406a76d6174636865739184a36a6f62a3312e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a46370757301a5617474727382aa6d617463685f6e616d65a7226e6f64653122ab6d61746368656461726776ad7b22222c20226e6f646531227d90', '\x8fc3c192b27dc50f2f52ef1f29b3b8ee043863314a260df624be299332fd1a2a');
INSERT INTO matchlog.batches VALUES (8, 1, 1798716555217, 'ea08e2764d6b2d6d290d0d83749afb7f', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3312e30a7617474656d70740190', '\xb9a1e915ae03841e6de695a29626759ceaa39165637bbf394ead2ac8800894cb');
INSERT INTO matchlog.batches VALUES (9, 1, 1798716555217, '5fe67ff1fb81df96c461c9443f697056', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\xb8f75fbcdb37aa5c9848a83897731ea09957ccf2c8055587f45c6149398bdd86');
INSERT INTO matchlog.batches VALUES (10, 1, 1798716555426, 'a3acbc07cd9442c5e75d993a0dc63e25', 'startd:node1', '\x93c6000000009184a474797065aa6a6f622e657869746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x76e6d54278dccd626c1f12099fb5564f9ce313a5aab6cad72e1b58c00f141fd1');
INSERT INTO matchlog.batches VALUES (11, 1, 1798716555446, 'd755c577546b7f344167fa3d4b3f5ef9', 'user:ann', '\x93c600000024000000000d34b901feea1c3f4b69f0534e1eb16ef87bf3d7afd74b60c9962ec0abf51b9691de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677691a090', '\x1f93380463fe6930534dccdf1fbe326470369f9f7a6a5c966c96efe4c859e210');
INSERT INTO matchlog.batches VALUES (12, 1, 1798716555475, '9fab8f08f738bf4f3762c238e5437501', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a4726561640ba76d6174636865739183a36a6f62a3322e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a4637075730190', '\xa16abed6ef5b2815144021b97f807952b338ba6ab5f27e6ae17937946bbd6915');
INSERT INTO matchlog.batches VALUES (13, 1, 1798716555475, 'a990a5c900a147a9eb60c138adb2e93e', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3322e30a7617474656d70740190', '\x3af0b50f4766e50e6a097c10418256c20d62f8e925cc6ae90f7923218eb56d43');
INSERT INTO matchlog.batches VALUES (14, 1, 1798716555475, 'dc01b6eb330866557021b99dcc6165bb', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x7f4a08977b4b30240c9d76ba40efa399cd30d51ea1aca4ef0efe6c4cf13eb52f');
INSERT INTO matchlog.batches VALUES (15, 1, 1798716555499, '8ef0002b8fbf98de505bba0058909f13', 'startd:node1', '\x93c600000024000000000abce9cb9e29007be9a2f664ca0d432f965b778f057e20eb4d0ebb8ba196319e9187a474797065aa6a6f622e657869746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f64657fa6726561736f6ea770726976617465a773746172746564c290', '\x61dc90202d9dc67a91b947ab44bd8415a73bd5089c6fb019e1bcfe04b3cfabc7');
INSERT INTO matchlog.batches VALUES (16, 1, 1798716555551, '3fa50c0b949e438aac9b0bad3fe5a6cb', 'admin', '\x93c6000000240000000029b3c1b652f2a526910699b4ff8d82649c7871d4f8b8205bde7f1111315d95b991de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea97265736f757263657381a963616c6c5f6661696c01a47461736b83a474797065a463616c6ca46e616d65a46661696cae617267756d656e74735f6a736f6ea090', '\x5b11224dfddafbb754852a0c9031981cefc77a6ee61a75de8db8dcb9891090c6');
INSERT INTO matchlog.batches VALUES (17, 1, 1798716555579, 'bafd0fea2938f4ed81f1cf691b1a6b0d', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a47265616410a76d6174636865739183a36a6f62a3332e30a7617474656d707401a67368617265739183a76d616368696e65a56e6f646531a46370757301a97265736f757263657381a963616c6c5f6661696c0190', '\xa2a8bc419b58fd0694e297066c3eb389cff25470d7305b795f8513929ea8fdd9');
INSERT INTO matchlog.batches VALUES (18, 1, 1798716555579, '9cc7fed12eb17bec5235d2da79e9a17b', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3332e30a7617474656d70740190', '\xeab6389a051a9aad3d2ab36693ead02e44acad040f62df4a11674bfe37b4da66');
INSERT INTO matchlog.batches VALUES (19, 1, 1798716555580, '8532bf37151cbd4914703b4437d16399', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f64653190', '\xfb248475ba85cccc16dbba3ace0828bbd4d9dd14e3a81681cf67312b9635896a');
INSERT INTO matchlog.batches VALUES (20, 1, 1798716555599, '6fa139b6805200e1742fc6b5b05904d4', 'startd:node1', '\x93c600000024000000000a15eebf9c211c7795078fd1884ed967d1e334765858d3f385d3323f75a36d259186a474797065aa6a6f622e657869746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f646501a6726561736f6ea77072697661746590', '\xe3a7f359dbb56e72593b54e46bef7df239f662abd16b053a20a325a60fedaf76');
INSERT INTO matchlog.batches VALUES (21, 2, 1798716555611, 'b1555e8983184dab9e54c0dc6def5e9d', 'startd:node1', '\x93c6000000009284a474797065ab6c656173652e656e646564a56163746f72ac7374617274643a6e6f646531a772656e6577616c04a6726561736f6eac6974207368757420646f776e83a474797065ac6d616368696e652e6c656674a76d616368696e65a56e6f646531a6726561736f6eac6974207368757420646f776e90', '\x24b679eafe1b74531862c3509acbd789f27d850cb80b98f455e6f80970725a4a');
INSERT INTO matchlog.batches VALUES (23, 1, 1798716555611, '78d91997f2ba285bcb4f171a6a67c15d', 'schedd:head', '\x93c6000000009184a474797065ab6c656173652e656e646564a56163746f72ab7363686564643a68656164a772656e6577616c01a6726561736f6eac6974207368757420646f776e90', '\x7b9b69d3fa7a5d8c529645439ae83f578a1c37a3210401861f67fbec87ec301c');
INSERT INTO matchlog.batches VALUES (24, 1, 1798716555611, '2d06e8e845094d9d4ba4820efed25b9f', 'negotiator:head', '\x93c6000000009184a474797065ab6c656173652e656e646564a56163746f72aa6e65676f746961746f72a772656e6577616c02a6726561736f6eac6974207368757420646f776e90', '\xc728d2b13bc5b1d8530edfa8e94cb5c3d9c3d82edf370b7a9c7fb1b0a9fbc2d2');
INSERT INTO matchlog.batches VALUES (25, 1, 1798716555815, 'd65a74b9c6d86cb85dbc4fe359c1eedc', 'user:ann', '\x93c6000000240000000054a2096ec62e836d23d0e6e2af4553dc0b4b0e75e592234db7d9418179553b0b91de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d652990', '\x0061465981527fcdb23e10f0771b731d2cbf366969c9403a5da917bb3b8d4a5a');
INSERT INTO matchlog.batches VALUES (26, 1, 1798716555880, '3a93bf1b4e24232a0642c753100b609f', 'user:bob', '\x93c600000024000000001dec15aeb74b701b5654fb7318a0b2f9c602e6fc43ca3bc606ce34f59570f6da91de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3626f62a47461736b82a474797065a7636f6d6d616e64a46172677691a090', '\xaac2689f476f37e6ce09ffccb0da9037182a12922a9c775620b68854e5bf1215');
INSERT INTO matchlog.batches VALUES (27, 1, 1798716555919, '47cddf9546a9100da7ad374c4c23e5c8', 'user:ann', '\x93c6000000240000000039091f38a9b949057df7438b660a409909ac7578c1d4eebb806bf6f622781cbd91de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d6529a468656c64c390', '\xb56aeb0cd6926553863da3a1a9ee4a1054082bceb71fa6a322d9fafd04d27d8f');
INSERT INTO matchlog.format VALUES (2);
INSERT INTO matchlog.grants VALUES ('ann', 'user', '');
INSERT INTO matchlog.grants VALUES ('bob', 'user', '');
INSERT INTO matchlog.grants VALUES ('node1', 'startd', 'node1');
INSERT INTO matchlog.head VALUES (27, 1798716555919, '\xb56aeb0cd6926553863da3a1a9ee4a1054082bceb71fa6a322d9fafd04d27d8f');
INSERT INTO matchlog.private VALUES (6, 'ann', '\x481f79e5af41e41a5d7274672991c14181a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
INSERT INTO matchlog.private VALUES (11, 'ann', '\x47dd43ac8f65490119b8bd18fed29df181a47461736b83a474797065a7636f6d6d616e64a46172677691af2f6e6f2f616e6e2d70726f6772616da3637764a12f');
INSERT INTO matchlog.private VALUES (15, 'ann', '\x889c7500a1fc106b199249c5c5c94bea81a6726561736f6ed943697420636f756c64206e6f7420626520737461727465643a202f6e6f2f616e6e2d70726f6772616d3a204e6f20737563682066696c65206f72206469726563746f7279');
INSERT INTO matchlog.private VALUES (16, 'ann', '\xa7be85d0883abd0c8b1a8a9f65d258ad81a47461736b83a474797065a463616c6ca46e616d65a46661696cae617267756d656e74735f6a736f6eac5b22616e6e2d63616c6c225d');
INSERT INTO matchlog.private VALUES (20, 'ann', '\x4475dfd4460e715c2ff0d5a7f7d478df81a6726561736f6ebb52756e74696d654572726f723a20616e6e2d657863657074696f6e');
INSERT INTO matchlog.private VALUES (25, 'ann', '\x276a9f608fcc15cbb9e4c8e66df4918181a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
INSERT INTO matchlog.private VALUES (26, 'bob', '\x5e06200f6964bf8b84adbce409815e9d81a47461736b83a474797065a7636f6d6d616e64a46172677691a474727565a3637764a12f');
INSERT INTO matchlog.private VALUES (27, 'ann', '\x7179820fd3d865045762545ea068a8ac81a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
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
ALTER TABLE ONLY matchlog.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY ("position");
CREATE INDEX jobs_by_key ON matchlog.jobs USING btree (key) WHERE (key IS NOT NULL);
CREATE INDEX jobs_by_name ON matchlog.jobs USING btree (name);
CREATE INDEX jobs_in_pool ON matchlog.jobs USING btree (submitted) WHERE (NOT has_ended);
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
ALTER TABLE matchlog.snapshots ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.summary ENABLE ROW LEVEL SECURITY;
GRANT USAGE ON SCHEMA matchlog TO PUBLIC;
GRANT SELECT ON TABLE matchlog.batches TO PUBLIC;
GRANT SELECT ON TABLE matchlog.private TO PUBLIC;
GRANT SELECT ON TABLE matchlog.archives TO PUBLIC;
GRANT SELECT ON TABLE matchlog.format TO PUBLIC;
GRANT SELECT ON TABLE matchlog.grants TO PUBLIC;
GRANT SELECT ON TABLE matchlog.head TO PUBLIC;
GRANT SELECT ON TABLE matchlog.heartbeats TO PUBLIC;
GRANT SELECT ON TABLE matchlog.jobs TO PUBLIC;
GRANT SELECT ON TABLE matchlog.originals TO PUBLIC;
GRANT SELECT ON TABLE matchlog.snapshots TO PUBLIC;
GRANT SELECT ON TABLE matchlog.summary TO PUBLIC;
