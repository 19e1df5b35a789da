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
CREATE TABLE matchlog.originals (
    "position" bigint NOT NULL,
    id text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE matchlog.snapshots (
    "position" bigint NOT NULL,
    data bytea NOT NULL
);
INSERT INTO matchlog.batches VALUES (1, 1, 1798712927747, '9313125540471af26edb07392b07156b', 'schedd:head', '\x93c6000000009184a474797065ad6c656173652e72656e65776564a56163746f72ab7363686564643a68656164a6686f6c646572b039623936383538396237633565386630a86c656173655f6d73cd753090', '\xa824c98354aca8d8d5b92b336bdf0ba1780e6c583ab4d577227d68ad72c48b1d');
INSERT INTO matchlog.batches VALUES (2, 1, 1798712927760, '976014685c0f60a0462a21ae728ab945', 'negotiator:head', '\x93c6000000009184a474797065ad6c656173652e72656e65776564a56163746f72aa6e65676f746961746f72a6686f6c646572b039623936383538396237633565386630a86c656173655f6d73cd753090', '\x9ff32e8fedfa5147e680caa36288820fd9d80f4c30713d61d4997176e8f22586');
INSERT INTO matchlog.batches VALUES (3, 1, 1798712928394, '2d971b291d8e06f7544e0aaceab163d1', 'negotiator:head', '\x93c6000000009185a474797065ad706f6c6963792e63686f73656ea46e616d65a466636673ab736f757263655f68617368d94034343837346230633533346564646331313932323839656430316361333739383630346231303332666362343862643035626133623962363266373962343234a86275696c745f696ec3a776657273696f6ea5302e312e3090', '\xdbca8653257c956faa648d12aea5f6c01eb1e9362dbe904c0a7ed5e43dc2a901');
INSERT INTO matchlog.batches VALUES (4, 2, 1798712928430, 'b023c334fe03b3f813e6a91ff56f1043', 'startd:node1', '\x93c6000000009284a474797065ad6c656173652e72656e65776564a56163746f72ac7374617274643a6e6f646531a6686f6c646572b039623936383538396237633565386630a86c656173655f6d73cd753084a474797065b26d616368696e652e61647665727469736564a46e616d65a56e6f646531a97265736f757263657383a46469736bce00100000a66d656d6f7279cd0400a963616c6c5f6661696c01a5617474727384a461726368a8225838365f363422a56f70737973a7224c494e555822b066696c6573797374656d646f6d61696ea82273686172656422af68617366696c657472616e73666572a47472756590', '\x6211630325e5c6a94b8708c446ecebd4864a65169bce5f4178b6030ce15f531b');
INSERT INTO matchlog.batches VALUES (6, 1, 1798712928533, '08527533b2e06ae6be4da37c150c401f', 'user:ann', '\x93c60000002400000000ac12d9a57b47f6a9b390657ffea81ee2dc90a0a16c483d5ac8b39d5c41c7818a91de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d652990', '\x69aa7a5a77af52f409ca37572f52df68d5692c401ddbe18eeaa3ed3e37ea771b');
INSERT INTO matchlog.batches VALUES (7, 1, 1798712928566, 'd3cbf7773d9d764479ed043432c39e8e', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a47265616406a76d6174636865739184a36a6f62a3312e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a46370757301a5617474727382aa6d617463685f6e616d65a7226e6f64653122ab6d61746368656461726776ad7b22222c20226e6f646531227d90', '\xf3267b1ab43337a61cd158d47382292381aa99c20b6fefda41a3660b709a50a6');
INSERT INTO matchlog.batches VALUES (8, 1, 1798712928569, 'b22fa4309cea7b76ad2e97e3067cdea8', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3312e30a7617474656d70740190', '\x7e160df8db8edc24445a702763438b00df75f60b6d596a5cf7371f79a53f08b1');
INSERT INTO matchlog.batches VALUES (9, 1, 1798712928569, '8d88719abc2b40bdc1f9f7188bd27c94', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x9c0b5aeeb1f565b5e0365375cec7e75102b6c5aa7862bb29b8ab203a621c4a0d');
INSERT INTO matchlog.batches VALUES (10, 1, 1798712928801, '8372c27b50e22e8faeac0f5579394295', 'startd:node1', '\x93c6000000009184a474797065aa6a6f622e657869746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\xc44b3b47fc73a4dc438ab89db67ec8e1cf7908f2afad6108face1f7d54915374');
INSERT INTO matchlog.batches VALUES (11, 1, 1798712928818, '7084cfb70948eb8f19ff0c4abca20c88', 'user:ann', '\x93c6000000240000000062d765ea7d9af261e004c3dc03795972375e42ca87a627c049f4876d7f9af20091de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677691a090', '\x267fb79ce59fea52b24fd7dde2bc65fe4c2da8b95415e0eb089ea5fb7451b8d2');
INSERT INTO matchlog.batches VALUES (12, 1, 1798712928834, '9abbfc0ce9089f690e4510e142eec5bb', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a4726561640ba76d6174636865739183a36a6f62a3322e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a4637075730190', '\xc15b9afbfb7be0864532387aec9b165de927336f75d9835d8c8267e69ff4efd4');
INSERT INTO matchlog.batches VALUES (13, 1, 1798712928834, '382cf152bd9a701f05708ecc41cc1e1e', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3322e30a7617474656d70740190', '\xe3a1da4fca9f4720451bd1b091ae3cbab5f9acca8d2d4f4b091236b28325f89f');
INSERT INTO matchlog.batches VALUES (14, 1, 1798712928835, 'a6ad8458df05fb4332f25028dd4fe421', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x48d897235c5aae47878fe722c6cbc2f6c099be3ba19902a111e14f3fa9f65845');
INSERT INTO matchlog.batches VALUES (15, 1, 1798712928852, '7cb47acc1acce932f0e3bef062e2f203', 'startd:node1', '\x93c600000024000000001f76eabe2e1b6c22573e4825631e52cc34ffc2fbd05e91da037087b2ba4bdc149187a474797065aa6a6f622e657869746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f64657fa6726561736f6ea770726976617465a773746172746564c290', '\xd5ea0029f5fc3a4ca48365f0b3b4d99c7b6b09a908585052d1fa869eac956b40');
INSERT INTO matchlog.batches VALUES (16, 1, 1798712928891, 'e8a2b8fd979864deace434c63baed5ba', 'admin', '\x93c6000000240000000089a939378439f5057bdb7b68a975f266d87097a30c45df4b138cea939328c8a091de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea97265736f757263657381a963616c6c5f6661696c01a47461736b83a474797065a463616c6ca46e616d65a46661696cae617267756d656e74735f6a736f6ea090', '\xecbed38c8af156fc0144a1089f84c099b0ca4019f509664b869e250e72a2e1e4');
INSERT INTO matchlog.batches VALUES (17, 1, 1798712928910, 'bb83709c1f5382b6963ed1a0e159508b', 'negotiator:head', '\x93c6000000009183a474797065af6379636c652e636f6d706c65746564a47265616410a76d6174636865739183a36a6f62a3332e30a7617474656d707401a67368617265739183a76d616368696e65a56e6f646531a46370757301a97265736f757263657381a963616c6c5f6661696c0190', '\xbaceadff4eddd85df81533650606dbb8aefcc5552cf61b8de0dbf3fb2b0a8777');
INSERT INTO matchlog.batches VALUES (18, 1, 1798712928910, '73e9f1bfffd0d615eb739347af7d372e', 'schedd:head', '\x93c6000000009183a474797065af636c61696d2e726571756573746564a36a6f62a3332e30a7617474656d70740190', '\x0a29481c783e92d831f06abc194ed76f88ad46c1ce496bcfef6da9e3dcc9147c');
INSERT INTO matchlog.batches VALUES (19, 1, 1798712928911, '09e4d9e85c55b3224d0fbe42d6378570', 'startd:node1', '\x93c6000000009184a474797065ad636c61696d2e6772616e746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f64653190', '\xc0a3749489b1b4bd55c9a88e30632533be798116cce728f4accb1d0669110d46');
INSERT INTO matchlog.batches VALUES (20, 1, 1798712928924, 'b0fa6d82384a0367bfbc4960c7487167', 'startd:node1', '\x93c60000002400000000ff9530bf46b9105ecc4a64c12fbe6f55a100c568f84ebad1a8e16c98ec47fcd09186a474797065aa6a6f622e657869746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f646501a6726561736f6ea77072697661746590', '\xda5fefdbd10cfedabb7a87f3e997b9a58ab20d40870335c56f102c1113d49333');
INSERT INTO matchlog.batches VALUES (21, 2, 1798712928935, 'f47bb32fe83e995fd9d6ab2c9a1db302', 'startd:node1', '\x93c6000000009284a474797065ab6c656173652e656e646564a56163746f72ac7374617274643a6e6f646531a772656e6577616c04a6726561736f6eac6974207368757420646f776e83a474797065ac6d616368696e652e6c656674a76d616368696e65a56e6f646531a6726561736f6eac6974207368757420646f776e90', '\x155e745310d639eec2f590330f80a5c864bcb4ec937614021d00a187f55bf2bc');
INSERT INTO matchlog.batches VALUES (23, 1, 1798712928936, 'e6fef14c8a3fe75781ca9f58ad6b4fa0', 'schedd:head', '\x93c6000000009184a474797065ab6c656173652e656e646564a56163746f72ab7363686564643a68656164a772656e6577616c01a6726561736f6eac6974207368757420646f776e90', '\x6860889019b22054ace282e2f983305dfe5c37ae0840c6301be5e81363b23fda');
INSERT INTO matchlog.batches VALUES (24, 1, 1798712928936, '473e4423275e53180a323c6a548ecb09', 'negotiator:head', '\x93c6000000009184a474797065ab6c656173652e656e646564a56163746f72aa6e65676f746961746f72a772656e6577616c02a6726561736f6eac6974207368757420646f776e90', '\xb2fa65cd3ec3efde7d33230f4888c538bb2829d8699877718e5c0d9fa48fc93b');
INSERT INTO matchlog.batches VALUES (25, 1, 1798712929183, '45ae533a22ab9cba286ad12f0c1c29d7', 'user:ann', '\x93c60000002400000000bae45d6c2473d52f6ecb6c72a13ad2ed53fe9bb3600874a20177e00f1bcac1c991de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d652990', '\x527fd5b798de6bdf85d984809d14bad2d5e77456612829d9013255f21a9be6b8');
INSERT INTO matchlog.batches VALUES (26, 1, 1798712929231, '8f0f97cd679fd957f3a904f152579b2c', 'user:bob', '\x93c60000002400000000983bcc9fd842c72dc5e121af44e6d358208f324b97d85a4dabc4649d0ebbcd7291de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3626f62a47461736b82a474797065a7636f6d6d616e64a46172677691a090', '\xcd69f65cf03cd51183a8da40a75b811c8a87f6efc963fe6456c30bb707f8a18b');
INSERT INTO matchlog.batches VALUES (27, 1, 1798712929264, '0d79002fc250b59e673825abb942c514', 'user:ann', '\x93c6000000240000000040fc3bc1c640339008468924c8501c2a6c77a3f382362511d13952b84c85a6d991de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b82a474797065a7636f6d6d616e64a46172677692a0a82424284e616d6529a468656c64c390', '\x5dd1321aad738d39807c78111924ddf2676c87e076c8bed36ed889966ee34bd3');
INSERT INTO matchlog.format VALUES (2);
INSERT INTO matchlog.grants VALUES ('ann', 'user', '');
INSERT INTO matchlog.grants VALUES ('bob', 'user', '');
INSERT INTO matchlog.grants VALUES ('node1', 'startd', 'node1');
INSERT INTO matchlog.head VALUES (27, 1798712929264, '\x5dd1321aad738d39807c78111924ddf2676c87e076c8bed36ed889966ee34bd3');
INSERT INTO matchlog.private VALUES (6, 'ann', '\x48b1e1fa12269b57ea36119d3efa45af81a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
INSERT INTO matchlog.private VALUES (11, 'ann', '\x8b6441b86a6bb42e98c823f68594f3a081a47461736b83a474797065a7636f6d6d616e64a46172677691af2f6e6f2f616e6e2d70726f6772616da3637764a12f');
INSERT INTO matchlog.private VALUES (15, 'ann', '\x2da96a7ce3522a4fd28073377f0a674c81a6726561736f6ed943697420636f756c64206e6f7420626520737461727465643a202f6e6f2f616e6e2d70726f6772616d3a204e6f20737563682066696c65206f72206469726563746f7279');
INSERT INTO matchlog.private VALUES (16, 'ann', '\x1f2422cef051800165c19fc6b1e32bd381a47461736b83a474797065a463616c6ca46e616d65a46661696cae617267756d656e74735f6a736f6eac5b22616e6e2d63616c6c225d');
INSERT INTO matchlog.private VALUES (20, 'ann', '\x194c9916ab6607f807c9cdb05368bdcd81a6726561736f6ebb52756e74696d654572726f723a20616e6e2d657863657074696f6e');
INSERT INTO matchlog.private VALUES (25, 'ann', '\x9830fffa463e4abc3ab47dce3d70ed4a81a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
INSERT INTO matchlog.private VALUES (26, 'bob', '\x0e10f2b40f32f58b593d00a4d8deed0e81a47461736b83a474797065a7636f6d6d616e64a46172677691a474727565a3637764a12f');
INSERT INTO matchlog.private VALUES (27, 'ann', '\x771fcc5d9f676620cd7a2e0d74c5ca7881a47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65');
ALTER TABLE ONLY matchlog.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.batches
    ADD CONSTRAINT batches_writer_id_key UNIQUE (writer, id);
ALTER TABLE ONLY matchlog.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (kind, name, role);
ALTER TABLE ONLY matchlog.originals
    ADD CONSTRAINT originals_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.private
    ADD CONSTRAINT private_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY ("position");
CREATE POLICY admins ON matchlog.originals FOR SELECT USING (( SELECT matchlog.caller_is(VARIADIC ARRAY['admin'::text]) AS caller_is));
ALTER TABLE matchlog.batches ENABLE ROW LEVEL SECURITY;
CREATE POLICY entitled ON matchlog.private FOR SELECT USING ((( SELECT matchlog.caller_is(VARIADIC ARRAY['admin'::text, 'startd'::text]) AS caller_is) OR ((owner = SESSION_USER) AND ( SELECT matchlog.require_grant() AS require_grant))));
ALTER TABLE matchlog.format ENABLE ROW LEVEL SECURITY;
CREATE POLICY granted ON matchlog.batches FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.format FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.grants FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.head FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
CREATE POLICY granted ON matchlog.snapshots FOR SELECT USING (( SELECT matchlog.require_grant() AS require_grant));
ALTER TABLE matchlog.grants ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.head ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.originals ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.private ENABLE ROW LEVEL SECURITY;
ALTER TABLE matchlog.snapshots ENABLE ROW LEVEL SECURITY;
GRANT USAGE ON SCHEMA matchlog TO PUBLIC;
GRANT SELECT ON TABLE matchlog.batches TO PUBLIC;
GRANT SELECT ON TABLE matchlog.private TO PUBLIC;
GRANT SELECT ON TABLE matchlog.format TO PUBLIC;
GRANT SELECT ON TABLE matchlog.grants TO PUBLIC;
GRANT SELECT ON TABLE matchlog.head TO PUBLIC;
GRANT SELECT ON TABLE matchlog.originals TO PUBLIC;
GRANT SELECT ON TABLE matchlog.snapshots TO PUBLIC;
