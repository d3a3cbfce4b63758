//! Within a family, the two schemas are equal, and so are values that only that family can hold.

use super::{Db, copy, copy_command, with_databases};
use crate::support::{Run, Sandbox};

fn filled(source: &Db) {
    source.own_sql(match source {
        Db::Postgres(_) => include_str!("schemas/postgres.sql"),
        Db::MySql(_) => include_str!("schemas/mysql.sql"),
        Db::Sqlite(_) => include_str!("schemas/sqlite.sql"),
    });
}

#[track_caller]
fn assert_same_schema(source: &Db, target: &Db) {
    let (theirs, ours) = (source.dump(), target.dump());
    let only_in = |a: &[String], b: &[String]| -> Vec<String> {
        a.iter().filter(|line| !b.contains(line)).cloned().collect()
    };
    assert_eq!(only_in(&theirs, &ours), only_in(&ours, &theirs));
    assert!(theirs.len() == ours.len() && theirs.len() > 10);
}

/// What only a schema that has come whole gives, in the source too.
fn session(database: &Db) -> Vec<String> {
    match database {
        Db::Postgres(_) => database.own_sql(
            "SELECT id, number, mail, roles, pair, span, twice, words, spot, at, md5(lo_get(scan)) FROM account ORDER BY id;
             INSERT INTO account (mail, age) VALUES ('e@f', 9) RETURNING id, number, at > '2020-01-01';
             SELECT nextval('down'), nextval('unused'), nextval('event_id_seq'), n FROM total;
             SELECT tableoid::regclass, * FROM event ORDER BY id; SELECT tableoid::regclass, * FROM vehicle ORDER BY id; TABLE snapshot",
        ),
        Db::MySql(_) => database.own_sql(
            "SELECT id, login, kind, flags, twice, hidden, born, seen, ST_AsText(spot), at, since FROM account ORDER BY id;
             INSERT INTO account (login, seen) VALUES ('new', now()); SELECT * FROM `a log`; SELECT * FROM a_few; SELECT * FROM old",
        ),
        Db::Sqlite(_) => {
            database.sql("INSERT INTO account ([the mail]) VALUES ('d'), ('A')");
            let queries = [
                "SELECT id, quote(admin), quote(at), quote(age), twice, quote(anything), hex(body) FROM account",
                "SELECT quote(v) FROM strict UNION ALL SELECT account FROM log UNION ALL SELECT * FROM pragma_user_version",
                "SELECT text FROM pages('fox') UNION ALL SELECT rowid FROM bodies('two') UNION ALL SELECT * FROM pragma_integrity_check",
            ];
            queries.map(|sql| database.sql(sql)).concat()
        }
    }
}

macro_rules! within_each_family {
    ($function:ident) => {
        with_databases!($function: needs_postgres(postgres, postgres), needs_mariadb(mariadb, mariadb),
            needs_mysql(mysql, mysql), sqlite(sqlite, sqlite));
    };
}

within_each_family!(everything_is_carried);

fn everything_is_carried(source: &Db, target: &Db) {
    filled(source);
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "--plan").success().never_says("not carried");
    assert_eq!(target.tables(), [""; 0]);
    copy(&sandbox, &source.url(), &target.url(), "--verify").success().never_says("not carried");
    assert_same_schema(source, target);
    assert_eq!(session(target), session(source));
}

within_each_family!(a_kill_at_any_step_loses_no_object);

fn a_kill_at_any_step_loses_no_object(source: &Db, target: &Db) {
    filled(source);
    let sandbox = Sandbox::new();
    let run = |flags| copy_command(&sandbox, &source.url(), &target.url(), flags);
    for (flags, point) in [
        ("", "after-done:2"),
        ("--resume", "after-done:1"),
        ("--resume", "published-table:2"),
        ("--resume", "created-object:3"),
    ] {
        run(flags).env("DATAX_ARROW_FAIL_AT", point).run().exits(Run::AT_FAIL_POINT);
    }
    run("--resume").run().success();
    assert_same_schema(source, target);
    assert_eq!(session(target), session(source));
}

with_databases!(the_schema_and_the_rows_can_come_apart: needs_postgres(postgres, postgres), needs_mariadb(mariadb, mariadb), needs_mysql(mysql, mysql));

fn the_schema_and_the_rows_can_come_apart(source: &Db, target: &Db) {
    filled(source);
    // A row that breaks a check which came later, a rule that keeps rows, and a table without transactions.
    source.own_sql(match source {
        Db::Postgres(_) => "ALTER TABLE account DROP CONSTRAINT young; DROP RULE keep ON vehicle",
        _ => "ALTER TABLE old ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
    });
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "--data-only")
        .failure()
        .says("the target lacks it");
    copy(&sandbox, &source.url(), &target.url(), "--schema-only").success();
    assert_eq!(target.sql("SELECT count(*) FROM account"), ["0"]);
    copy(&sandbox, &source.url(), &target.url(), "--data-only --verify").success();
    copy(&sandbox, &source.url(), &target.url(), "--mode overwrite --verify").success();
    assert_same_schema(source, target);
    assert_eq!(session(target), session(source));
}

with_databases!(another_schema_takes_the_place_of_the_current_one: needs_postgres(postgres, postgres));

fn another_schema_takes_the_place_of_the_current_one(source: &Db, target: &Db) {
    source.sql(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id serial PRIMARY KEY, mood mood); INSERT INTO t (mood) VALUES ('ok');
         CREATE INDEX ON t (mood); CREATE VIEW v AS TABLE t; CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
         CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
    );
    target.sql("CREATE TABLE t (other text)");
    let sandbox = Sandbox::new();
    for flags in ["--target-schema Shop --verify", "--target-schema Shop --verify --mode overwrite"]
    {
        copy(&sandbox, &source.url(), &target.url(), flags).success();
    }
    assert_eq!(
        target.sql(r#"INSERT INTO "Shop".t DEFAULT VALUES; TABLE "Shop".v"#),
        ["1|ok", "2|NULL"]
    );
    let in_public = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace";
    assert_eq!(target.sql(in_public), ["t"]);
}

with_databases!(owners_and_grants_come_on_request: needs_postgres(postgres, postgres));

fn owners_and_grants_come_on_request(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE t (id serial, v int); CREATE FUNCTION f() RETURNS int LANGUAGE sql RETURN 1; REVOKE ALL ON FUNCTION f FROM PUBLIC;
         ALTER TABLE t OWNER TO pg_monitor; GRANT SELECT, UPDATE (v) ON t TO pg_signal_backend WITH GRANT OPTION",
    );
    copy(&Sandbox::new(), &source.url(), &target.url(), "--owners").success();
    let rights =
        "SELECT relowner::regrole, relacl, attacl, proacl FROM pg_class c, pg_attribute, pg_proc
        WHERE relname = 't' AND attrelid = c.oid AND attname = 'v' AND proname = 'f'";
    assert_eq!(
        target.sql(rights).concat().replace(&target.user(), "me"),
        source.sql(rights).concat().replace(&source.user(), "me")
    );
}

with_databases!(an_object_of_an_unknown_kind_stops_the_job: needs_postgres(postgres, postgres));

fn an_object_of_an_unknown_kind_stops_the_job(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (p int REFERENCES p); CREATE VIEW v AS TABLE p; CREATE TYPE mood AS ENUM ('ok');
         ALTER TABLE t ADD mood mood; CREATE CONVERSION mine FOR 'LATIN1' TO 'UTF8' FROM iso8859_1_to_utf8",
    );
    target.sql("CREATE TYPE mood AS ENUM ('bad', 'ok')");
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "--exclude p")
        .failure()
        .says("the conversion mine")
        .says("the constraint t_p_fkey on t (it needs the table p)")
        .says("the type mood (the target has another of that name)")
        .says("the view v (it needs the table p)");
    assert_eq!(target.tables(), [""; 0]);
    copy(&sandbox, &source.url(), &target.url(), "--exclude p --allow-partial-schema").success();
    assert!(
        sandbox
            .text("remaining-schema.sql")
            .contains("ALTER TABLE t ADD CONSTRAINT t_p_fkey FOREIGN KEY (p) REFERENCES p(id);")
    );
}

with_databases!(a_search_path_moves_no_table_unasked: needs_postgres(postgres, postgres));

fn a_search_path_moves_no_table_unasked(source: &Db, target: &Db) {
    source.sql(
        "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS id; CREATE TABLE u AS SELECT 2 AS id;
         DO $$ BEGIN
             EXECUTE format('ALTER DATABASE %I SET search_path = s, public', current_database());
         END $$",
    );
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "").failure().says("currentSchema=public");
    let joint = if source.url().contains('?') { '&' } else { '?' };
    let url = format!("{}{joint}currentSchema=public", source.url());
    copy(&sandbox, &url, &target.url(), "--verify").success();
    assert_eq!(target.sql("TABLE s.t UNION ALL TABLE public.u"), ["1", "2"]);
}
