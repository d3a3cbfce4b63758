//! Servers that go away for a while, throttle, or lie behind a slow link.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::json;

use super::gateway::{Gateway, Request};
use super::{csv, save_noise};
use crate::support::{Job, Postgres, Run, Sandbox, Store, link_with_outage, plugin, slow_link};

/// With pauses between a task's attempts that would outlast no outage.
fn run_patiently(sandbox: &Sandbox, job: Job) -> Run {
    let job = job.channels(2).set("core.container.task.failOver.retryIntervalInMsec", 1);
    sandbox.job_command(&job).args(["--outage-timeout", "300"]).run()
}

/// The same store, through a `link` to its port.
fn behind(store: &Store, link: fn(u16) -> u16) -> Store {
    let place = store.storage["endpoint"].as_str().unwrap_or(store.server_and_path().0);
    let (host, port) = place.rsplit_once(':').unwrap();
    let moved = format!("{host}:{}", link(port.parse().unwrap()));
    match store.storage["endpoint"].is_string() {
        true => store.with(json!({"endpoint": moved})),
        false => Store { url: store.url.replace(place, &moved), ..store.clone() },
    }
}

fn outlasts_an_outage(store: &Store) {
    let sandbox = Sandbox::new();
    let rows = save_noise(&sandbox, "in.csv", 200_000);
    let writer =
        behind(store, link_with_outage).plugin("txtfilewriter", json!({"fieldDelimiter": "|"}));
    // Either the request is tried again or, if it is never answered, its task runs again.
    run_patiently(&sandbox, Job::new(csv("in.csv"), writer)).success().says(" again");

    let options = json!({"column": ["*"], "fieldDelimiter": "|"});
    let reader = behind(store, link_with_outage).plugin("txtfilereader", options);
    let writer = plugin("txtfilewriter", json!({"path": "out", "fieldDelimiter": "|"}));
    run_patiently(&sandbox, Job::new(reader, writer)).success().says(" again");
    assert!(sandbox.lines("out") == rows);
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_store_that_restarts_is_waited_for_needs_minio() {
    outlasts_an_outage(&Store::minio());
}

#[test]
#[ignore = "needs rclone; run tests/run"]
fn a_server_that_restarts_is_waited_for_needs_rclone() {
    outlasts_an_outage(&Store::on("rclone"));
}

#[test]
#[ignore = "needs PostgreSQL; run tests/run"]
fn a_database_that_restarts_is_waited_for_needs_postgres() {
    let (sandbox, server) = (Sandbox::new(), Postgres::new());
    let rows = save_noise(&sandbox, "in.csv", 200_000);
    server.sql("CREATE TABLE t (id int, note text, k text)");
    let writer = server.at(link_with_outage(server.port.parse().unwrap())).writer("t", json!({}));
    run_patiently(&sandbox, Job::new(csv("in.csv"), writer)).success().says("trying again");
    assert!(sandbox.rows_of(server.reader("t", json!({}))) == rows);
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn throttling_from_the_first_request_on_is_waited_out_needs_minio() {
    let (sandbox, store, start) = (Sandbox::new(), Store::minio(), OnceLock::new());
    let rows = save_noise(&sandbox, "in.csv", 10);
    let gateway = Gateway::start(&store, move |_, _| {
        (start.get_or_init(Instant::now).elapsed() < Duration::from_secs(8))
            .then_some((503, "SlowDown"))
    });
    let writer = store.with(json!({"endpoint": gateway.url})).plugin("parquetwriter", json!({}));
    run_patiently(&sandbox, Job::new(csv("in.csv"), writer)).success().says("503");
    assert_eq!(sandbox.rows_of(store.plugin("parquetreader", json!({}))), rows);
}

#[test]
#[ignore = "needs MinIO; run tests/run"]
fn a_part_may_take_longer_than_the_timeout_while_it_moves_needs_minio() {
    let (sandbox, store) = (Sandbox::new(), Store::minio());
    let rows = save_noise(&sandbox, "in.csv", 150_000);
    let gateway = Gateway::start(&store, |_, _| None);
    let slow = behind(&store.with(json!({"endpoint": gateway.url, "timeout": 2000})), slow_link);
    let writer = slow.plugin("txtfilewriter", json!({"singleFile": true, "fileName": "f"}));
    run_patiently(&sandbox, Job::new(csv("in.csv"), writer)).success();
    assert!(gateway.requests(Request::is_part).iter().all(|part| part.length > 6 << 20));
    assert!(sandbox.rows_of(store.plugin("txtfilereader", json!({"column": ["*"]}))) == rows);
}
