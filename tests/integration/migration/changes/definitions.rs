//! Sources whose tables are altered.

use super::{Capture, Db, assert_same, from_each_source};

const ALL: &str = "SELECT * FROM t ORDER BY id";

fn loaded(source: &Db, target: &Db) -> Capture {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a int); INSERT INTO t VALUES (1, 1), (2, 2)");
    let capture = Capture::new(source, target);
    capture.catch_up();
    capture
}

from_each_source!(new_columns_are_followed_with_their_defaults);

fn new_columns_are_followed_with_their_defaults(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    source.sql(
        "INSERT INTO t VALUES (3, 3); ALTER TABLE t ADD b varchar(5); CREATE INDEX by_a ON t (a);
         INSERT INTO t VALUES (4, 4, 'x')",
    );
    capture.catch_up();
    assert_eq!(target.sql(ALL), ["1|1|NULL", "2|2|NULL", "3|3|NULL", "4|4|x"]);
    // The catalogue no longer shows the default that the old rows have got.
    source.sql("ALTER TABLE t ADD c int DEFAULT 7; ALTER TABLE t ALTER COLUMN c DROP DEFAULT");
    capture.run("").success().says("loaded again");
    assert_eq!(target.sql("SELECT sum(c) FROM t"), ["28"]);
}

from_each_source!(other_changes_stop_the_job_and_name_the_way_out);

fn other_changes_stop_the_job_and_name_the_way_out(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    let retype = match source {
        Db::Postgres(_) => "ALTER TABLE t ALTER b TYPE varchar(9)",
        _ => "ALTER TABLE t MODIFY b varchar(9)",
    };
    for change in ["ALTER TABLE t RENAME COLUMN a TO b", retype, "ALTER TABLE t DROP COLUMN b"] {
        let before = target.sql(ALL);
        source.sql(&format!("{change}; UPDATE t SET id = id + 10"));
        capture.run("").failure().says("drop its copy");
        assert_eq!(target.sql(ALL), before);
        target.sql("DROP TABLE t");
        capture.run("").success();
        assert_same(source, target, ALL);
    }
}

from_each_source!(a_table_that_was_made_anew_is_loaded_again);

fn a_table_that_was_made_anew_is_loaded_again(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    source.sql(
        "CREATE TABLE ghost (id int PRIMARY KEY, a int); INSERT INTO ghost VALUES (5, 5);
         DROP TABLE t; ALTER TABLE ghost RENAME TO t",
    );
    capture.run("").success();
    assert_eq!(target.sql(ALL), ["5|5"]);
    source.sql("ALTER TABLE t DROP COLUMN a; ALTER TABLE t ADD a int");
    capture.run("").success();
    assert_eq!(target.sql(ALL), ["5|NULL"]);
}

from_each_source!(a_dropped_table_stops_the_job);

fn a_dropped_table_stops_the_job(source: &Db, target: &Db) {
    let capture = loaded(source, target);
    source.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)");
    capture.run("").success();
    assert_eq!(target.sql("SELECT id FROM u"), ["1"]);
    source.sql("DROP TABLE u; DELETE FROM t WHERE id = 1");
    capture.run("").failure().says("is gone").says("--restart");
    capture.run("--restart").success();
    capture.catch_up();
    assert_same(source, target, ALL);
}

from_each_source!(the_cutover_stops_for_defaults_and_constraints_that_have_changed);

fn the_cutover_stops_for_defaults_and_constraints_that_have_changed(source: &Db, target: &Db) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 1, b int, CONSTRAINT one_b UNIQUE (b));
         INSERT INTO t VALUES (1, 1, 1)",
    );
    let capture = Capture::new(source, target);
    capture.catch_up();
    source.sql("ALTER TABLE t ALTER COLUMN a SET DEFAULT 2; ALTER TABLE t DROP CONSTRAINT one_b");
    for _ in 0..2 {
        capture.run("").success().says("has gained the default 2 of a");
    }
    capture.run("--cutover").failure().says("has lost the unique index").says("--restart");
    capture.run("--cutover --restart").success().never_says("loaded again");
}
