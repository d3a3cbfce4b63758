//! `hdfsreader` and `hdfswriter` on remote file systems. Their formats are tested on the local one.

use std::io::Write;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::csv;
use crate::support::{Job, Sandbox, Store, merged, plugin, provided};

fn round_trip(hadoop: Value, folder: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "1,杭州,a\n");
    let hadoop = merged(hadoop, json!({"path": folder, "fileType": "parquet"}));
    let writer = merged(hadoop.clone(), json!({"fileName": "t", "writeMode": "append"}));
    sandbox.run_job(&Job::new(csv("in.csv"), plugin("hdfswriter", writer))).success();
    assert_eq!(sandbox.rows_of(plugin("hdfsreader", hadoop)), ["1|杭州|a"]);
}

fn closed_port() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

#[test]
#[ignore = "needs HDFS; run tests/run"]
fn a_name_service_fails_over_to_the_node_that_answers_needs_hdfs() {
    let store = Store::hdfs();
    let (server, folder) = store.server_and_path();
    let config = json!({
        "dfs.nameservices": "warehouse",
        "dfs.ha.namenodes.warehouse": "nn1, nn2",
        "dfs.namenode.rpc-address.warehouse.nn1": closed_port(),
        "dfs.namenode.rpc-address.warehouse.nn2": server.trim_start_matches("hdfs://"),
        "dfs.client.failover.proxy.provider.warehouse":
            "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
        "dfs.replication": 1,
    });
    round_trip(json!({"defaultFS": "hdfs://warehouse", "hadoopConfig": config}), folder);
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn s3a_takes_hadoops_keys_needs_minio() {
    let store = Store::minio();
    let config = json!({
        "fs.s3a.endpoint": store.setting("endpoint"),
        "fs.s3a.access.key": store.setting("accessId"),
        "fs.s3a.secret.key": store.setting("accessKey"),
        "fs.s3a.path.style.access": true,
    });
    round_trip(
        json!({"defaultFS": "s3a://lake", "hadoopConfig": config}),
        store.server_and_path().1,
    );
}

#[test]
fn a_name_node_that_is_down_or_silent_is_named() {
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    for (address, message) in
        [(closed_port(), "NameNode"), (silent.local_addr().unwrap().to_string(), "timeout")]
    {
        let url = format!("hdfs://{address}");
        let config = json!({"dfs.client.failover.max.attempts": 1, "dfs.client.socket-timeout": 0});
        let reader = json!({"defaultFS": url, "path": "/t", "fileType": "orc", "timeout": 1500, "hadoopConfig": config});
        let job = Job::new(plugin("hdfsreader", reader), plugin("streamwriter", json!({})));
        sandbox.run_job(&job).failure().says(&format!("cannot read {url}/t")).says(message);
    }
}

#[test]
#[ignore = "needs HDFS; run tests/run"]
fn a_file_is_refused_until_its_writer_has_closed_it_needs_hdfs() {
    const ROWS: usize = 8 << 10;
    let (sandbox, store) = (Sandbox::new(), Store::hdfs());
    let mut writer = Command::new("java")
        .args(["-cp", &provided("TEST_HDFS_CLASS_PATH"), "org.apache.hadoop.fs.FsShell"])
        .args(["-Ddfs.blocksize=64m", "-appendToFile", "-", &format!("{}/log.csv", store.url)])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    // More than Hadoop's client queues, so the DataNode has some of it afterwards.
    let mut input = writer.stdin.take().unwrap();
    input.write_all(format!("1,{}\n", "a".repeat(1000)).repeat(ROWS).as_bytes()).unwrap();

    let reader = store.plugin("txtfilereader", json!({"column": ["*"]}));
    for reader in [reader.clone(), store.plugin("jsonfilereader", json!({}))] {
        let job = Job::new(reader, plugin("streamwriter", json!({})));
        sandbox.run_job(&job).failure().says("log.csv").says("still open for writing");
    }
    drop(input);
    assert!(writer.wait().unwrap().success());
    assert_eq!(sandbox.rows_of(reader).len(), ROWS);
}
