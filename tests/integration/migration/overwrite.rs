//! Overwriting shows readers the old rows or the new, and keeps all that belongs to the table.

use super::{Db, copy, copy_command, on_each_server, with_databases};
use crate::support::Sandbox;

fn numbers(count: usize) -> String {
    (1..=count).fold("id,name\n".to_owned(), |text, id| text + &format!("{id},name {id}\n"))
}

on_each_server!(readers_see_old_or_new_and_a_failure_leaves_the_old);

fn readers_see_old_or_new_and_a_failure_leaves_the_old(target: &Db) {
    target.sql(
        "CREATE TABLE t (id int PRIMARY KEY, name varchar(20) NOT NULL, kept int DEFAULT 4); CREATE INDEX by_name ON t (name);
         INSERT INTO t VALUES (1, 'old', 0), (-1, 'old', 0); CREATE VIEW v AS SELECT * FROM t",
    );
    let (sandbox, url, count) = (Sandbox::new(), target.table("t"), "SELECT COUNT(*) FROM v");
    for (text, cause) in [(numbers(3) + "2,again\n", "dirty"), (numbers(0), "--allow-empty")] {
        sandbox.write("in.csv", text);
        copy(&sandbox, "in.csv", &url, "--mode overwrite").failure().says(cause);
        assert_eq!([target.sql(count), target.tables()], [["2"], ["t"]]);
    }

    sandbox.write("in.csv", numbers(20_000));
    let mut running =
        copy_command(&sandbox, "in.csv", &url, "--mode overwrite --verify --max-rate 400KiB")
            .spawn();
    running.wait_until("the new rows show", |_| {
        let seen = target.sql(count);
        assert!(seen == ["2"] || seen == ["20000"], "{seen:?}");
        seen != ["2"]
    });
    running.wait().success();
    assert_eq!(target.sql("SELECT * FROM v WHERE id < 2"), ["1|name 1|4"]);
    assert_eq!([target.tables(), target.indexes("t")], [["t"], ["name|0"]]);
}

on_each_server!(rows_that_others_refer_to_are_never_cascaded_away);

fn rows_that_others_refer_to_are_never_cascaded_away(target: &Db) {
    target.sql(
        "CREATE TABLE t (id int PRIMARY KEY, name varchar(20)); INSERT INTO t VALUES (3, 'old');
         CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE); INSERT INTO child VALUES (3)",
    );
    let (sandbox, joined) = (Sandbox::new(), "SELECT name FROM child JOIN t USING (id)");
    sandbox.write("in.csv", numbers(2));
    copy(&sandbox, "in.csv", &target.table("t"), "--mode overwrite")
        .failure()
        .says("the old rows stay");
    assert_eq!(target.sql(joined), ["old"]);
    sandbox.write("in.csv", numbers(3));
    copy(&sandbox, "in.csv", &target.table("t"), "--mode overwrite").success();
    assert_eq!([target.sql(joined), target.foreign_keys()], [["name 3"], ["child|t"]]);
    assert_eq!(target.tables(), ["child", "t"]);
}

with_databases!(grants_stay_and_what_would_keep_rows_is_refused: needs_postgres(postgres));

fn grants_stay_and_what_would_keep_rows_is_refused(target: &Db) {
    let Db::Postgres(server) = target else { unreachable!() };
    let (sandbox, user) = (Sandbox::new(), server.role("reader", ""));
    target.sql(&format!(
        "CREATE TABLE t (id int, name text); GRANT SELECT ON t TO {}; CREATE VIEW v AS TABLE t",
        user.user
    ));
    sandbox.write("in.csv", numbers(1));
    copy(&sandbox, "in.csv", &target.table("t"), "--mode overwrite").success();
    assert_eq!(user.sql("TABLE t"), ["1|name 1"]);
    copy(&sandbox, "in.csv", &target.table("v"), "--mode overwrite").failure().says("is a view");
    target.sql("CREATE RULE keep AS ON DELETE TO t DO INSTEAD NOTHING");
    copy(&sandbox, "in.csv", &target.table("t"), "--mode overwrite")
        .failure()
        .says("the rule keep")
        .never_says("task");
}

with_databases!(a_table_without_transactions_is_refused: needs_mariadb(mariadb));

fn a_table_without_transactions_is_refused(target: &Db) {
    target.sql("CREATE TABLE t (id int, name text) ENGINE = MyISAM");
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", numbers(1));
    copy(&sandbox, "in.csv", &target.table("t"), "--mode overwrite")
        .failure()
        .says("has no transactions");
}
