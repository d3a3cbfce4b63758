//! Transformers, between a text file of known rows and another.

mod builtin;
mod embedded;
mod groovy;
mod recipes;
mod sql;

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, plugin};

const NULL: &str = "<null>";

/// A job on `in.csv`, whose columns are given as `name type; name type`.
fn job(columns: &str, transformers: Value) -> Job {
    let column = columns.split("; ").enumerate().map(|(index, column)| {
        let (name, declared) = column.split_once(' ').unwrap();
        json!({"index": index, "name": name, "type": declared})
    });
    let reader = json!({"path": "in.csv", "column": column.collect::<Value>(), "nullFormat": NULL});
    let writer = json!({"path": "out", "writeMode": "truncate", "fieldDelimiter": "|", "lineDelimiter": "¶", "nullFormat": NULL});
    let job = Job::new(plugin("txtfilereader", reader), plugin("txtfilewriter", writer));
    job.channels(1).set("job.content.0.transformer", transformers)
}

/// The rows that come out, in order, and the lines of those that were dirty.
#[track_caller]
fn transformed(columns: &str, input: &str, transformers: Value) -> (Vec<String>, Vec<u64>) {
    let sandbox = Sandbox::allowing_dirty_rows();
    sandbox.write("in.csv", input);
    sandbox.run_job(&job(columns, transformers)).success();
    let text = sandbox.text(format!("out/{}", sandbox.files("out")[0]));
    let mut dirty: Vec<u64> =
        sandbox.rejects().iter().map(|reject| reject["line"].as_u64().unwrap()).collect();
    dirty.sort_unstable();
    (text.split_terminator('¶').map(str::to_owned).collect(), dirty)
}

/// What `check` says of a job that it refuses.
#[track_caller]
fn refusal(columns: &str, transformer: Value) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "");
    sandbox.write_job(&job(columns, transformer));
    sandbox.run(["check", "job.json"]).failure().stderr
}

/// What a row-by-row model makes of one value.
enum Fate {
    Becomes(Option<String>),
    Dropped,
    Dirty,
}

/// Holds a transformer on one column against a model, on 300 random values, a tenth of them null.
#[track_caller]
fn assert_as_model(
    transformer: Value,
    declared: &str,
    mut random_value: impl FnMut() -> String,
    model: impl Fn(Option<&str>) -> Fate,
) {
    let values: Vec<Option<String>> =
        (0..300).map(|row| (row % 10 != 3).then(&mut random_value)).collect();
    let input: String =
        values.iter().map(|value| format!("\"{}\"\n", value.as_deref().unwrap_or(NULL))).collect();
    let mut expected = (Vec::new(), Vec::new());
    for (value, line) in values.iter().zip(1..) {
        match model(value.as_deref()) {
            Fate::Becomes(value) => expected.0.push(value.unwrap_or(NULL.to_owned())),
            Fate::Dirty => expected.1.push(line),
            Fate::Dropped => {}
        }
    }
    assert_eq!(
        transformed(&format!("v {declared}"), &input, transformer.clone()),
        expected,
        "{transformer}"
    );
}

fn random_text(random: &mut fastrand::Rng, letters: &str) -> String {
    let letters: Vec<char> = letters.chars().collect();
    (0..random.usize(..8)).map(|_| letters[random.usize(..letters.len())]).collect()
}
