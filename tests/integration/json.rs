//! `jsonfilereader` and `jsonfilewriter`.

use serde_json::{Value, json};

use crate::support::{Job, Run, Sandbox, merged, plugin};

fn reader(more: Value) -> Value {
    plugin("jsonfilereader", merged(json!({"path": "in.json"}), more))
}

fn rows(text: impl AsRef<[u8]>, more: Value) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write("in.json", text);
    sandbox.rows_of(reader(more))
}

fn refused(text: &str, more: Value) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("in.json", text);
    sandbox.run_job(&Job::new(reader(more), plugin("streamwriter", json!({})))).failure()
}

#[test]
fn paths_pick_values_and_numbers_keep_their_digits() {
    let text = r#"{"id": 12345678901234567890.10, "a": {"b c": ["x", "\u676d\n"]}, "on": "02/01/2031"}
{"a": {"b c": null}, "id": 1e-3}"#;
    let column = json!([
        {"index": "$.id", "type": "double"},
        {"index": "$.a['b c'][1]", "type": "string"},
        {"index": "$.on", "type": "date", "format": "dd/MM/yyyy"},
        {"value": "7", "type": "long"},
        "a",
    ]);
    assert_eq!(
        rows(text, json!({"column": column})),
        [
            r#"12345678901234567890.10|杭\n|2031-01-02 00:00:00|7|{"b c": ["x", "\\u676d\\n"]}"#,
            r#"1e-3|NULL|NULL|7|{"b c": null}"#,
        ]
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "{\"id\":1,\"city\":\"杭州\"}\n{\"id\":2}\n";
    let expected = ["1|杭州", "2|NULL"];
    let utf16: Vec<u8> =
        format!("\u{FEFF}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let untidy = format!("\u{FEFF}\r\n{}", clean.replace('\n', " \r\n\r\n").trim_end());
    for text in [clean.as_bytes(), &utf16, untidy.as_bytes()] {
        assert_eq!(rows(text, json!({})), expected);
    }
    let array = "[\n  {\"id\": 1, \"city\": \"杭州\"},\n  {\"id\": 2}\n]";
    for text in [array, &array.replace('\n', ""), &clean.replace(',', ",\n")] {
        assert_eq!(rows(text, json!({"singleLine": false})), expected);
        assert_eq!(rows(text, json!({})), expected);
    }
    refused(clean, json!({"column": ["ID"]})).says("did you mean `id`");
}

#[test]
fn a_documents_arrays_are_read_side_by_side() {
    let text = r#"{"result": [{"id": 1}, {"id": 2, "tag": "b"}], "names": ["x", "y"], "few": [0]}"#;
    let read = |paths: &[&str]| json!({"singleLine": false, "column": paths});
    assert_eq!(
        rows(text, read(&["$.result[*].id", "$.result[*].tag", "$.names"])),
        ["1|NULL|x", "2|b|y"]
    );
    refused(text, read(&["$.names", "$.few[*]"])).says("differ in length");
    refused(text, json!({"column": ["$.result[*].id"]})).says("singleLine");
}

#[test]
fn a_bad_line_costs_only_itself_however_the_file_is_cut() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let line = |id: usize| match id {
        200_000 => "{\"id\": 1, \"note\": \n".to_owned(),
        350_000 => "{\"id\": \"three\"}\n".to_owned(),
        _ => format!("{{\"id\": {id}, \"note\": \"{id:080}\"}}\n"),
    };
    sandbox.write("in.json", (1..=400_000).map(line).collect::<String>());
    for channels in [1, 2] {
        let columns = json!({"column": [{"name": "id", "type": "long"}, "note"]});
        let job = Job::new(reader(columns), plugin("streamwriter", json!({"print": false})));
        sandbox.run_job(&job.channels(channels)).success();
        let report = sandbox.report();
        assert_eq!(
            (&report["records"]["written"], &report["tasks"]["total"]),
            (&json!(399_998), &json!(channels))
        );
        let mut rejects: Vec<_> = sandbox
            .rejects()
            .iter()
            .map(|row| format!("{} {}", row["line"], row["reason"]))
            .collect();
        rejects.sort();
        for (reject, (line, cause)) in
            rejects.iter().zip([("200000", "not JSON"), ("350000", "three")])
        {
            assert!(reject.starts_with(line) && reject.contains(cause), "{reject}");
        }
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn each_type_is_written_as_other_readers_expect_and_comes_back_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.duckdb(
        r#"CREATE TABLE t AS SELECT 9007199254740993 AS id, 19.90::DECIMAL(9,2) AS price, 'a"' || chr(10) AS "no""te",
        DATE '2031-01-02' AS day, TIMESTAMP '2031-01-02 03:04:05.25' AS wall, 'ab'::BLOB AS bytes,
        TIMESTAMPTZ '2031-01-02 03:04:05+00' AS instant, [{'x': 1}] AS nested, NULL::INT AS nothing;
        COPY t TO 'in.parquet'; SELECT 1"#,
    );
    sandbox.run(["copy", "in.parquet", "out.jsonl"]).success();
    let expected = concat!(
        r#"{"id":9007199254740993,"price":19.90,"no\"te":"a\"\n","day":"2031-01-02","wall":"2031-01-02T03:04:05.250","#,
        r#""bytes":"YWI=","instant":"2031-01-02T03:04:05Z","nested":[{"x":1}],"nothing":null}"#,
    );
    assert_eq!(sandbox.text("out.jsonl").trim_end(), expected);
    sandbox.run(["copy", "out.jsonl", "back.parquet"]).success();
    let same = "SELECT id, day, wall, instant FROM";
    assert_eq!(
        sandbox.duckdb(&format!("{same} 'back.parquet'")),
        sandbox.duckdb(&format!("{same} 'in.parquet'"))
    );
}
