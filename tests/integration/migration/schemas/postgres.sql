CREATE EXTENSION citext; CREATE EXTENSION btree_gist;
CREATE SCHEMA "Odd one"; COMMENT ON SCHEMA "Odd one" IS 'it''s \ odd';
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE role AS ENUM ('read', 'it''s'); COMMENT ON TYPE role IS 'who';
CREATE TYPE "Odd one".pair AS (a int, b role[]); COMMENT ON COLUMN "Odd one".pair.a IS 'first';
CREATE TYPE span AS RANGE (subtype = float8, subtype_diff = float8mi);
CREATE FUNCTION is_mail(text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN has_at($1); END';
CREATE FUNCTION has_at(text) RETURNS boolean LANGUAGE sql IMMUTABLE RETURN $1 LIKE '%@%';
CREATE DOMAIN mail AS citext NOT NULL DEFAULT 'a@b' CONSTRAINT has_at CHECK (is_mail(VALUE));
ALTER DOMAIN mail ADD CONSTRAINT short CHECK (length(VALUE) < 4) NOT VALID; COMMENT ON CONSTRAINT has_at ON DOMAIN mail IS 'at';
CREATE SEQUENCE numbers START 50 INCREMENT 5 CACHE 1; CREATE SEQUENCE down AS int INCREMENT -1 CYCLE; CREATE SEQUENCE unused;
SELECT nextval('down'), setval('unused', 70, false);

CREATE TABLE account (
    id bigint GENERATED ALWAYS AS IDENTITY (START 1000 INCREMENT 10) PRIMARY KEY WITH (fillfactor = 80),
    number int DEFAULT nextval('numbers'), mail mail, roles role[], pair "Odd one".pair, span span,
    name varchar(9) COLLATE caseless CHECK (name IN ('a', 'b', 'it''s')), code text COLLATE "C",
    age int CONSTRAINT adult CHECK (age >= 0), twice int GENERATED ALWAYS AS (age * 2) STORED,
    tags jsonb, words tsvector, spot point, scan oid, at timestamptz,
    UNIQUE NULLS NOT DISTINCT (code, age) DEFERRABLE
) WITH (autovacuum_enabled = false, toast.autovacuum_enabled = false);
ALTER TABLE account ALTER code SET STORAGE EXTERNAL, ALTER code SET STATISTICS 5, ALTER code SET (n_distinct = 3), REPLICA IDENTITY FULL;
INSERT INTO account (mail, roles, pair, span, name, age, tags, words, spot, scan, at) VALUES
    ('a@b', '{it''s,read}', '(1,{read})', '[1.5,2)', 'a', 20, '{"a": 1}', 'a:1 b', '(1,2)', lo_from_bytea(0, repeat('page', 600000)::bytea), '2005-01-01'),
    ('c@d', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, lo_create(0), '2005-01-01');
INSERT INTO account (age) VALUES (3); DELETE FROM account WHERE age = 3;
ALTER TABLE account ADD CONSTRAINT young CHECK (age < 100) NOT VALID;
CREATE UNIQUE INDEX by_mail ON account (lower(mail) DESC NULLS LAST) INCLUDE (age) WHERE age > 0;
CREATE INDEX by_tags ON account USING gin (tags jsonb_path_ops); CLUSTER account USING account_pkey;
CREATE STATISTICS together ON age, code FROM account;
COMMENT ON TABLE account IS 'people'; COMMENT ON COLUMN account.age IS 'years'; COMMENT ON INDEX by_tags IS 'tags';
COMMENT ON CONSTRAINT adult ON account IS 'grown';

CREATE UNLOGGED TABLE "Odd one"."Room" (id serial, during tstzrange, EXCLUDE USING gist (id WITH =, during WITH &&));
INSERT INTO "Odd one"."Room" (during) VALUES ('[2031-01-01,2031-01-02)');
CREATE TABLE snapshot (old account);
INSERT INTO snapshot SELECT account FROM account WHERE age = 20;

CREATE TABLE event (id bigserial, day date, v int CHECK (v > 0), account bigint REFERENCES account ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED,
    PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE INDEX ON event (v);
CREATE TABLE event_2031 PARTITION OF event FOR VALUES FROM ('2031-01-01') TO ('2032-01-01') PARTITION BY HASH (id);
CREATE TABLE "Odd one".event_even PARTITION OF event_2031 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE event_odd PARTITION OF event_2031 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE event_rest (v int DEFAULT 7 CONSTRAINT event_v_check CHECK (v > 0), day date NOT NULL, id bigint NOT NULL, account bigint);
ALTER TABLE event ATTACH PARTITION event_rest DEFAULT; CREATE INDEX own ON event_rest (account);
INSERT INTO event (day, v, account) VALUES ('2031-01-02', 1, 1000), ('2031-01-03', 2, NULL), ('1999-01-01', 3, 1010);
CREATE TABLE remark (event bigint, day date, FOREIGN KEY (event, day) REFERENCES event MATCH FULL);
INSERT INTO remark VALUES (1, '2031-01-02');

CREATE TABLE vehicle (id int NOT NULL DEFAULT 1 CHECK (id > 0), note text);
CREATE TABLE a_car (doors int) INHERITS (vehicle); ALTER TABLE a_car ALTER note SET DEFAULT 'car', ALTER note SET NOT NULL;
INSERT INTO vehicle VALUES (1, NULL); INSERT INTO a_car VALUES (2, 'x', 4);

CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.at = now(); RETURN NEW; END$$;
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NEW; END$$;
CREATE TRIGGER touch BEFORE INSERT ON account FOR EACH ROW WHEN (NEW.age > 0) EXECUTE FUNCTION touch();
CREATE TRIGGER off AFTER UPDATE OF v ON event FOR EACH ROW EXECUTE FUNCTION pass();
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON remark DEFERRABLE FOR EACH ROW EXECUTE FUNCTION pass();
ALTER TABLE remark DISABLE TRIGGER late; COMMENT ON TRIGGER touch ON account IS 'stamps';
CREATE RULE keep AS ON DELETE TO vehicle DO INSTEAD NOTHING;
CREATE POLICY own ON remark AS RESTRICTIVE FOR UPDATE USING (event > 0) WITH CHECK (day > '2000-01-01');
ALTER TABLE remark ENABLE ROW LEVEL SECURITY;

CREATE FUNCTION oldest() RETURNS SETOF account LANGUAGE sql BEGIN ATOMIC SELECT * FROM account ORDER BY age DESC LIMIT 1; END;
CREATE PROCEDURE "Odd one".tidy(n int DEFAULT 1) LANGUAGE sql AS 'DELETE FROM public.remark WHERE false';
CREATE AGGREGATE joined (text) (SFUNC = textcat, STYPE = text, INITCOND = '');
CREATE OPERATOR @@@ (FUNCTION = has_at, RIGHTARG = text);
CREATE FUNCTION rank_of(role) RETURNS int LANGUAGE sql RETURN 1; CREATE CAST (role AS int) WITH FUNCTION rank_of(role);
CREATE TEXT SEARCH CONFIGURATION plain (COPY = simple);
CREATE VIEW adults WITH (security_barrier) AS SELECT id, age FROM account WHERE age >= 18 WITH CHECK OPTION;
ALTER VIEW adults ALTER age SET DEFAULT 18;
CREATE VIEW by_id AS SELECT id, mail, joined(code) FROM account GROUP BY id;
CREATE TRIGGER instead INSTEAD OF INSERT ON by_id FOR EACH ROW EXECUTE FUNCTION pass();
CREATE MATERIALIZED VIEW total AS SELECT count(*) AS n FROM adults; CREATE UNIQUE INDEX ON total (n);
