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
    id text NOT NULL,
    writer text NOT NULL,
    body bytea NOT NULL,
    hash bytea NOT NULL
);
CREATE FUNCTION matchlog.append(new_id text, claimed text, new_count bigint, new_body bytea, virtual_ms bigint) RETURNS matchlog.batches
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
BEGIN
    IF NOT matchlog.caller_is('admin') THEN
        stamped := matchlog.writer(kind, substr(claimed, length(kind) + 2));
        IF virtual_ms IS NOT NULL THEN
            RAISE insufficient_privilege USING MESSAGE = 'only an admin may choose the time of a batch';
        END IF;
    END IF;
    writer_bytes := convert_to(stamped, 'UTF8');
    IF (
        new_count BETWEEN 1 AND least(1000000, length(new_body)) AND length(new_body) <= 268435456
        AND length(id_bytes) BETWEEN 1 AND 512 AND length(writer_bytes) BETWEEN 1 AND 512
    ) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the batch is outside the limits of the log';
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
    UPDATE matchlog.head SET position = tip.position + new_count, time_ms = batch.time_ms, hash = batch.hash;
    PERFORM pg_notify('matchlog', (tip.position + new_count)::text);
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
CREATE FUNCTION matchlog.save_snapshot(new_position bigint, new_data bytea) RETURNS void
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
CREATE TABLE matchlog.snapshots (
    "position" bigint NOT NULL,
    data bytea NOT NULL
);
INSERT INTO matchlog.batches VALUES (1, 1, 1798712937515, 'df4f2303edc88ea4d11614418bfe7da0', 'schedd:head', '\x929184a474797065ad6c656173652e72656e65776564a56163746f72ab7363686564643a68656164a6686f6c646572b064306132366337313634653736626333a86c656173655f6d73cd753090', '\x4691b921c0d2ffe419be0f8bcc2e34083c0b9c5b259ebfd2dd8bf461cd97b504');
INSERT INTO matchlog.batches VALUES (2, 1, 1798712937538, '7cff8ba78488bfbbff9e0e5d50c05ca6', 'negotiator:head', '\x929184a474797065ad6c656173652e72656e65776564a56163746f72aa6e65676f746961746f72a6686f6c646572b064306132366337313634653736626333a86c656173655f6d73cd753090', '\xb415a67e21604a96db33eaa5c8f1a153ad0e6f28581ef032004d9d3ff7b22cb4');
INSERT INTO matchlog.batches VALUES (3, 1, 1798712938187, '831f9f997c4d034ca6065becc903eca8', 'negotiator:head', '\x929185a474797065ad706f6c6963792e63686f73656ea46e616d65a466636673ab736f757263655f68617368d94034343837346230633533346564646331313932323839656430316361333739383630346231303332666362343862643035626133623962363266373962343234a86275696c745f696ec3a776657273696f6ea5302e312e3090', '\xabc6845344521a9448357b97a76bbb915e73e76290521dc4cf67fe69643634be');
INSERT INTO matchlog.batches VALUES (4, 2, 1798712938199, '710eff1d511b4bf6e75c61ff64d06d50', 'startd:node1', '\x929284a474797065ad6c656173652e72656e65776564a56163746f72ac7374617274643a6e6f646531a6686f6c646572b064306132366337313634653736626333a86c656173655f6d73cd753084a474797065b26d616368696e652e61647665727469736564a46e616d65a56e6f646531a97265736f757263657383a46469736bce00100000a66d656d6f7279cd0400a963616c6c5f6661696c01a5617474727384a461726368a8225838365f363422a56f70737973a7224c494e555822b066696c6573797374656d646f6d61696ea82273686172656422af68617366696c657472616e73666572a47472756590', '\x21102b4be21627aad1c8fea5959dc3ce78b91a00cac08e38aeccef1d1b145d02');
INSERT INTO matchlog.batches VALUES (6, 1, 1798712938266, '0b3357955cfc14504d8c150a20bd40a0', 'user:ann', '\x9291de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c6590', '\xabadf11347441d18fde1673198c37a599d2b43efe3ca8e8d3957c0b33476df24');
INSERT INTO matchlog.batches VALUES (7, 1, 1798712938307, '72ccad33962b8960e57404a37e41a9da', 'negotiator:head', '\x929183a474797065af6379636c652e636f6d706c65746564a47265616406a76d6174636865739184a36a6f62a3312e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a46370757301a5617474727382aa6d617463685f6e616d65a7226e6f64653122ab6d61746368656461726776d9637b227368222c20222d63222c202274657374205c2224302024574f52442024315c22203d205c22616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f6465315c22222c2022616e6e2d617267756d656e74222c20226e6f646531227d90', '\xebe9428a96f657d225fc5a501f4c8f0be14938e2332a51dcc486eeeb00e92d04');
INSERT INTO matchlog.batches VALUES (8, 1, 1798712938307, '5460b337a5ed35586b0d19c3498d72f6', 'schedd:head', '\x929183a474797065af636c61696d2e726571756573746564a36a6f62a3312e30a7617474656d70740190', '\x822b0a2571402ca17a79a089197c39f1f9c2d01d1c67f0dc6887b692e4b96da7');
INSERT INTO matchlog.batches VALUES (9, 1, 1798712938308, 'b12fc538c5428e31e7e095cf2b52499d', 'startd:node1', '\x929184a474797065ad636c61696d2e6772616e746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x5e4cb3441af1d0a2c803e193522ab758e61e7cb43f82ea7dd8e2e45ad924b53a');
INSERT INTO matchlog.batches VALUES (10, 1, 1798712938401, 'f5d25e3086e7b8b036d2926e62951caa', 'startd:node1', '\x929184a474797065aa6a6f622e657869746564a36a6f62a3312e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x161ce0435c8e4637d2dd6b9a46e614c24344ddc2454a1d2bbabdc158cc86c3b8');
INSERT INTO matchlog.batches VALUES (11, 1, 1798712938411, 'b169bb7d81c456493d5f1989af926ce5', 'user:ann', '\x9291de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b83a474797065a7636f6d6d616e64a46172677691af2f6e6f2f616e6e2d70726f6772616da3637764a12f90', '\xe298f3924d7bd5f06ca6bc0e82e51b8ea0874c8d5372c1c7139241768d1967d2');
INSERT INTO matchlog.batches VALUES (12, 1, 1798712938432, '7d32d6e05ac35ab170ff03f986915d82', 'negotiator:head', '\x929183a474797065af6379636c652e636f6d706c65746564a4726561640ba76d6174636865739183a36a6f62a3322e30a7617474656d707401a67368617265739182a76d616368696e65a56e6f646531a4637075730190', '\x8a7a4f6a0b4ead62b6bcbf8c39dd98d0f905ebc464d9a6600c687161b7c66ac1');
INSERT INTO matchlog.batches VALUES (13, 1, 1798712938433, '32d64946dc6dc2d5e9b9a16fe618789a', 'schedd:head', '\x929183a474797065af636c61696d2e726571756573746564a36a6f62a3322e30a7617474656d70740190', '\xfecb151ceca14a69c7b15b829bd42a10a16e81bf88ee53dd0156df3b1b5bd52f');
INSERT INTO matchlog.batches VALUES (14, 1, 1798712938433, '329915035944fdb47c94dfcb319e8424', 'startd:node1', '\x929184a474797065ad636c61696d2e6772616e746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f64653190', '\xd479ea3550610be44e090caf949163e8aeb7ee0d6ce6ef6919de72b24cee2e2c');
INSERT INTO matchlog.batches VALUES (15, 1, 1798712938448, '37fee2dfad1eed4e18b72d63fa02a188', 'startd:node1', '\x929186a474797065aa6a6f622e657869746564a36a6f62a3322e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f64657fa6726561736f6ed943697420636f756c64206e6f7420626520737461727465643a202f6e6f2f616e6e2d70726f6772616d3a204e6f20737563682066696c65206f72206469726563746f727990', '\x07e1d272640eb16dd412c94b514dc1a72ffe8766d930219c10291013fca0948c');
INSERT INTO matchlog.batches VALUES (16, 1, 1798712938472, '66db185ebae82c46b12b58253a36149d', 'admin', '\x9291de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea97265736f757263657381a963616c6c5f6661696c01a47461736b83a474797065a463616c6ca46e616d65a46661696cae617267756d656e74735f6a736f6eac5b22616e6e2d63616c6c225d90', '\x47457d8816d5d50334318faee68b9cfb750a89f52771b0481390fbf4f67c0930');
INSERT INTO matchlog.batches VALUES (17, 1, 1798712938484, '014b6e38eac5d4ff55100ddb8e76610b', 'negotiator:head', '\x929183a474797065af6379636c652e636f6d706c65746564a47265616410a76d6174636865739183a36a6f62a3332e30a7617474656d707401a67368617265739183a76d616368696e65a56e6f646531a46370757301a97265736f757263657381a963616c6c5f6661696c0190', '\x12e7ed55d7396c1d8201e0198ba53690d3f6d620fae2ec2b8dbd8e81bd9b323f');
INSERT INTO matchlog.batches VALUES (18, 1, 1798712938484, '8946948535e92a838610c332d5379ed8', 'schedd:head', '\x929183a474797065af636c61696d2e726571756573746564a36a6f62a3332e30a7617474656d70740190', '\xce8fc036e82bedfd616d024caa4bb4852bc4d5f78b2ddcab377a73675e464a7d');
INSERT INTO matchlog.batches VALUES (19, 1, 1798712938484, 'f835755a7c15d72e881d06971af2ec54', 'startd:node1', '\x929184a474797065ad636c61696d2e6772616e746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f64653190', '\x165346cd3257ee6986637f92cf51b9267dcdb89bdbd0c7dfa929a1c42fc3bb4f');
INSERT INTO matchlog.batches VALUES (20, 1, 1798712938494, '647706a2595c6efae9ef4d2f370995ae', 'startd:node1', '\x929186a474797065aa6a6f622e657869746564a36a6f62a3332e30a7617474656d707401a76d616368696e65a56e6f646531a9657869745f636f646501a6726561736f6ebb52756e74696d654572726f723a20616e6e2d657863657074696f6e90', '\x83da181c78d081157c30f8056c09fe2bf430ca97c9e88033bb7c7c9276e87b58');
INSERT INTO matchlog.batches VALUES (21, 1, 1798712938504, '9b9e74233fdbb17578aa498e50342566', 'negotiator:head', '\x929184a474797065ab6c656173652e656e646564a56163746f72aa6e65676f746961746f72a772656e6577616c02a6726561736f6eac6974207368757420646f776e90', '\x0223e1b78a5d2e14a3a1334bf32dd5fdc52cb97f188bd1a832d8894551cfa339');
INSERT INTO matchlog.batches VALUES (22, 1, 1798712938504, 'f97fda8dc98c1a6ea04a9e11825651ed', 'schedd:head', '\x929184a474797065ab6c656173652e656e646564a56163746f72ab7363686564643a68656164a772656e6577616c01a6726561736f6eac6974207368757420646f776e90', '\xeb9d9072585c5f1bad7bdc3a20cda6b0e983681a385918eda16500acfb1a5d12');
INSERT INTO matchlog.batches VALUES (23, 2, 1798712938504, 'b8f0e702bfa22dcc93709a9ba441bc11', 'startd:node1', '\x929284a474797065ab6c656173652e656e646564a56163746f72ac7374617274643a6e6f646531a772656e6577616c04a6726561736f6eac6974207368757420646f776e83a474797065ac6d616368696e652e6c656674a76d616368696e65a56e6f646531a6726561736f6eac6974207368757420646f776e90', '\x36e6dde61cb71e75a32f751a7ddfcf7d4e7805db8b2e208bb70c756d031261ba');
INSERT INTO matchlog.batches VALUES (25, 1, 1798712938598, '13e1e0fef8d48ac83f7a1e9dcd2fbf72', 'user:ann', '\x9291de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c6590', '\x8e379b83a4a27898d6e5289383265c5f3fb57c36b3b1a749fec33b40ff718daa');
INSERT INTO matchlog.batches VALUES (26, 1, 1798712938637, 'f7c1e719f4f14289a4a63082eefd3886', 'user:bob', '\x9291de0003a474797065ad6a6f622e7375626d6974746564a56f776e6572a3626f62a47461736b83a474797065a7636f6d6d616e64a46172677691a474727565a3637764a12f90', '\xf53fa6acb520ffe5b8f9b73117c4d1058c8cb167dc3ea11b5a7c4240eeb3a91b');
INSERT INTO matchlog.batches VALUES (27, 1, 1798712938650, 'e72779f63f82ac716d14ec5864f67c5f', 'user:ann', '\x9291de0004a474797065ad6a6f622e7375626d6974746564a56f776e6572a3616e6ea47461736b84a474797065a7636f6d6d616e64a46172677695a27368a22d63d93674657374202224302024574f524420243122203d2022616e6e2d617267756d656e7420616e6e2d7661726961626c65206e6f64653122ac616e6e2d617267756d656e74a82424284e616d6529a3637764a12fa3656e7681a4574f5244ac616e6e2d7661726961626c65a468656c64c390', '\x0093f6ec6f0571988f016023cdb1a67b258c9c1e5fe31a2f6ffb3bf5154d58ed');
INSERT INTO matchlog.format VALUES (1);
INSERT INTO matchlog.grants VALUES ('ann', 'user', '');
INSERT INTO matchlog.grants VALUES ('bob', 'user', '');
INSERT INTO matchlog.grants VALUES ('node1', 'startd', 'node1');
INSERT INTO matchlog.head VALUES (27, 1798712938650, '\x0093f6ec6f0571988f016023cdb1a67b258c9c1e5fe31a2f6ffb3bf5154d58ed');
ALTER TABLE ONLY matchlog.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY matchlog.batches
    ADD CONSTRAINT batches_writer_id_key UNIQUE (writer, id);
ALTER TABLE ONLY matchlog.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (kind, name, role);
ALTER TABLE ONLY matchlog.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY ("position");
GRANT USAGE ON SCHEMA matchlog TO PUBLIC;
GRANT SELECT ON TABLE matchlog.batches TO PUBLIC;
GRANT SELECT ON TABLE matchlog.format TO PUBLIC;
GRANT SELECT ON TABLE matchlog.grants TO PUBLIC;
GRANT SELECT ON TABLE matchlog.head TO PUBLIC;
GRANT SELECT ON TABLE matchlog.snapshots TO PUBLIC;
