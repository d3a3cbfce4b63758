//! PostgreSQL as a source and a target, on a real server, with `psql` as the independent reader.

mod connecting;
mod pooler;
mod splitting;
mod types;
mod writing;

use serde_json::{Value, json};

use crate::support::{Job, Postgres, Sandbox, plugin};

/// A fresh database in which `statements` have run.
#[track_caller]
fn database(statements: &str) -> (Sandbox, Postgres) {
    let server = Postgres::new();
    server.sql(statements);
    (Sandbox::new(), server)
}

fn copy(server: &Postgres, from: &str, to: &str) -> Job {
    Job::new(server.reader(from, json!({})), server.writer(to, json!({})))
}

fn text_writer() -> Value {
    plugin("txtfilewriter", json!({"path": "out", "fieldDelimiter": "|", "writeMode": "truncate"}))
}

/// A job that loads `lines`, whose fields are parted by `|`, with `\N` for null.
fn load(sandbox: &Sandbox, lines: &str, writer: Value) -> Job {
    sandbox.write("in.txt", lines);
    let source =
        json!({"path": "in.txt", "column": ["*"], "fieldDelimiter": "|", "nullFormat": r"\N"});
    Job::new(plugin("txtfilereader", source), writer).allowing_dirty_rows()
}

/// Asserts that two tables hold the same rows, down to their text, and that there are some.
#[track_caller]
fn assert_same(server: &Postgres, a: &str, b: &str) {
    let rows = |table| format!("SELECT ROW(t.*)::text FROM {table} t");
    let lacking =
        |a, b| server.sql(&format!("{} EXCEPT ALL {} ORDER BY 1 LIMIT 2", rows(a), rows(b)));
    assert_eq!((lacking(a, b), lacking(b, a)), (vec![], vec![]), "only in {a}, and only in {b}");
    assert_eq!(server.sql(&format!("SELECT EXISTS (TABLE {a})")), ["t"]);
}

/// The source's column that each reject blames, sorted.
fn blamed(sandbox: &Sandbox) -> Vec<String> {
    let name = |reject: &Value| reject["column"].as_str().unwrap_or("-").to_owned();
    let mut names: Vec<String> = sandbox.rejects().iter().map(name).collect();
    names.sort();
    names
}

fn renamed(mut plugin: Value, name: &str) -> Value {
    plugin["name"] = name.into();
    plugin
}
