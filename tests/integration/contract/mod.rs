//! What every connector to a server owes its users, as one set of cases. Each module runs them for
//! its store, and adds what is particular to that.

mod brought;
mod clickhouse;
mod elasticsearch;
mod maxcompute;
mod mongodb;
mod odbc;
mod stream_load;

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::{Fault, Job, Sandbox, faulty_link, free_port, plugin};

/// A row of the table that all cases use.
type Row = (i64, Option<String>);

/// A new, empty table with the columns `id`, a 64-bit integer, and `note`, text or null.
trait Subject {
    /// Where its server listens on loopback.
    fn port(&self) -> u16;

    /// Its writer, which goes through `port`.
    fn writer(&self, port: u16) -> Value;

    /// Its reader, set to split the table.
    fn reader(&self, port: u16) -> Value;

    /// Its rows, as a client gives them that is not ours.
    fn rows(&self) -> Vec<Row>;

    /// What no message may hold.
    fn password(&self) -> String {
        "no password".to_owned()
    }
}

/// Makes a test of each of the cases, for the subject that `$make` gives.
macro_rules! keeps_the_contract {
    ($needs:literal, $make:expr) => {
        keeps_the_contract!(writer [#[ignore = $needs]] $make);
        keeps_the_contract!(each [#[ignore = $needs]] $make; reads_each_row_once a_cut_while_reading_costs_no_row);
    };
    (writer $attributes:tt $make:expr) => {
        keeps_the_contract!(
            each $attributes $make;
            writes_each_value_exactly a_bad_row_costs_only_itself a_cut_while_writing_doubles_no_row a_stopped_server_is_named
        );
    };
    (each $attributes:tt $make:expr; $($case:ident)+) => {
        $(keeps_the_contract!(one $attributes $make; $case);)+
    };
    (one [$($attribute:tt)*] $make:expr; $case:ident) => {
        #[test]
        $($attribute)*
        fn $case() {
            crate::contract::$case(&$make);
        }
    };
}
use keeps_the_contract;

/// Enough of them to pass the point at which a link breaks.
fn many_rows() -> Vec<Row> {
    let notes = [
        "中文😀",
        "tab\there",
        "line\nbreak\r",
        r#"'"\`; DROP TABLE t --"#,
        "NULL",
        r"a\N",
        "{\"$a\": 1}",
    ];
    let row = |id: i64| {
        (id * 3, (id % 9 != 0).then(|| format!("{id} {}", notes[id as usize % notes.len()])))
    };
    [(i64::MIN, None)].into_iter().chain((0..12_000).map(row)).chain([(i64::MAX, None)]).collect()
}

fn sorted(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows
}

/// A reader of `lines`, which are objects with an `id` and a `note`, from two files.
fn source(sandbox: &Sandbox, lines: impl IntoIterator<Item = Value>) -> Value {
    let lines: Vec<String> = lines.into_iter().map(|line| format!("{line}\n")).collect();
    let (first, second) = lines.split_at(lines.len() / 2);
    sandbox.write("in/1.jsonl", first.concat());
    sandbox.write("in/2.jsonl", second.concat());
    let column = json!([{"name": "id", "type": "string"}, {"name": "note", "type": "string"}]);
    plugin("jsonfilereader", json!({"path": "in", "column": column}))
}

fn loading(subject: &impl Subject, port: u16, sandbox: &Sandbox) -> Job {
    let lines =
        many_rows().into_iter().map(|(id, note)| json!({"id": id.to_string(), "note": note}));
    Job::new(source(sandbox, lines), subject.writer(port))
        .channels(2)
        .setting("errorLimit.record", 0)
}

/// The rows that `reader` gives, by way of JSON.
fn read(reader: Value, sandbox: &Sandbox) -> Vec<Row> {
    let writer = plugin(
        "jsonfilewriter",
        json!({"path": "out", "writeMode": "truncate", "column": [{"name": "id"}, {"name": "note"}]}),
    );
    sandbox
        .run_job(&Job::new(reader, writer).channels(3).setting("errorLimit.record", 0))
        .success();
    sorted(
        sandbox
            .lines("out")
            .iter()
            .map(|line| row_of(&serde_json::from_str(line).unwrap()))
            .collect(),
    )
}

/// From an object whose `id` is a number or its digits.
fn row_of(object: &Value) -> Row {
    (
        object["id"].to_string().trim_matches('"').parse().unwrap(),
        object["note"].as_str().map(str::to_owned),
    )
}

fn writes_each_value_exactly(subject: &impl Subject) {
    let sandbox = Sandbox::new();
    let mut nothing = text_source(&sandbox, "");
    nothing["parameter"]["column"] = json!([{"index": 0}, {"index": 1}]);
    sandbox.run_job(&Job::new(nothing, subject.writer(subject.port()))).success();
    assert_eq!(subject.rows(), []);
    sandbox.run_job(&loading(subject, subject.port(), &sandbox)).success();
    assert!(sorted(subject.rows()) == many_rows());
    assert_eq!(sandbox.report()["records"]["committed"], many_rows().len());
}

/// `tamper` changes the note of the row whose id is 3.
fn is_verified_until_it_changes(subject: &impl Subject, tamper: impl Fn()) {
    let sandbox = Sandbox::new();
    let load = || {
        sandbox.job_command(&loading(subject, subject.port(), &sandbox)).args(["--verify"]).run()
    };
    load().success();
    assert_eq!(sandbox.report()["verification"][0]["targetRows"], many_rows().len());
    load().failure().says("holds other documents");
    sandbox.run(["verify", "job.json"]).success();
    tamper();
    sandbox.run(["verify", "job.json"]).failure().says("these columns differ: `note`");
}

fn a_bad_row_costs_only_itself(subject: &impl Subject) {
    let sandbox = Sandbox::allowing_dirty_rows();
    let lines = ["1", "two", "3", "4"].map(|id| json!({"id": id, "note": "n"}));
    let job = Job::new(source(&sandbox, lines), subject.writer(subject.port()));
    sandbox.run_job(&job).success().says("two");
    assert_eq!(sorted(subject.rows()), [1, 3, 4].map(|id| (id, Some("n".to_owned()))));
    let records = &sandbox.report()["records"];
    assert_eq!(
        (&records["written"], &records["dirty"], sandbox.rejects().len()),
        (&json!(3), &json!(1), 1)
    );
    sandbox.run_job(&job.setting("errorLimit.record", 0)).failure().says("errorLimit.record");
}

/// The job makes up for it, or fails.
fn a_cut_while_writing_doubles_no_row(subject: &impl Subject) {
    let sandbox = Sandbox::new();
    let run = sandbox.run_job(&loading(subject, faulty_link(subject.port(), Fault::Cut), &sandbox));
    let rows = sorted(subject.rows());
    if sandbox.report()["status"] == "succeeded" {
        assert!(rows == many_rows());
    } else {
        run.failure();
        assert_eq!(rows.iter().collect::<HashSet<_>>().len(), rows.len());
        assert!(rows.iter().collect::<HashSet<_>>().is_subset(&many_rows().iter().collect()));
    }
}

fn a_stopped_server_is_named(subject: &impl Subject) {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let job = loading(subject, port, &sandbox).set("core.container.task.failOver.maxRetryTimes", 1);
    sandbox.run_job(&job).failure().says("127.0.0.1").says("help:").never_says(&subject.password());
}

fn reads_each_row_once(subject: &impl Subject) {
    let sandbox = Sandbox::new();
    sandbox.run_job(&loading(subject, subject.port(), &sandbox)).success();
    assert!(read(subject.reader(subject.port()), &sandbox) == many_rows());
    assert!(sandbox.report()["tasks"]["total"].as_u64() > Some(1));
}

fn a_cut_while_reading_costs_no_row(subject: &impl Subject) {
    let sandbox = Sandbox::new();
    sandbox.run_job(&loading(subject, subject.port(), &sandbox)).success();
    let writer = plugin(
        "jsonfilewriter",
        json!({"path": "out", "column": [{"name": "id"}, {"name": "note"}]}),
    );
    let mut reader = subject.reader(faulty_link(subject.port(), Fault::Cut));
    reader["parameter"].as_object_mut().unwrap().remove("splitPk");
    sandbox.run_job(&Job::new(reader, writer).channels(1)).success();
    let rows =
        sandbox.lines("out").into_iter().map(|line| row_of(&serde_json::from_str(&line).unwrap()));
    assert!(sorted(rows.collect()) == many_rows());
}

/// A name that no other test has.
fn fresh_name() -> String {
    format!("test_{:x}", fastrand::u64(..))
}

/// The reader or the writer of an SQL database, for `table`.
fn sql_plugin(name: &str, url: &str, table: &str, more: Value) -> Value {
    plugin(
        name,
        crate::support::merged(
            json!({"column": ["*"], "connection": [{"jdbcUrl": url, "table": [table]}]}),
            more,
        ),
    )
}

/// A reader of `text`, in which `|` stands between values and `NULL` for a null.
fn text_source(sandbox: &Sandbox, text: &str) -> Value {
    sandbox.write("in.txt", text);
    let parameter = json!({"path": "in.txt", "fieldDelimiter": "|", "nullFormat": "NULL", "csvReaderConfig": {"useTextQualifier": false}, "column": ["*"]});
    plugin("txtfilereader", parameter)
}

/// The column of each dirty row, in the order of the rows.
fn dirty_columns(sandbox: &Sandbox) -> Vec<String> {
    let mut rejects = sandbox.rejects();
    rejects.sort_by_key(|reject| reject["line"].as_u64().or(reject["row"].as_u64()));
    rejects.iter().map(|reject| reject["column"].as_str().unwrap_or_default().to_owned()).collect()
}

#[test]
fn a_plugin_that_datax_has_and_we_lack_points_to_the_protocol() {
    let sandbox = Sandbox::new();
    let job = Job::new(plugin("kafkareader", json!({})), plugin("streamwriter", json!({})));
    sandbox
        .run_job(&job)
        .failure()
        .says("`kafkareader` is a plugin of DataX")
        .says("docs/plugins.md");
    let listing = sandbox.run(["plugins"]).success().stdout;
    let oracle = listing.lines().find(|line| line.contains("oraclereader")).unwrap();
    assert!(oracle.contains("neither a server nor a double"), "{oracle}");
}
