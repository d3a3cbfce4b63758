//! Each way of writing a table in a folder.

use serde_json::json;

use super::{FOLDER, ORDERS, copying, load, metadata, rows, script};
use crate::support::{Job, Postgres, Sandbox, plugin};

#[test]
#[ignore = "needs readers of Iceberg; run tests/run"]
fn three_readers_agree_after_every_mode_needs_iceberg() {
    let sandbox = Sandbox::new();
    let steps = [
        (
            "1,杭州,2031-01-02\n2,,2031-01-03\n",
            "--write partitionBy=month(day),city --write primaryKey=id --verify",
        ),
        ("3,a/b,1969-12-31\n", "--mode append"),
        ("4,杭州,2031-01-09\n", "--mode overwrite-partitions --verify"),
        ("2,x,2031-02-01\n5,,\n2,y,2031-03-01\n", "--mode upsert"),
        ("9,z,2031-01-01\n", "--mode overwrite --verify"),
    ];
    let mut all = String::new();
    for (step, (lines, flags)) in steps.into_iter().enumerate() {
        // Each step has a table of its own, since the readers are slow to start.
        for later in step..steps.len() {
            load(&sandbox, &format!("id,city,day\n{lines}"), &format!("{ORDERS}{later}"), flags)
                .success();
        }
        all += &format!(
            "agreed('{FOLDER}{step}', 'id, city, day', \"day >= '2031-01-03' AND id < 9\")\n"
        );
    }
    let expected = [
        "1|杭州|2031-01-02, 2|NULL|2031-01-03, 1 of 2",
        "1|杭州|2031-01-02, 2|NULL|2031-01-03, 3|a/b|1969-12-31, 1 of 3",
        "2|NULL|2031-01-03, 3|a/b|1969-12-31, 4|杭州|2031-01-09, 2 of 3",
        "2|y|2031-03-01, 3|a/b|1969-12-31, 4|杭州|2031-01-09, 5|NULL|NULL, 2 of 4",
        "9|z|2031-01-01, 0 of 1",
    ];
    assert_eq!(script(&sandbox, &all).join(", "), expected.join(", "));
}

const EVERY_TYPE: &str = r#"
import datetime as dt, decimal, uuid, pyarrow.parquet as pq
D, long = decimal.Decimal, "杭" * 40
pq.write_table(pa.table({
    "id": pa.array([1, -2**31, 34], pa.int32()),
    "big": [2**63 - 1, None, -5],
    "flag": [True, False, None],
    "single": pa.array([0.1, float("nan"), None], pa.float32()),
    "ratio": [-0.0, 1e300, None],
    "price": pa.array([D("-1.50"), D("14.20"), None], pa.decimal128(9, 2)),
    "wide": pa.array([D("-1e27"), D("0.0000000001"), None], pa.decimal128(38, 10)),
    "day": [dt.date(1969, 12, 31), dt.date(2031, 1, 2), None],
    "clock": [dt.time(0, 0, 1, 5), None, dt.time(23)],
    "wall": [dt.datetime(1969, 12, 31, 23, 59, 59, 999999), dt.datetime(2031, 1, 2, 3), None],
    "moment": pa.array([0, -1, None], pa.timestamp("us", "UTC")),
    "note": [long + "a", "", None],
    "raw": [b"\xff" * 20, b"\x00", None],
    "key": pa.array([uuid.UUID(int=2**127 + 5).bytes, uuid.UUID(int=7).bytes, None], pa.uuid()),
    "tags": [["a", None], [], None],
    "who": pa.array([{"n": 1, "at": {"p": D("1.5")}}, {"n": None, "at": None}, None]),
    "more": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int64())),
}), "in.parquet")
"#;

#[test]
#[ignore = "needs readers of Iceberg; run tests/run"]
fn every_type_and_transform_is_what_pyiceberg_takes_it_for_needs_iceberg() {
    let sandbox = Sandbox::new();
    script(&sandbox, EVERY_TYPE);
    let specs = [
        "",
        "flag,single,price,wide,day,clock,wall,moment,note,raw",
        "bucket(7,id),bucket(7,big),bucket(7,price),bucket(7,day),bucket(7,moment),bucket(7,note),bucket(7,key),bucket(7,raw)",
        "truncate(10,big),truncate(50,price),truncate(2,note),truncate(3,raw),year(day),day(wall),hour(moment)",
    ];
    for (number, spec) in specs.into_iter().enumerate() {
        let flags =
            if spec.is_empty() { String::new() } else { format!("--write partitionBy={spec}") };
        copying(&sandbox, "in.parquet", &format!("{ORDERS}{number}"), &flags)
            .args(["--verify"])
            .run()
            .success();
        assert_eq!(
            rows(&sandbox, &format!("{ORDERS}{number}"), &[]),
            rows(&sandbox, "in.parquet", &[])
        );
    }
    copying(&sandbox, "in.parquet", ORDERS, "--write partitionBy=truncate(10,id)")
        .run()
        .failure()
        .says("out of the range");
    let checks = format!(
        r#"
        import pyarrow.parquet as pq
        source = texts(pq.read_table("in.parquet"))
        for number in range(4):
            folder = f"{FOLDER}{{number}}"
            found = table(folder)
            assert texts(found.scan().to_arrow()) == source, (number, texts(found.scan().to_arrow()), source)
            assert texts(duck.sql(f"FROM iceberg_scan('{{folder}}')").to_arrow_table()) == source, number
            for task in found.scan().plan_files():
                row = pq.read_table(task.file.file_path[7:]).to_pylist()[0]
                for at, field in enumerate(found.spec().fields):
                    column = found.schema().find_field(field.source_id)
                    if field.name != column.name:
                        own = field.transform.transform(column.field_type)(row[column.name])
                        assert own == task.file.partition[at], (field, own, task.file.partition)
            for condition in ["price < 0", "note > '{long}'", "big = -5", "day < '1970-01-01'", "wide < 0"]:
                agreed(folder, "id", condition)
        "#,
        long = "杭".repeat(40)
    );
    assert_eq!(script(&sandbox, &checks).iter().filter(|line| *line == "1 of 3").count(), 20);
}

#[test]
#[ignore = "needs readers of Iceberg; run tests/run"]
fn columns_are_added_and_widened_in_the_commit_of_their_rows_needs_iceberg() {
    let sandbox = Sandbox::new();
    let select = |columns: &str, flags| {
        copying(&sandbox, "in.csv", ORDERS, flags).args(["--select", columns]).run()
    };
    sandbox.write("in.csv", "id\n1\n");
    select(
        "CAST(id AS int) AS id, CAST(1.5 AS decimal(4,1)) AS price",
        "--write partitionBy=bucket(2,id)",
    )
    .success();
    let wider = "id + 5000000000 AS id, CAST(12345678901.5 AS decimal(20,1)) AS price, 'x' AS note";
    select(wider, "--mode append").failure().says("dirty");
    select(wider, "--mode append --write createTable=false").failure().says("no column `note`");
    assert_eq!(metadata(&sandbox)["schemas"].as_array().unwrap().len(), 1);
    select(wider, "--mode append --write widenColumns=true").success();
    select("id + 1 AS \"ID\"", "--mode append").success();
    assert_eq!(
        script(&sandbox, &format!("agreed('{FOLDER}', 'id, price, note', 'id = 1')")),
        ["1|1.5|NULL", "2|NULL|NULL", "5000000001|12345678901.5|x", "1 of 3"]
    );
}

#[test]
fn an_upsert_rewrites_only_the_files_that_have_its_keys() {
    let sandbox = Sandbox::new();
    for lines in ["1,a\n9,a\n", "2,b\n8,b\n", "20,c\n"] {
        load(&sandbox, &format!("id,note\n{lines}"), ORDERS, "--mode append --write primaryKey=id")
            .success();
    }
    for _ in 0..2 {
        load(&sandbox, "id,note\n8,new\n5,first\n5,last\n", ORDERS, "--mode upsert").success();
        assert_eq!(rows(&sandbox, ORDERS, &[]), ["1,a", "2,b", "20,c", "5,last", "8,new", "9,a"]);
    }
    assert_eq!(metadata(&sandbox)["snapshots"][3]["summary"]["deleted-data-files"], "1");
    load(&sandbox, "id,note\n,x\n", ORDERS, "--mode upsert").failure().says("may not be null");
    load(&sandbox, "id\n1\n", ORDERS, "--mode upsert").failure().says("an upsert would empty");
    load(&sandbox, "id\n1\n", "iceberg+file://lake?table=new", "--mode upsert")
        .failure()
        .says("needs a key");
    for _ in 0..2 {
        load(&sandbox, "id,\" a\"\n30,x\n", ORDERS, "--mode append").success();
    }
    load(&sandbox, "id,note\n1,a\n", ORDERS, "").failure().says("has rows already");
    load(&sandbox, "id\n1\n", &format!("{ORDERS}.data"), "")
        .failure()
        .says("would lie within the table");
    load(&sandbox, "id\n1\n", "iceberg+file://lake?table=shop.a/b", "")
        .failure()
        .says("cannot be the name of a folder");
}

#[test]
fn a_job_of_addax_goes_by_position_and_truncates() {
    let sandbox = Sandbox::new();
    load(&sandbox, "id,note\n1,a\n", ORDERS, "").success();
    sandbox.write("next.csv", "7,b\n");
    let writer = json!({"tableName": "shop.orders", "catalogType": "hadoop", "warehouse": "lake", "writeMode": "truncate", "batchSize": 9});
    let job = |column| {
        Job::new(
            plugin("txtfilereader", json!({"path": "next.csv", "column": column})),
            plugin("icebergwriter", writer.clone()),
        )
    };
    sandbox
        .run_job(&job(json!([{"index": 0, "type": "long"}, {"index": 1, "type": "string"}])))
        .success();
    assert_eq!(
        (rows(&sandbox, ORDERS, &[]), &sandbox.report()["deleted"]["rows"]),
        (vec!["7,b".to_owned()], &json!(1))
    );
    sandbox.run(["verify", "job.json"]).success();
    let swapped = json!([{"index": 1, "name": "note", "type": "string"}, {"index": 0, "name": "id", "type": "long"}]);
    sandbox.run_job(&job(swapped)).failure().says("set `matchColumns` to `name`");
}

#[test]
fn a_condition_passes_over_files_and_a_snapshot_shows_the_past() {
    let sandbox = Sandbox::new();
    load(
        &sandbox,
        "id,day\n1,2031-01-01\n2,2031-02-01\n",
        ORDERS,
        "--write partitionBy=month(day)",
    )
    .success();
    let (first, old_files) = (
        metadata(&sandbox)["current-snapshot-id"].clone(),
        sandbox.files(&format!("{FOLDER}/data")),
    );
    load(&sandbox, "id,day,more\n3,2031-02-02,x\n4,2031-03-01,y\n", ORDERS, "--mode append")
        .success();
    assert_eq!(
        rows(&sandbox, &format!("{ORDERS}&snapshotId={first}"), &[]),
        ["1,2031-01-01", "2,2031-02-01"]
    );
    assert_eq!(rows(&sandbox, ORDERS, &["--where", "id % 2 = 0", "--select", "id"]), ["2", "4"]);
    for name in old_files {
        std::fs::remove_file(
            sandbox.path(FOLDER).join("data").join(name.rsplit('/').next().unwrap()),
        )
        .unwrap();
    }
    for condition in [
        "day > '2031-02-01'",
        "id IN (3, 4)",
        "id > 2.5",
        "day >= '2031-02-01 10:00:00'",
        "NOT (id <= 2) AND day IS NOT NULL",
    ] {
        assert_eq!(
            rows(&sandbox, ORDERS, &["--where", condition, "--read", "column=id"]),
            ["3", "4"],
            "{condition}"
        );
    }
    copying(&sandbox, ORDERS, "-", "").run().failure();
}

#[test]
fn an_incremental_read_gives_each_new_row_once_or_stops() {
    let (sandbox, copy) = (Sandbox::new(), "iceberg+file://lake?table=shop.copy");
    let follow =
        |target, flags| copying(&sandbox, ORDERS, target, flags).args(["--incremental"]).run();
    for id in 1..4 {
        load(
            &sandbox,
            &format!("id,note\n{id},a\n"),
            ORDERS,
            "--mode append --write primaryKey=id",
        )
        .success();
        follow(copy, "").success();
        // The table itself has the watermark.
        std::fs::remove_dir_all(sandbox.path(crate::support::STATE)).unwrap();
        follow(copy, "").success();
    }
    assert_eq!(rows(&sandbox, copy, &[]), ["1,a", "2,a", "3,a"]);
    load(&sandbox, "id,note\n2,b\n", ORDERS, "--mode upsert").success();
    for flags in ["", "--restart"] {
        follow(copy, flags).failure().says("have been changed or deleted");
    }
    follow(copy, "--mode upsert").success().says("1 read");
    assert_eq!(rows(&sandbox, copy, &[]), ["1,a", "2,b", "3,a"]);
    let latest = format!("{FOLDER}/metadata/v4.metadata.json");
    sandbox.write(&latest, sandbox.text(&latest).replace(r#""note""#, r#""remark""#));
    follow(copy, "").failure().says("`note` has been renamed to `remark`");
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_whole_database_goes_in_and_comes_back_with_its_keys_needs_postgres() {
    let (sandbox, source, target) = (Sandbox::new(), Postgres::new(), Postgres::new());
    source.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, price numeric(9,2), at timestamptz, key uuid, tags text[], doc jsonb, changed int);
         INSERT INTO orders VALUES (1, -0.5, '2031-01-02 03:04:05.6+00', gen_random_uuid(), '{a,NULL}', '[1]', 1), (2, NULL, NULL, NULL, NULL, NULL, 2);
         CREATE SCHEMA old; CREATE TABLE old.empty (note text)",
    );
    let lake = "iceberg+file://lake";
    copying(&sandbox, &source.copy_url(), lake, "--verify").run().success();
    for change in [
        "UPDATE orders SET price = 7, changed = 3 WHERE id = 2",
        "INSERT INTO orders (id, changed) VALUES (3, 4)",
    ] {
        source.sql(change);
        copying(
            &sandbox,
            &format!("{}?table=orders", source.copy_url()),
            lake,
            "--incremental changed",
        )
        .run()
        .success();
    }
    copying(&sandbox, lake, &target.copy_url(), "--verify").run().success();
    for query in [
        "SELECT * FROM orders ORDER BY id",
        "SELECT count(*) FROM old.empty",
        "SELECT count(*) FROM pg_index WHERE indrelid = 'orders'::regclass",
    ] {
        assert_eq!(target.sql(query), source.sql(query));
    }
}
