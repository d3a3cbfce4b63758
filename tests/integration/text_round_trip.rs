//! Text that is written reads back as the same values, and text that is read keeps its own.

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, merged, plugin};

/// Copies `name` to JSON Lines, and gives its records.
fn records(sandbox: &Sandbox, name: &str) -> Value {
    sandbox.run(["copy", name, "back.jsonl", "--mode", "overwrite"]).success();
    sandbox.text("back.jsonl").lines().map(|line| line.parse::<Value>().unwrap()).collect()
}

fn records_of(csv: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", csv);
    records(&sandbox, "in.csv")
}

#[test]
fn the_csv_of_copy_reads_back_through_copy() {
    let values =
        [json!(null), json!(""), json!(" "), json!(" y "), json!("#"), json!("a,\"\r\n\\")];
    let mut random = fastrand::Rng::with_seed(15);
    for (name, width) in [("t.csv", 1), ("t.csv", 2), ("t.tsv", 1), ("t.tsv.gz", 3)] {
        let mut row = |fixed: Option<Value>| -> Value {
            let mut value =
                || fixed.clone().unwrap_or_else(|| random.choice(&values).unwrap().clone());
            (0..width).map(|column| (format!("c{column}"), value())).collect()
        };
        let mut rows = vec![row(Some(json!(null))), row(Some(json!("x")))];
        rows.extend((0..200).map(|_| row(None)));
        rows.push(row(Some(json!(null))));

        let sandbox = Sandbox::new();
        sandbox.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
        sandbox.run(["copy", "in.jsonl", name]).success();
        assert_eq!(records(&sandbox, name), json!(rows), "{name} of {width}");
    }
}

#[test]
fn copy_keeps_the_spaces_of_text_and_passes_over_those_of_numbers() {
    assert_eq!(
        records_of("id,v\n 1, x \n2 ,y\n   \n"),
        json!([{"id": 1, "v": " x "}, {"id": 2, "v": "y"}])
    );
    assert_eq!(records_of("id, v\n1, \"x, y\"\n"), json!([{"id": 1, "v": "x, y"}]));
}

#[test]
fn a_row_of_delimiters_is_nulls_unless_a_spreadsheet_may_have_saved_it() {
    let (values, nulls) = (json!({"a": "x", "b": 1}), json!({"a": null, "b": null}));
    assert_eq!(records_of("a,b\nx,1\n\n,\n"), json!([values, nulls]));

    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\r\nx,1\r\n,\r\n");
    let copy = || sandbox.command(["copy", "in.csv", "out.csv", "--mode", "overwrite"]);
    copy().run().failure().says("line 3: the row is empty").says("skipEmptyRecords");
    for (skips, text) in [(true, "a,b\nx,1\n"), (false, "a,b\nx,1\n,\n")] {
        copy()
            .args(["--read", &format!("csvReaderConfig.skipEmptyRecords={skips}")])
            .run()
            .success();
        assert_eq!(sandbox.text("out.csv"), text);
    }
}

#[test]
fn a_first_row_of_values_is_not_taken_for_names() {
    let sandbox = Sandbox::new();
    for csv in ["0,0\n1,5\n", "1,,x\n2,5,y\n"] {
        sandbox.write("in.csv", csv);
        assert!(
            sandbox.run(["copy", "in.csv", "-"]).success().says("no header").stdout.ends_with(csv)
        );
    }
}

fn hive(plugin_name: &str, more: Value) -> Value {
    let table = json!({"defaultFS": "file:///", "path": "table", "fileType": "text", "fieldDelimiter": "\u{1}"});
    plugin(plugin_name, merged(table, more))
}

#[test]
fn hive_text_has_no_quoting_and_keeps_its_spaces_and_nulls() {
    let sandbox = Sandbox::new();
    let text = "1\x01\"big\n2\x01 mid \n3\x0112\"\n4\x01\"all\"\n5\x01\\N\n6\x01\n";
    sandbox.write("table/000000_0", text);
    let reader = hive("hdfsreader", json!({"column": [{"index": 0}, {"index": 1}]}));
    assert_eq!(
        sandbox.rows_of(reader.clone()),
        ["1|\"big", "2| mid ", "3|12\"", "4|\"all\"", "5|NULL", "6|"]
    );
    let writer = hive("hdfswriter", json!({"path": "out", "fileName": "t"}));
    sandbox.run_job(&Job::new(reader, writer)).success();
    assert_eq!(sandbox.text(format!("out/{}", sandbox.files("out")[0])), text);

    sandbox.write("table/000000_0", "a\n\nb\n");
    assert_eq!(
        sandbox.rows_of(hive("hdfsreader", json!({"column": [{"index": 0}]}))),
        ["", "a", "b"]
    );
}

#[test]
fn a_value_that_would_not_read_back_fails_the_job() {
    let sandbox = Sandbox::new();
    for (value, writer) in [
        ("a\nb", hive("hdfswriter", json!({"fileName": "t"}))),
        ("\\N", hive("hdfswriter", json!({"fileName": "t"}))),
        ("a,b", plugin("txtfilewriter", json!({"path": "table"}))),
        ("null", plugin("txtfilewriter", json!({"path": "table", "fileFormat": "csv"}))),
    ] {
        let reader =
            plugin("streamreader", json!({"sliceRecordCount": 1, "column": [{"value": value}]}));
        sandbox.run_job(&Job::new(reader, writer)).failure().says("onDelimiter");
        assert!(sandbox.all_files("table").is_empty());
    }
}

#[test]
fn a_name_that_would_shift_the_header_fails_the_job() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "\"a,b\",c\n1,2\n");
    let reader = plugin("txtfilereader", json!({"path": "in.csv"}));
    let writer = plugin("txtfilewriter", json!({"path": "out", "header": true}));
    sandbox.run_job(&Job::new(reader, writer)).failure().says("the name \"a,b\" holds a delimiter");
}

#[test]
fn one_column_with_semicolons_is_read_as_the_error_advises() {
    let sandbox = crate::support::Sandbox::new();
    sandbox.write("in.csv", "c\na;b\nc;d\n");
    sandbox.run(["copy", "in.csv", "out.jsonl"]).failure().says("set `fieldDelimiter`");
    sandbox.run(["copy", "in.csv", "out.jsonl", "--read", "fieldDelimiter=,"]).success();
    assert_eq!(sandbox.text("out.jsonl"), "{\"c\":\"a;b\"}\n{\"c\":\"c;d\"}\n");
}
