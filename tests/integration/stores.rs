//! Whole jobs on every store. What a store must do is tested beside the stores.

mod gateway;
mod hdfs;
mod outages;
mod requests;
mod s3;
mod security;
mod transfer;

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, Store, plugin};

pub fn csv(path: &str) -> Value {
    let column = json!([
        {"index": 0, "name": "id", "type": "long"},
        {"index": 1, "name": "note", "type": "string"},
        {"index": 2, "name": "k", "type": "string"},
    ]);
    plugin("txtfilereader", json!({"path": path, "column": column}))
}

/// Saves rows that do not compress, of about 40 bytes each, and gives them as `rows_of` would.
pub fn save_noise(sandbox: &Sandbox, name: &str, rows: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(rows as u64);
    let mut lines: Vec<_> =
        (0..rows).map(|id| format!("{id}|{:x}|k{}", random.u128(..), id % 2)).collect();
    sandbox.write(name, lines.join("\n").replace('|', ","));
    lines.sort();
    lines
}

pub fn every_format_replaces_its_partitions_only_on_success(store: &Store) {
    let sandbox = Sandbox::new();
    sandbox.write("old.csv", "1,old,a/b\n2,old,..\n3,old,5%\n");
    sandbox.write("new.csv", "4,杭州,a/b\n5,new,09:30\n");
    sandbox.write("bad/1.csv", "6,lost,a/b\n");
    sandbox.write("bad/2.csv", "7,lost,x=1\nseven,lost,x=1\n");
    for format in ["parquet", "orc", "jsonfile", "txtfile"] {
        let path = format!("{}/{format}", store.url);
        let load = |source: &str| {
            let mut options = json!({"path": path, "partitionBy": ["k"], "writeMode": "overwritePartitions", "successFile": true});
            if format == "txtfile" {
                options["header"] = true.into();
            }
            let job = Job::new(csv(source), store.plugin(&format!("{format}writer"), options));
            sandbox.run_job(&job.channels(1).setting("errorLimit.record", 0))
        };
        load("old.csv").success();
        load("new.csv").success();
        assert_eq!(sandbox.report()["partitions"], json!(["k=09%3A30", "k=a%2Fb"]));
        assert!(sandbox.report()["files"][0]["path"].as_str().unwrap().starts_with(&path));
        load("bad").failure().says("errorLimit");
        let rows = sandbox.rows_of(store.plugin(&format!("{format}reader"), json!({"path": path})));
        assert_eq!(rows, ["2|old|..", "3|old|5%", "4|杭州|a/b", "5|new|09:30"], "{format}");
    }
}

pub fn large_files_are_cut_and_come_back_whole(store: &Store) {
    let sandbox = Sandbox::new();
    let rows = save_noise(&sandbox, "in.csv", 1_000_000);
    for format in ["parquet", "orc"] {
        let path = format!("{}/{format}", store.url);
        let options = json!({"path": path, "singleFile": true, "compress": "none"});
        let job = Job::new(csv("in.csv"), store.plugin(&format!("{format}writer"), options));
        sandbox.job_command(&job.channels(1)).args(["--memory", "32MiB"]).run().success();
        assert!(
            sandbox.rows_of(store.plugin(&format!("{format}reader"), json!({"path": path})))
                == rows
        );
    }
}

macro_rules! on_each_store {
    ($($module:ident: $name:literal),*) => {$(
        mod $module {
            use super::*;

            #[test]
            #[ignore = "needs a server; run tests/run"]
            fn every_format_replaces_its_partitions() {
                every_format_replaces_its_partitions_only_on_success(&Store::on($name));
            }

            #[test]
            #[ignore = "needs a server; run tests/run"]
            fn large_files_come_back_whole() {
                large_files_are_cut_and_come_back_whole(&Store::on($name));
            }
        }
    )*};
}

on_each_store!(needs_minio: "minio", needs_hdfs: "hdfs", needs_sshd: "sshd", needs_vsftpd: "vsftpd");
