//! Which files a path stands for, and the folders that are not plain files.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Job, Run, Sandbox, Store, plugin};

/// For each kind of table, a file of its metadata and one of its data.
const TABLES: [(&str, &str, &str); 6] = [
    ("Delta", "_delta_log/00000000000000000000.json", "day=1/a.jsonl"),
    ("Hudi", ".hoodie/hoodie.properties", "2031/01/a.jsonl"),
    ("Iceberg", "metadata/00001-5f2b.metadata.json", "data/day=1/a.jsonl"),
    ("Paimon", "snapshot/snapshot-1", "bucket-0/a.jsonl"),
    ("Hive", "day=1/delete_delta_0000002_0000002_0000/bucket_00000", "day=1/a.jsonl"),
    ("Hive", "base_0000002/000000_0", "delta_0000001_0000001_0000/a.jsonl"),
];

const ROW: &str = "{\"id\": 1}\n";

fn print(sandbox: &Sandbox, reader: Value) -> Run {
    sandbox.run_job(&Job::new(reader, plugin("streamwriter", json!({}))))
}

fn json_at(path: impl Into<Value>) -> Value {
    plugin("jsonfilereader", json!({"path": path.into()}))
}

#[test]
fn a_lake_table_is_refused_by_name_from_every_side() {
    for (kind, metadata, data) in TABLES {
        let sandbox = Sandbox::new();
        sandbox.write(format!("lake/t/{metadata}"), "{}");
        sandbox.write(format!("lake/t/{data}"), ROW);
        sandbox.write("lake/plain/b.json", ROW);
        let inner = format!("lake/t/{}", data.rsplit_once('/').unwrap().0);
        symlink(&inner, sandbox.path("link")).unwrap();
        for path in ["lake/t", "lake", &inner, &format!("{inner}/*"), "lake/*.jsonl", "link"] {
            print(&sandbox, json_at(path)).failure().says(&format!("{kind} table"));
        }
        print(&sandbox, plugin("txtfilereader", json!({"path": "lake/t"}))).failure().says(kind);
        for path in [&format!("lake/t/{data}"), "lake/plain", "lake/*b.json"] {
            assert_eq!(sandbox.rows_of(json_at(path)), ["1"], "{kind}: {path}");
        }

        let before = sandbox.all_files("lake");
        let writer = plugin("parquetwriter", json!({"path": inner, "writeMode": "overwrite"}));
        sandbox.run_job(&Job::new(json_at("lake/plain"), writer)).failure().says(kind);
        assert_eq!(sandbox.all_files("lake"), before);
    }
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_lake_table_in_a_bucket_is_refused_needs_minio_needs_python() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    for (index, (_, metadata, data)) in TABLES.iter().enumerate() {
        sandbox.write(format!("lake/{index}/{metadata}"), "{}");
        sandbox.write(format!("lake/{index}/{data}"), ROW);
    }
    store.upload(&sandbox, "lake");
    for (index, (kind, _, data)) in TABLES.iter().enumerate() {
        for folder in ["", data.rsplit_once('/').unwrap().0] {
            let path = format!("{}/{index}/{folder}", store.url);
            print(&sandbox, store.plugin("jsonfilereader", json!({"path": path})))
                .failure()
                .says(kind);
        }
    }
}

#[test]
fn a_hidden_file_that_looks_like_data_is_not_passed_over() {
    for hidden in ["in/_b.jsonl", "in/.b.jsonl"] {
        let sandbox = Sandbox::new();
        for name in ["in/a.jsonl", hidden, "in/._a.jsonl", "in/_SUCCESS", "in/_temporary/c.jsonl"] {
            sandbox.write(name, ROW);
        }
        print(&sandbox, json_at("in")).failure().says(hidden);
        assert_eq!(sandbox.rows_of(json_at(["in", hidden])), ["1", "1"]);
        assert_eq!(sandbox.rows_of(json_at(hidden.replace("jsonl", "*"))), ["1"]);
        assert_eq!(sandbox.rows_of(json_at("in/a*")), ["1"]);
    }
}

#[test]
fn a_broken_link_or_one_that_leads_back_up_stops_the_job() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.jsonl", ROW);
    symlink("unmounted/b.jsonl", sandbox.path("in/b.jsonl")).unwrap();
    print(&sandbox, json_at("in")).failure().says("in/b.jsonl").says("broken link");
    assert_eq!(sandbox.rows_of(json_at("in/a*")), ["1"]);
    symlink(".", sandbox.path("in/again")).unwrap();
    print(&sandbox, json_at("in/a*")).failure().says("32 folders deep");
}
