//! What an overwrite of files deletes, and what it leaves.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Job, Sandbox, plugin};

/// Writes a Parquet file with these lines under any `name`, as another tool might have.
fn save_parquet(sandbox: &Sandbox, name: &str, csv: &str) {
    sandbox.write("made.csv", csv);
    sandbox.run(["copy", "made.csv", "made.parquet", "--mode", "overwrite"]).success();
    sandbox.write(name, sandbox.read("made.parquet"));
}

fn rows(sandbox: &Sandbox, path: &str) -> Vec<String> {
    sandbox.rows_of(plugin("parquetreader", json!({"path": path})))
}

#[test]
fn copy_replaces_the_data_of_a_folder_and_nothing_else() {
    let sandbox = Sandbox::new();
    let others = ["LICENSE", "notes.txt", "partners/contract.pdf", "parts.csv"];
    for file in others {
        sandbox.write(format!("out/{file}"), "id\n1\n2\n3\n4\n");
    }
    for old in ["data_0.parquet", "000000_0", "day=a/x.snappy.PARQUET"] {
        save_parquet(&sandbox, &format!("out/{old}"), "id\n9\n");
    }
    sandbox.run(["copy", "out/parts.csv", "out/"]).failure().says("is already there");

    let copy = ["copy", "out/parts.csv", "out/", "--mode", "overwrite", "--report", "report.json"];
    sandbox.run(copy).success().says("deleted: 3 old files");
    assert_eq!(sandbox.report()["deleted"]["files"], 3);
    let mut left = sandbox.files("out");
    left.retain(|file| !file.starts_with("part__"));
    assert_eq!(left, others);
    assert_eq!(rows(&sandbox, "out/*.parquet"), ["1", "2", "3", "4"]);
}

#[test]
fn data_in_a_folder_that_is_no_partition_has_two_meanings() {
    let sandbox = Sandbox::new();
    save_parquet(&sandbox, "lake/orders/a.parquet", "id\n9\n");
    sandbox
        .run(["copy", "made.csv", "lake/", "--mode", "overwrite"])
        .failure()
        .says("lake/orders/a.parquet may be data of the target, or of another table");
    assert_eq!(sandbox.all_files("lake"), ["orders/a.parquet"]);
}

#[test]
fn a_source_is_never_deleted_or_replaced() {
    let sandbox = Sandbox::new();
    save_parquet(&sandbox, "lake/a.parquet", "id\n1\n2\n");
    std::os::unix::fs::symlink("lake", sandbox.path("link")).unwrap();
    for (source, target) in
        [("lake/", "lake/"), ("link/a.parquet", "lake/"), ("made.csv", "./made.csv")]
    {
        sandbox
            .run(["copy", source, target, "--where", "id = 1", "--mode", "overwrite"])
            .failure()
            .says("is both a source and old data of the target");
    }
    assert_eq!((sandbox.text("made.csv"), rows(&sandbox, "lake").len()), ("id\n1\n2\n".into(), 2));

    sandbox.write("out/orders.csv", "id\n1\n");
    sandbox.write("out/in/a.csv", "id\n1\n");
    for (source, mode) in [("out/orders.csv", "truncate"), ("out/in", "overwrite")] {
        let writer = json!({"path": "out", "fileName": "orders", "writeMode": mode});
        let reader = plugin("txtfilereader", json!({"path": source}));
        sandbox
            .run_job(&Job::new(reader, plugin("txtfilewriter", writer)))
            .failure()
            .says("a source");
        assert_eq!(sandbox.all_files("out"), ["in/a.csv", "orders.csv"]);
    }
}

#[test]
fn truncate_without_a_file_name_takes_only_part_files() {
    let sandbox = Sandbox::new();
    for file in ["part-00000", "part__old", "partners/contract.pdf", "parts.csv"] {
        sandbox.write(format!("out/{file}"), "old\n");
    }
    let reader =
        plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": "new"}]}));
    let writer = plugin("txtfilewriter", json!({"path": "out", "writeMode": "truncate"}));
    sandbox.run_job(&Job::new(reader, writer).channels(1)).success();
    assert_eq!(sandbox.files("out")[1..], ["partners/contract.pdf", "parts.csv"]);
    assert_eq!(sandbox.lines("out"), ["new", "old", "old"]);
}

#[test]
fn a_backfill_says_what_becomes_of_the_other_partitions() {
    let sandbox = Sandbox::new();
    let copy = |csv: &str, more: &[&str]| {
        sandbox.write("in.csv", csv);
        sandbox.command(["copy", "in.csv", "out/", "--write", "partitionBy=day"]).args(more).run()
    };
    copy("day,v\na,1\nb c,2\n", &[]).success();
    // As DuckDB spells a space.
    fs::rename(sandbox.path("out/day=b c"), sandbox.path("out/day=b%20c")).unwrap();

    copy("day,v\nb c,3\n", &["--mode", "overwrite"])
        .failure()
        .says("the partition day=a would be deleted")
        .says("--mode overwrite-partitions");
    assert_eq!(rows(&sandbox, "out"), ["1|a", "2|b c"]);
    assert_eq!(sandbox.all_files("out").len(), 2);

    copy("day,v\nb c,3\n", &["--mode", "overwrite-partitions"]).success();
    assert_eq!(rows(&sandbox, "out"), ["1|a", "3|b c"]);
    copy("day,v\na,4\nb c,5\nd,6\n", &["--mode", "overwrite"]).success();
    assert_eq!(rows(&sandbox, "out"), ["4|a", "5|b c", "6|d"]);
    copy("day,v\nd,7\n", &["--mode", "overwrite-all"]).success().says("deleted: 3 old files");
    assert_eq!(rows(&sandbox, "out"), ["7|d"]);
}

#[test]
fn partitions_are_overwritten_only_in_a_folder_that_has_the_same_ones() {
    for old in ["out/a.parquet", "out/city=x/a.parquet"] {
        let sandbox = Sandbox::new();
        save_parquet(&sandbox, old, "day,v\na,1\n");
        let copy =
            || sandbox.command(["copy", "made.csv", "out/", "--mode", "overwrite-partitions"]);
        copy().run().failure().says("partitionBy=day");
        copy()
            .args(["--write", "partitionBy=day"])
            .run()
            .failure()
            .says("is not partitioned by day");
        assert_eq!(sandbox.all_files("out").len(), 1);
    }
}

#[test]
fn new_files_keep_the_permissions_of_those_they_replace() {
    let sandbox = Sandbox::new();
    save_parquet(&sandbox, "out/a.parquet", "id\n1\n");
    sandbox.write("private.csv", "id\n0\n");
    sandbox.write("metrics.prom", "");
    for old in ["out/a.parquet", "private.csv", "metrics.prom"] {
        fs::set_permissions(sandbox.path(old), fs::Permissions::from_mode(0o600)).unwrap();
    }
    for target in ["out/", "private.csv"] {
        let copy = ["copy", "made.csv", target, "--mode", "overwrite", "--metrics", "metrics.prom"];
        sandbox.run(copy).success().says("deleted: 1 old file ");
    }
    for new in [&format!("out/{}", sandbox.files("out")[0]), "private.csv", "metrics.prom"] {
        let mode = fs::metadata(sandbox.path(new)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{new}");
    }
    assert_eq!(sandbox.text("private.csv"), "id\n1\n");
}

#[test]
fn the_summary_counts_the_old_rows_of_tables() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "id\n1\n2\n");
    sandbox.write("in/b.csv", "id\n3\n");
    let copy = ["copy", "in/@table.csv", "sqlite://shop.db", "--mode", "overwrite"];
    sandbox.run(copy).success().never_says("deleted");
    sandbox.run(copy).success().says("deleted: 3 old rows");
}

#[test]
fn an_overwrite_that_forgets_the_partitions_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id,day\n1,a\n2,b\n");
    sandbox.run(["copy", "in.csv", "out/", "--write", "partitionBy=day"]).success();
    let copy = |mode| sandbox.run(["copy", "in.csv", "out/", "--where", "id = 1", "--mode", mode]);
    copy("overwrite").failure().says("partitionBy=day");
    assert_eq!(rows(&sandbox, "out"), ["1|a", "2|b"]);
    copy("overwrite-all").success();
    assert_eq!(rows(&sandbox, "out"), ["1|a"]);
}

#[test]
fn a_file_name_does_not_take_in_longer_ones() {
    let sandbox = Sandbox::new();
    for (id, name) in ["orders_archive", "orders_2024", "orders", "orders"].iter().enumerate() {
        sandbox.write("in.csv", format!("id\n{id}\n"));
        let name = format!("fileName={name}");
        sandbox.run(["copy", "in.csv", "out/", "--write", &name, "--mode", "overwrite"]).success();
    }
    assert_eq!(rows(&sandbox, "out"), ["0", "1", "3"]);
}

#[test]
fn two_entries_do_not_write_one_file() {
    let sandbox = Sandbox::new();
    let reader = plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": "a"}]}));
    let writer =
        |path| plugin("parquetwriter", json!({"path": path, "fileName": "x", "singleFile": true}));
    let content = ["out", "./out/"].map(|path| json!({"reader": reader, "writer": writer(path)}));
    let job = Job::new(reader.clone(), writer("out")).set("job.content", json!(content));
    sandbox.run_job(&job.setting("runAllContent", true)).failure().says("x twice");
    assert!(!sandbox.path("out/x").exists());
}

#[test]
fn copy_takes_no_backup_for_data_and_no_pattern_for_a_name() {
    for extra in ["orders.csv.bak", "orders.csv~", ".orders.csv"] {
        let sandbox = Sandbox::new();
        sandbox.write("in/orders.csv", "id\n1\n");
        sandbox.write(format!("in/{extra}"), "id\n1\n");
        sandbox.run(["copy", "in/", "out.parquet"]).failure().says(extra);
        sandbox.run(["copy", "in/orders.csv", "out/*.csv"]).failure().says("is a pattern");
    }
}

#[test]
fn files_that_join_a_folder_get_its_types_or_stop() {
    for more in [&["append"][..], &["overwrite-partitions", "--write", "partitionBy=day"]] {
        let sandbox = Sandbox::new();
        let copy = |row: &str| {
            sandbox.write("in.csv", format!("amount,code,at,day\n{row}\n"));
            sandbox.command(["copy", "in.csv", "out/", "--mode"]).args(more)
        };
        copy("1.50,x,2031-01-02,a").run().success();
        copy("2,7,2031-01-03 00:00:00,b").run().success();
        copy("2.125,x,2031-01-02,c").run().failure().says("--round");
        copy("3,x,2031-01-02 03:04:05,c").run().failure().says("time of day");
        copy("2.125,x,2031-01-02,c").args(["--round"]).run().failure().says("round(amount, 2)");
        let rounded = ["--select", "round(amount, 2) AS amount, code, at, day"];
        copy("2.125,x,2031-01-02,c").args(rounded).run().success();
        assert_eq!(
            rows(&sandbox, "out"),
            ["1.50|x|2031-01-02|a", "2.00|7|2031-01-03|b", "2.13|x|2031-01-02|c"]
        );
    }
}
