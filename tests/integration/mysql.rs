//! MySQL and MariaDB, on real servers. Nearly every test runs on both.

mod connecting;
mod proxy;
mod reading;
mod round_trip;
mod splitting;
mod writing;
mod zones;

use serde_json::{Value, json};

use crate::support::{Job, MySql, Sandbox, on_both_servers, plugin};

on_both_servers! {
    fn conformance_cases_give_their_results(database) {
        crate::conformance::run_cases(&[("mysql", database.server_url())], None);
    }
}

fn text_writer() -> Value {
    plugin("txtfilewriter", json!({"path": "out", "fieldDelimiter": "|"}))
}

/// Runs a job that must succeed, and gives the folder with its output and its report.
#[track_caller]
fn run(job: Job) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run_job(&job).success();
    sandbox
}

/// The sorted lines that `reader` gives as text.
#[track_caller]
fn read(reader: Value) -> Vec<String> {
    run(Job::new(reader, text_writer())).lines("out")
}

/// Copies `src` to `dst`.
fn copy(database: &MySql) -> Job {
    Job::new(database.reader("src", json!({})), database.writer("dst", json!({})))
}

/// Gives `writer` the rows of a CSV file in which `\N` is null.
#[track_caller]
fn load(text: &str, writer: Value) -> Sandbox {
    let sandbox = Sandbox::allowing_dirty_rows();
    sandbox.write("in.csv", text);
    let reader = json!({"path": "in.csv", "column": ["*"], "nullFormat": "\\N"});
    sandbox.run_job(&Job::new(plugin("txtfilereader", reader), writer).channels(1)).success();
    sandbox
}

/// The line and the reason of each dirty row, in the order of the lines.
fn dirty(sandbox: &Sandbox) -> Vec<(u64, String)> {
    let brief = |row: &Value| (row["line"].as_u64().unwrap_or(0), row["reason"].to_string());
    let mut rows: Vec<_> = sandbox.rejects().iter().map(brief).collect();
    rows.sort();
    rows
}

fn dirty_lines(sandbox: &Sandbox) -> Vec<u64> {
    dirty(sandbox).into_iter().map(|(line, _)| line).collect()
}

/// `plugin` with another URL.
fn at(mut plugin: Value, url: &str) -> Value {
    let old = &mut plugin["parameter"]["connection"][0]["jdbcUrl"];
    *old = if old.is_array() { json!([url]) } else { json!(url) };
    plugin
}

/// `plugin` under another name.
fn named(mut plugin: Value, name: &str) -> Value {
    plugin["name"] = name.into();
    plugin
}

fn query(database: &MySql, sql: &str) -> Value {
    database.reader("", json!({"connection": [{"jdbcUrl": [database.url()], "querySql": [sql]}]}))
}

/// Makes the table `numbers`, with `n` from 1 to 10 to the power of `digits`.
fn add_numbers(database: &MySql, digits: u32) {
    let sum: String = (0..digits).map(|at| format!(" + d{at}.d * {}", 10_u32.pow(at))).collect();
    let tables: Vec<String> = (0..digits).map(|at| format!("digits d{at}")).collect();
    database.sql(&format!(
        "CREATE TABLE digits (d int);
         INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
         CREATE TABLE numbers (n bigint PRIMARY KEY);
         INSERT INTO numbers SELECT 1{sum} FROM {} ORDER BY 1",
        tables.join(", ")
    ));
}
