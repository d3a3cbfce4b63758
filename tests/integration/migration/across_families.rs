//! Across families, the target accepts and writes what the source would.

use super::{Db, copy, in_every_direction, with_databases};
use crate::support::Sandbox;

in_every_direction!(rules_hold_in_the_target);

fn rules_hold_in_the_target(source: &Db, target: &Db) {
    source.own_sql(match source {
        Db::Postgres(_) => {
            "CREATE EXTENSION citext; CREATE TYPE kind AS ENUM ('a', 'b'); CREATE DOMAIN mail AS varchar(20) CHECK (VALUE LIKE '%@%');
             CREATE TABLE t (id serial PRIMARY KEY, login citext UNIQUE, kind kind DEFAULT 'a', mail mail, age int DEFAULT 2 + 3 CHECK (age BETWEEN 0 AND 99),
                 twice int GENERATED ALWAYS AS (age * 2) STORED, is_on boolean NOT NULL DEFAULT false, made timestamp DEFAULT now(),
                 code varchar(5) CHECK (code IN ('x', 'y')), CHECK (NOT is_on OR length(trim(mail)) > 2));
             CREATE UNIQUE INDEX one_on ON t (code) WHERE is_on; CREATE TABLE child (t bigint REFERENCES t ON DELETE CASCADE)"
        }
        Db::MySql(_) => {
            "CREATE TABLE t (id int unsigned AUTO_INCREMENT PRIMARY KEY, login varchar(9) COLLATE utf8mb4_general_ci UNIQUE, kind enum('a', 'b') DEFAULT 'a',
                 mail varchar(20) CHECK (mail LIKE '%@%'), age tinyint unsigned DEFAULT (2 + 3) CHECK (age < 100), twice int AS (age * 2) STORED,
                 is_on boolean NOT NULL DEFAULT false, made datetime DEFAULT now(), code varchar(5) CHECK (code IN ('x', 'y')),
                 code_if_on varchar(5) AS (if(is_on, code, NULL)) STORED UNIQUE, CHECK (NOT is_on OR char_length(trim(mail)) > 2));
             CREATE TABLE child (t int unsigned, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)"
        }
        Db::Sqlite(_) => {
            "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, login TEXT COLLATE NOCASE UNIQUE, kind TEXT DEFAULT 'a' CHECK (kind IN ('a', 'b')),
                 mail TEXT CHECK (mail LIKE '%@%'), age INT DEFAULT (2 + 3) CHECK (age >= 0 AND age < 100), twice INT AS (age * 2),
                 is_on BOOLEAN NOT NULL DEFAULT 0, made DATETIME DEFAULT (datetime('now')), code TEXT CHECK (code IN ('x', 'y')),
                 CHECK (NOT is_on OR length(trim(mail)) > 2));
             CREATE UNIQUE INDEX one_on ON t (code) WHERE is_on; CREATE TABLE child (t TEXT REFERENCES t ON DELETE CASCADE)"
        }
    });
    source.sql(
        "INSERT INTO t (login, mail, age, is_on, code) VALUES ('Bob', 'b@c', 20, TRUE, 'x'), ('gone', NULL, 1, FALSE, NULL);
         DELETE FROM t WHERE login = 'gone'; INSERT INTO child VALUES (1);
         CREATE VIEW grown AS SELECT t.id, upper(t.mail) AS mail, count(c.t) AS children FROM t LEFT JOIN child c ON c.t = t.id
             WHERE t.age >= 18 AND t.kind = 'a' GROUP BY t.id, t.mail;
         CREATE VIEW first_grown AS SELECT mail FROM grown WHERE id = 1",
    );
    copy(&Sandbox::new(), &source.url(), &target.url(), "--verify")
        .success()
        .never_says("not carried");

    assert_eq!(target.sql("SELECT * FROM grown, first_grown"), ["1|B@C|1|B@C"]);
    target.sql("INSERT INTO t (login) VALUES ('Ann')");
    assert_eq!(
        target
            .sql("SELECT id, kind, age, twice FROM t WHERE made > '2020-01-01' AND login = 'Ann'"),
        ["3|a|5|10"]
    );
    let is_on = target.sql("SELECT is_on FROM t WHERE id = 1").concat();
    for (columns, values) in [
        ("login", "'BOB'"),
        ("kind", "'z'"),
        ("mail", "'none'"),
        ("age", "-1"),
        ("age", "100"),
        ("code", "'z'"),
        ("is_on, mail", &format!("'{is_on}', ' @ '")),
        ("is_on, mail, code", &format!("'{is_on}', 'a@b', 'x'")),
    ] {
        assert!(
            !target.accepts(&format!("INSERT INTO t ({columns}) VALUES ({values})")),
            "{columns}: {values}"
        );
    }
    assert!(target.accepts("INSERT INTO t (code) VALUES ('x')"));
    assert!(!target.accepts("INSERT INTO child VALUES (77)"));
}

with_databases!(a_changed_row_is_stamped: needs_mysql_needs_postgres(mysql, postgres), needs_mariadb(mariadb, sqlite));

fn a_changed_row_is_stamped(source: &Db, target: &Db) {
    source.own_sql(
        "CREATE TABLE t (id int PRIMARY KEY, v int, flags set('a', 'b'), url varchar(4000), doc json,
             at timestamp DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, UNIQUE (url(3)));
         INSERT INTO t VALUES (1, 1, 'a,b', 'abcd', '[1]', '2005-01-01'), (2, 1, '', repeat(sha2('', 512), 30), NULL, '2005-01-01'), (3, 1, NULL, NULL, NULL, '2005-01-01')",
    );
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "--verify").success();
    source.own_sql("UPDATE t SET v = 5, at = at");
    copy(&sandbox, &source.url(), &target.url(), "--mode upsert").success();
    target.sql("UPDATE t SET v = 2 WHERE id = 1; UPDATE t SET v = v WHERE id = 2; UPDATE t SET v = 2, at = '2006-01-01' WHERE id = 3");
    assert_eq!(target.sql("SELECT id FROM t WHERE at > '2020-01-01'"), ["1"]);
    for (column, value) in [("flags", "a,c"), ("url", "abcX"), ("doc", "[")] {
        assert!(
            !target.accepts(&format!("INSERT INTO t (id, {column}) VALUES (9, '{value}')")),
            "{column}"
        );
    }
}

with_databases!(what_has_no_counterpart_stops_the_job_in_one_list: needs_postgres_needs_mariadb(postgres, mariadb), needs_postgres(postgres, sqlite));

fn what_has_no_counterpart_stops_the_job_in_one_list(source: &Db, target: &Db) {
    source.sql(
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'; CREATE SEQUENCE tickets;
         CREATE TABLE t (id int CHECK (gcd(id, 6) = 1), words tsvector, n int DEFAULT pg_backend_pid()); INSERT INTO t VALUES (1, 'a:1', 2);
         CREATE TRIGGER audit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f(); CREATE INDEX by_words ON t USING gin (words);
         CREATE MATERIALIZED VIEW total AS TABLE t; CREATE VIEW ranked AS SELECT rank() OVER () FROM t; SELECT lo_create(0)",
    );
    let sandbox = Sandbox::new();
    let refusal = copy(&sandbox, &source.url(), &target.url(), "")
        .failure()
        .says("--allow-partial-schema")
        .stderr;
    let (vital, minor) = refusal.split_once("would not be carried either").unwrap();
    for what in [
        "t_id_check",
        "default of n",
        "trigger audit",
        "sequence tickets",
        "materialized view total",
        "large objects",
    ] {
        assert!(vital.contains(what), "{what}: {refusal}");
    }
    for what in ["index by_words", "view ranked", "function f()"] {
        assert!(minor.contains(what), "{what}: {refusal}");
    }
    assert_eq!(target.tables(), [""; 0]);

    sandbox.write("left.sql", "-- half done");
    copy(&sandbox, &source.url(), &target.url(), "--allow-partial-schema=left.sql --verify")
        .success()
        .says("left.2.sql");
    assert_eq!(target.sql("SELECT * FROM t"), ["1|'a':1|2"]);
    assert_eq!(sandbox.text("left.sql"), "-- half done");
    assert!(
        sandbox
            .text("left.2.sql")
            .contains("CREATE TRIGGER audit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f();")
    );
}

with_databases!(a_generated_column_must_give_the_same_values: needs_mariadb_needs_postgres(mariadb, postgres));

fn a_generated_column_must_give_the_same_values(source: &Db, target: &Db) {
    source.own_sql("CREATE TABLE t (n int, third varchar(30), share decimal(30,25) AS (n / 3) STORED); INSERT INTO t (n) VALUES (1)");
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "")
        .failure()
        .says("the generated column share is");
    assert_eq!(target.tables(), [""; 0]);
    copy(
        &sandbox,
        &source.url(),
        &target.url(),
        "--cast t.share=numeric --allow-partial-schema --verify",
    )
    .success();
    assert_eq!(target.sql("SELECT share FROM t"), source.sql("SELECT share FROM t"));
}

with_databases!(sqlite_is_read_as_applications_fill_it: needs_postgres(sqlite, postgres));

fn sqlite_is_read_as_applications_fill_it(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, ok BOOLEAN NOT NULL DEFAULT 'f', at DATETIME, day DATE);
         INSERT INTO t VALUES (1, 't', 1925089445678, 1925078400), (2, 'f', 1925089445, '2031-01-02'), (3, 1, 2462868.5, 1925078400000)",
    );
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "--verify").success();
    assert_eq!(
        target.sql("INSERT INTO t DEFAULT VALUES; TABLE t"),
        [
            "1|t|2031-01-02 03:04:05.678|2031-01-02",
            "2|f|2031-01-02 03:04:05|2031-01-02",
            "3|t|2031-01-02 00:00:00|2031-01-02",
            "4|f|NULL|NULL"
        ]
    );
    target.sql("DROP TABLE t");
    source.sql("UPDATE t SET at = 20310102 WHERE id = 3; UPDATE t SET day = NULL");
    copy(&sandbox, &source.url(), &target.url(), "").failure().says("20310102");
    copy(&sandbox, &source.url(), &target.url(), "--cast datetime=bigint --verify").success();
    assert_eq!(
        target.sql("SELECT at FROM t ORDER BY id"),
        ["1925089445678", "1925089445", "20310102"]
    );

    source.sql("DROP TABLE t; CREATE TABLE u (at DATETIME); INSERT INTO u VALUES ('2031-01-02T03:04:05Z'), (1925089445)");
    copy(&sandbox, &source.url(), &target.url(), "--cast datetime=timestamptz --verify").success();
    assert_eq!(target.sql("SELECT DISTINCT at FROM u"), ["2031-01-02 11:04:05+08"]);
}

with_databases!(geometry_arrives_as_geometry_or_as_wkb: needs_postgres_needs_mysql(postgres, mysql, sqlite), needs_postgres_needs_mariadb(postgres, mariadb, sqlite));

fn geometry_arrives_as_geometry_or_as_wkb(postgres: &Db, mysql: &Db, sqlite: &Db) {
    postgres.sql("CREATE TABLE t (spot point); INSERT INTO t VALUES ('(1,2)'), (NULL)");
    let sandbox = Sandbox::new();
    for flags in ["--verify", "--verify --mode overwrite"] {
        copy(&sandbox, &postgres.url(), &mysql.url(), flags).success();
    }
    assert_eq!(mysql.sql("SELECT ST_AsText(spot) FROM t"), ["POINT(1 2)", "NULL"]);
    mysql.sql("INSERT INTO t VALUES (ST_GeomFromText('POINT(1 2)', 3857))");
    copy(&sandbox, &mysql.url(), &sqlite.url(), "--verify").success();
    let point = "000000000000F03F0000000000000040";
    assert_eq!(
        sqlite.sql("SELECT hex(spot) FROM t"),
        [format!("0101000000{point}"), String::new(), format!("0101000020110F0000{point}")]
    );
}

with_databases!(a_key_that_cannot_become_null_holds_its_parent: needs_postgres_needs_mariadb(postgres, mariadb));

fn a_key_that_cannot_become_null_holds_its_parent(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (parent int NOT NULL REFERENCES parent ON DELETE SET NULL);
         INSERT INTO parent VALUES (1); INSERT INTO child VALUES (1)",
    );
    copy(&Sandbox::new(), &source.url(), &target.url(), "").success();
    assert_eq!([source, target].map(|it| it.accepts("DELETE FROM parent")), [false, false]);
}

with_databases!(defaults_keep_their_backslashes_and_their_counters:
    needs_postgres_needs_mariadb(postgres, mariadb), needs_postgres_needs_mysql(postgres, mysql));

fn defaults_keep_their_backslashes_and_their_counters(source: &Db, target: &Db) {
    source.sql(
        r#"CREATE SEQUENCE ids START 7;
           CREATE TABLE t (id int DEFAULT nextval('ids'::text) PRIMARY KEY, n int,
               a text DEFAULT 'a\b' CHECK (a <> '\b'), b text DEFAULT 'it''s', c varchar(9) DEFAULT 'c:\''',
               d jsonb DEFAULT '{"it''s": "\""}');
           CREATE INDEX ON t (n);
           INSERT INTO t (n) VALUES (1)"#,
    );
    copy(&Sandbox::new(), &source.url(), &target.url(), "--verify").success();
    target.sql("INSERT INTO t (n) VALUES (2)");
    assert_eq!(target.sql("SELECT id FROM t ORDER BY 1"), ["7", "8"]);
    assert_eq!(target.sql("SELECT count(DISTINCT a, b, c, d) FROM t"), ["1"]);
    assert!(!target.accepts("INSERT INTO t (a) VALUES (unhex('5c62'))"));
}
