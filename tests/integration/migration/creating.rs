//! The types, names and statements of tables that are created.

use serde_json::json;

use super::{Db, copy, on_each_server, with_databases};
use crate::support::{Job, Sandbox, plugin};

with_databases!(mysql_types_lose_nothing_on_the_way_there_and_back:
    needs_mysql_needs_postgres(mysql, postgres, mysql), needs_mariadb_needs_postgres(mariadb, postgres, mariadb));

fn mysql_types_lose_nothing_on_the_way_there_and_back(source: &Db, middle: &Db, back: &Db) {
    source.sql(
        r#"CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY COMMENT 'the ''key'' \\ 键', a tinyint(1), b tinyint unsigned,
             c int unsigned, d decimal(65,30), e float, f double, g char(3), h mediumtext, i varbinary(4), j date, k datetime(6),
             l time(6), m year, n bit(1), o set('x', 'y'), z date NOT NULL DEFAULT '0000-00-00') COMMENT 'all types';
           INSERT INTO t VALUES (9223372036854775000, 7, 255, 4294967295, 1e-30, 1.5, 1e308, 'a', '长', 'ab', '9999-12-31',
             '1000-01-01 00:00:00.000001', '-838:59:58.5', 2155, 1, 'x,y', '0000-00-00')"#,
    );
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &middle.url(), "--verify --read zeroDates=asNull")
        .success()
        .never_says("not carried");
    assert!(!middle.accepts("INSERT INTO t (o) VALUES ('z')"));
    assert_eq!(
        middle.sql("SELECT string_agg(format_type(atttypid, atttypmod), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"),
        ["numeric(20,0),smallint,smallint,bigint,numeric(65,30),real,double precision,character varying(3),text,bytea,date,\
          timestamp without time zone,interval,smallint,boolean,text,date"]
    );
    assert_eq!(
        middle.sql("SELECT obj_description('t'::regclass), col_description('t'::regclass, 1)"),
        [r"all types|the 'key' \ 键"]
    );
    // No decimal column of MySQL counts.
    copy(&sandbox, &middle.url(), &back.url(), "--verify --allow-partial-schema").success();
    let values = "SELECT id, a, b, c, d, e, f, g, h, i, j, k, l, m, n + 0, o FROM t";
    assert_eq!(back.sql(&values.replace(" l,", " CAST(l AS time(6)),")), source.sql(values));
    // The row that was refused has taken an id.
    assert_eq!(middle.sql("INSERT INTO t DEFAULT VALUES RETURNING id"), ["9223372036854775002"]);
}

with_databases!(postgres_values_fit_wherever_they_go:
    needs_postgres(postgres, postgres), needs_postgres_needs_mysql(postgres, mysql),
    needs_postgres_needs_mariadb(postgres, mariadb), needs_postgres_to_sqlite(postgres, sqlite));

fn postgres_values_fit_wherever_they_go(source: &Db, target: &Db) {
    source.sql(
        r#"CREATE DOMAIN price AS numeric(30,2);
           CREATE TABLE t (name text PRIMARY KEY, bare numeric, price price, list int[], id uuid, doc jsonb, at timestamptz DEFAULT now(),
             clock time, flag boolean DEFAULT true, note text DEFAULT 'x', a varchar(9000), b varchar(9000), c varchar(20000));
           CREATE INDEX ON t (note); CREATE INDEX lowered ON t (lower(name));
           INSERT INTO t VALUES ('a', 1e-40, 1234567890123456789012345678.91, '{1,NULL}', gen_random_uuid(),
             '{"n": 123456789012345678901234567890}', '2100-01-01 00:00:00.5', '23:59:59.999999');
           INSERT INTO t (name) VALUES ('A'), ('a ')"#,
    );
    copy(&Sandbox::new(), &source.url(), &target.url(), "--verify").success();
    assert_eq!(target.sql("SELECT COUNT(*) FROM t"), ["3"]);
    let values = "SELECT bare, price, list, id, doc, clock FROM t WHERE name = 'a'";
    assert_eq!(target.sql(values), source.sql(values));
    assert_eq!(target.sql("SELECT name FROM t WHERE at > '2099-12-30' AND flag"), ["a"]);
    assert!(target.indexes("t").contains(&"note|0".to_owned()));
}

with_databases!(all_problems_are_listed_before_anything_is_made:
    needs_postgres_needs_mysql(postgres, mysql), needs_postgres_to_sqlite(postgres, sqlite));

fn all_problems_are_listed_before_anything_is_made(source: &Db, target: &Db) {
    source.sql(
        r#"CREATE TABLE fine (id int); CREATE TABLE twins ("Name" text, name text);
           CREATE TABLE shapes (a point, b tsvector); INSERT INTO shapes VALUES ('(1,2)', 'x');
           CREATE SCHEMA old; CREATE TABLE old.t (id int); CREATE TABLE old_t (id int)"#,
    );
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "")
        .failure()
        .says("the columns Name and name would have one name")
        .says("the tables old_t and old.t would have one name");
    assert_eq!(target.tables(), [""; 0]);
    let types = r#"--exclude twins,old.* --write columnTypes={"shapes.a":"text","b":"text"}"#;
    copy(&sandbox, &source.url(), &target.url(), types).success();
    assert_eq!(target.sql("SELECT * FROM shapes"), ["(1,2)|'x'"]);
}

with_databases!(long_names_are_shortened_unless_they_collide: needs_mariadb_needs_postgres(mariadb, postgres));

fn long_names_are_shortened_unless_they_collide(source: &Db, target: &Db) {
    let (long, sandbox) = ("长".repeat(21), Sandbox::new());
    source.sql(&format!("CREATE TABLE {long}甲 ({long}a int, {long}b int); CREATE TABLE {long}乙 ({long}c int PRIMARY KEY, KEY {long}乙 ({long}c))"));
    copy(&sandbox, &source.url(), &target.url(), "")
        .failure()
        .says("the tables 长")
        .says("the columns 长");
    source.sql(&format!("DROP TABLE {long}甲; INSERT INTO {long}乙 VALUES (1)"));
    copy(&sandbox, &source.url(), &target.url(), "").success();
    copy(&sandbox, &source.url(), &target.url(), "--mode upsert").success();
    assert_eq!(target.sql(&format!("SELECT {long} FROM {long}")), ["1"]);
}

on_each_server!(a_file_makes_a_table_only_if_all_of_it_loads);

fn a_file_makes_a_table_only_if_all_of_it_loads(target: &Db) {
    let sandbox = Sandbox::new();
    sandbox.write("sales.csv", "id,zip,total,day\n1,007,19.90,2031-01-02\n2,,0.05,\n");
    let plan = copy(&sandbox, "sales.csv", &target.url(), "--plan").success().stdout;
    assert!(plan.replace('`', "\"").contains("CREATE TABLE \"sales\" (\n  \"id\" "), "{plan}");
    assert_eq!(target.tables(), [""; 0]);

    sandbox.write("bad.csv", "id\n1\n2,3\n");
    copy(&sandbox, "bad.csv", &target.url(), "").failure().says("committed: 0 rows");
    copy(&sandbox, "sales.csv", &target.url(), r#"--write columnTypes={"totl":"text"}"#)
        .failure()
        .says("mean `total`");
    assert_eq!(target.tables(), [""; 0]);
    copy(&sandbox, "sales.csv", &target.url(), "--verify").success();
    assert_eq!(
        target.sql("SELECT id, zip, day FROM sales WHERE total = '19.90'"),
        ["1|007|2031-01-02"]
    );
    assert_eq!(target.tables(), ["sales"]);
}

on_each_server!(a_daily_job_makes_its_table_on_the_first_day);

fn a_daily_job_makes_its_table_on_the_first_day(target: &Db) {
    let sandbox = Sandbox::new();
    let column = json!([{"index": 0, "type": "long"}, {"index": 1, "type": "string"}]);
    let name = match target {
        Db::Postgres(_) => "postgresqlwriter",
        Db::MySql(_) => "mysqlwriter",
        Db::Sqlite(_) => "sqlitewriter",
    };
    let writer = json!({
        "connection": [{"jdbcUrl": target.url(), "table": ["t"]}], "column": ["id", "name"],
        "createTable": true, "writeMode": "update (id)", "preSql": ["DELETE FROM t WHERE id = 2"],
    });
    let job = Job::new(
        plugin("txtfilereader", json!({"path": "in.csv", "column": column})),
        plugin(name, writer),
    );
    sandbox.write("in.csv", "1,a\n2,b\n1,c\n");
    sandbox.run_job(&job).success();
    assert_eq!(target.sql("SELECT id, name FROM t ORDER BY 1"), ["1|c", "2|b"]);
    sandbox.write("in.csv", "1,d\n");
    sandbox.run_job(&job).success();
    assert_eq!(target.sql("SELECT * FROM t"), ["1|d"]);
}

with_databases!(a_foreign_key_that_does_not_hold_fails_the_job_at_its_end:
    needs_postgres(sqlite, postgres), needs_mariadb(sqlite, mariadb));

fn a_foreign_key_that_does_not_hold_fails_the_job_at_its_end(source: &Db, target: &Db) {
    source.create_circle();
    source.add_circle(1);
    source.sql("PRAGMA foreign_keys = OFF; INSERT INTO staff VALUES (2, 99)");
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "")
        .failure()
        .says("all rows are copied, but")
        .says("99")
        .says("ALTER TABLE");
    assert_eq!((target.tables().len(), target.foreign_keys()), (2, vec!["dept|staff".to_owned()]));
    assert_eq!(sandbox.report()["records"]["committed"], 3);
    for options in ["", "--resume"] {
        copy(&sandbox, &source.url(), &target.url(), options).failure().says("99");
    }
    target.sql("DELETE FROM staff WHERE id = 2");
    copy(&sandbox, &source.url(), &target.url(), "--resume").success();
    assert_eq!(target.foreign_keys().len(), 2);
}
