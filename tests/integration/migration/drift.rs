//! Columns pair by name, and one that the source has gained is never dropped silently.

use super::{Db, copy, on_each_server};
use crate::support::Sandbox;

on_each_server!(a_new_column_fails_with_its_statement_or_is_added);

fn a_new_column_fails_with_its_statement_or_is_added(target: &Db) {
    let (sandbox, source) = (Sandbox::new(), Db::sqlite());
    source.sql("CREATE TABLE t (b text, ID int); INSERT INTO t VALUES ('x', 1)");
    target.sql("CREATE TABLE t (id int PRIMARY KEY, own int DEFAULT 3, b text)");
    let run = |more: &str| copy(&sandbox, &source.url(), &target.url(), more);
    run("--verify").success();
    assert_eq!(target.sql("SELECT * FROM t"), ["1|3|x"]);

    source.sql("ALTER TABLE t ADD total DECIMAL(9,2) NOT NULL DEFAULT 1.25");
    let refused = run("--mode upsert").failure().says("lacks: total");
    run("--mode overwrite --write onNewColumn=add --verify").success();
    assert_eq!(target.sql("SELECT * FROM t"), ["1|3|x|1.25"]);

    target.sql("ALTER TABLE t DROP COLUMN total");
    target.sql(refused.stderr.split("or run: ").nth(1).unwrap().lines().next().unwrap());
    run("--mode upsert").success();
}

#[test]
fn by_position_a_new_column_gets_its_statement_too() {
    let (sandbox, target) = (Sandbox::new(), Db::sqlite());
    target.sql("CREATE TABLE t (a int, b int)");
    let run = |header: &str, more: &str| {
        sandbox.write(
            "in.csv",
            format!("{header}\n{}\n", ["1", "2", "3"][..header.split(',').count()].join(",")),
        );
        copy(&sandbox, "in.csv", &target.table("t"), &format!("--mode append {more}"))
    };
    run("a,b,c", "--write matchColumns=position")
        .failure()
        .says(r#"ALTER TABLE "t" ADD COLUMN "c" INTEGER"#);
    run("x,y,z", "--write matchColumns=position").failure().says("the source has 3 columns");
    run("x,y", "--write onNewColumn=add").failure().says("none of the source's columns");
    run("b,a", "--write matchColumns=position").success();
    run("b,a", "").success();
    assert_eq!(target.sql("SELECT * FROM t"), ["1|2", "2|1"]);
}
