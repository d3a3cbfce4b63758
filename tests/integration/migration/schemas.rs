//! Whole schemas arrive with their rows, keys and defaults.

use std::fmt::{Display, Write};

use tpchgen::{csv, generators};

use super::{Db, copy, in_every_direction, with_databases};
use crate::support::Sandbox;

in_every_direction!(an_awkward_schema_arrives_whole);

fn an_awkward_schema_arrives_whole(source: &Db, target: &Db) {
    let (unsigned, labels, second_index) = match source {
        Db::MySql(_) => ("bigint unsigned", "enum('new', 'it''s')", "by_name"),
        Db::Postgres(_) => ("numeric(20)", "state", "by_name_2"),
        Db::Sqlite(_) => ("text", "text", "by_name_2"),
    };
    if let Db::Postgres(_) = source {
        source.sql("CREATE TYPE state AS ENUM ('new', 'it''s')");
    }
    source.create_circle();
    source.add_circle(7);
    source.sql(&format!(
        r#"CREATE TABLE "order" ("select" {}, "from" varchar(9) NOT NULL DEFAULT 'it''s', "a""b" decimal(9,2) DEFAULT -1.5,
             state {labels} DEFAULT 'new', day date DEFAULT '2031-01-02');
           CREATE UNIQUE INDEX by_name ON "order" ("from", day);
           INSERT INTO "order" VALUES (0, 'zero', NULL, 'it''s', NULL), (41, '', 2.25, 'new', '0001-02-03');
           CREATE TABLE "订单" ("编号" {unsigned} PRIMARY KEY, "名称" varchar(20));
           CREATE INDEX {second_index} ON "订单" ("名称");
           INSERT INTO "订单" VALUES ('18446744073709551615', '茶 😀');
           CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1), (1), (NULL);
           CREATE TABLE "Empty" (id int PRIMARY KEY);
           CREATE VIEW busy AS SELECT * FROM keyless"#,
        source.counted_key()
    ));
    let sandbox = Sandbox::new();
    let run = copy(&sandbox, &source.url(), &target.url(), "--verify")
        .success()
        .says("verified: 6 tables");
    match (source, target) {
        (Db::Sqlite(_), Db::MySql(_)) => run.says("not carried: any length of 编号"),
        _ => run.never_says("not carried"),
    };

    assert_eq!(target.tables(), ["Empty", "dept", "keyless", "order", "staff", "订单"]);
    assert_eq!(target.sql(r#"SELECT * FROM "订单""#), ["18446744073709551615|茶 😀"]);
    assert_eq!(target.sql("SELECT COUNT(*), SUM(n) FROM keyless"), ["3|2"]);
    assert_eq!(target.foreign_keys(), ["dept|staff", "staff|dept"]);
    // MySQL's uniqueness ignores letter case, which takes a second index elsewhere.
    let is_stricter = matches!((source, target), (Db::MySql(_), Db::Sqlite(_)));
    let on_order: &[&str] = if is_stricter { &["NULL|1", "from|1"] } else { &["from|1"] };
    assert_eq!(target.indexes("order"), on_order);
    assert_eq!(target.indexes("订单"), ["名称|0"]);
    target.sql(r#"INSERT INTO "order" ("a""b") VALUES (3.75)"#);
    assert_eq!(
        target.sql(r#"SELECT * FROM "order" ORDER BY 1"#),
        ["0|zero|NULL|it's|NULL", "41||2.25|new|0001-02-03", "42|it's|3.75|new|2031-01-02"]
    );
    let tables = sandbox.report()["tables"].as_array().unwrap().clone();
    let committed: Vec<_> = tables
        .iter()
        .map(|table| format!("{} {}", table["name"], table["records"]["committed"]))
        .collect();
    assert_eq!(committed[..3], [r#""Empty" 0"#, r#""dept" 1"#, r#""keyless" 3"#]);

    // A second time, each mode has to deal with the rows and the foreign keys that are there.
    copy(&sandbox, &source.url(), &target.url(), "")
        .failure()
        .says("has rows already")
        .says("--mode overwrite");
    source.add_circle(8);
    copy(&sandbox, &source.url(), &target.url(), "--mode upsert --exclude keyless").success();
    assert_eq!(target.sql("SELECT * FROM dept ORDER BY 1"), ["7|7", "8|8"]);
    copy(&sandbox, &source.url(), &target.url(), "--mode overwrite --verify").success();
    assert_eq!(target.sql(r#"SELECT COUNT(*) FROM "order""#), ["2"]);
    assert_eq!((target.tables().len(), target.foreign_keys().len()), (6, 2));
}

with_databases!(tpch_goes_round_through_parquet: needs_mysql_needs_postgres(mysql, postgres, mysql));

fn tpch_goes_round_through_parquet(first: &Db, middle: &Db, last: &Db) {
    fn text(header: &str, rows: impl Iterator<Item = impl Display>) -> String {
        rows.fold(format!("{header}\n"), |mut text, row| {
            writeln!(text, "{row}").map(|()| text).unwrap()
        })
    }
    let sandbox = Sandbox::new();
    macro_rules! save {
        ($($name:literal $generator:ident $row:ident),+) => {$(
            let rows = generators::$generator::new(0.002, 1, 1);
            sandbox.write(concat!("csv/", $name, ".csv"), text(csv::$row::header(), rows.iter().map(csv::$row::new)));
        )+};
    }
    save!("region" RegionGenerator RegionCsv, "nation" NationGenerator NationCsv, "part" PartGenerator PartCsv,
        "supplier" SupplierGenerator SupplierCsv, "partsupp" PartSuppGenerator PartSuppCsv, "orders" OrderGenerator OrderCsv,
        "customer" CustomerGenerator CustomerCsv, "lineitem" LineItemGenerator LineItemCsv);
    copy(&sandbox, "csv/@table.csv", &first.url(), "").success();
    for (source, target) in [
        (first.url(), middle.url()),
        (middle.url(), "lake/".to_owned()),
        ("lake/".to_owned(), last.url()),
    ] {
        copy(&sandbox, &source, &target, "--verify").success().says("verified: 8 tables");
    }
    let job = copy(&sandbox, &first.url(), &last.url(), "--print-job").success().stdout;
    let Db::MySql(server) = first else { unreachable!() };
    sandbox.write("job.json", job.replace("***", &server.password));
    sandbox.run(["verify", "job.json"]).success().says("verified: 8 tables");

    let totals = "SELECT COUNT(*), SUM(l_extendedprice), MAX(l_shipdate), SUM(CRC32(l_comment)) FROM lineitem";
    assert_eq!(last.sql(totals), first.sql(totals));
    assert_eq!(
        last.sql("SELECT COUNT(*) FROM lineitem"),
        [(sandbox.text("csv/lineitem.csv").lines().count() - 1).to_string()]
    );
    last.sql("UPDATE nation SET n_name = 'x' WHERE n_nationkey = 3");
    sandbox
        .run(["verify", "job.json"])
        .failure()
        .says("the copy of nation differs")
        .says("`n_name`");
}

with_databases!(heirs_and_partitions_give_each_row_once: needs_postgres(postgres, postgres));

fn heirs_and_partitions_give_each_row_once(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (5);
         CREATE TABLE high PARTITION OF parted DEFAULT; INSERT INTO parted VALUES (1), (9);
         CREATE TABLE parent (id int); CREATE TABLE heir (more text) INHERITS (parent);
         INSERT INTO parent VALUES (1); INSERT INTO heir VALUES (2, 'x');
         CREATE VIEW seen AS TABLE parent;
         CREATE SCHEMA old; CREATE TABLE old.parent (id int REFERENCES parted); INSERT INTO old.parent VALUES (9)",
    );
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "--verify").success();
    assert_eq!(target.tables(), ["heir", "high", "low", "parent", "parted"]);
    assert_eq!(
        target.sql("TABLE parted ORDER BY 1; TABLE ONLY parent; TABLE heir; TABLE old.parent"),
        ["1", "9", "1", "2|x", "9"]
    );

    // Named by itself, each is what a plain SELECT gives.
    for name in ["parent", "seen"] {
        copy(&sandbox, &source.table(name), &target.table(&format!("all_{name}")), "").success();
        assert_eq!(target.sql(&format!("TABLE all_{name} ORDER BY 1")), ["1", "2"]);
    }
    // Into the same hierarchy, no row is deleted or compared twice.
    copy(&sandbox, &target.url(), &source.url(), "--tables parent,heir --mode overwrite --verify")
        .success();
    assert_eq!(source.sql("TABLE parent ORDER BY 1"), ["1", "2"]);
}

with_databases!(ids_are_kept_and_the_next_one_is_free: needs_postgres(postgres, postgres));

fn ids_are_kept_and_the_next_one_is_free(source: &Db, target: &Db) {
    let table = "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, n serial, twice int GENERATED ALWAYS AS (2 * id) STORED)";
    source.sql(&format!("{table}; INSERT INTO t (id, n) OVERRIDING SYSTEM VALUE VALUES (5, 70)"));
    target.sql(table);
    let sandbox = Sandbox::new();
    copy(&sandbox, &source.url(), &target.url(), "--verify").success();
    assert_eq!(target.sql("INSERT INTO t DEFAULT VALUES; TABLE t"), ["5|70|10", "6|71|12"]);

    copy(&sandbox, &source.table("t"), &target.table("new"), "")
        .success()
        .says("the expression of twice");
    assert_eq!(target.sql("INSERT INTO new DEFAULT VALUES; TABLE new"), ["5|70|10", "6|71|NULL"]);
}
