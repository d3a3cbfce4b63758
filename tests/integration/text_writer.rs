//! `txtfilewriter`: formats, encodings, codecs, and values that would not read back.

use serde_json::{Value, json};

use crate::support::{Job, Run, Sandbox, plugin};

/// Copies CSV in which `\N` is null into the folder `out`.
fn copy(sandbox: &Sandbox, input: &str, column: Value, mut options: Value) -> Run {
    sandbox.write("in.csv", input);
    options["path"] = "out".into();
    options["writeMode"] = "truncate".into();
    let reader = json!({"path": "in.csv", "column": column, "nullFormat": "\\N"});
    let job = Job::new(plugin("txtfilereader", reader), plugin("txtfilewriter", options));
    sandbox.run_job(&job.channels(1))
}

fn typed(types: &[&str]) -> Value {
    types.iter().enumerate().map(|(index, name)| json!({"index": index, "type": name})).collect()
}

fn output(sandbox: &Sandbox) -> Vec<u8> {
    let [file] = &sandbox.files("out")[..] else { panic!("one task should leave one file") };
    sandbox.read(format!("out/{file}"))
}

/// The text written from two columns of text, which is the same if they come as ragged rows.
#[track_caller]
fn text_of(sandbox: &Sandbox, input: &str, options: Value) -> String {
    let [ragged, columns] = [json!(["*"]), typed(&["string", "string"])].map(|column| {
        copy(sandbox, input, column, options.clone()).success();
        String::from_utf8(output(sandbox)).unwrap()
    });
    assert_eq!(ragged, columns);
    columns
}

#[test]
fn null_and_empty_text_stay_apart() {
    let sandbox = Sandbox::new();
    let options = json!({"fileFormat": "csv", "nullFormat": "\\N"});
    assert_eq!(text_of(&sandbox, "1,\n2,\"\"\n3,\\N\n", options), "1,\n2,\n3,\\N\n");
    let options = json!({"fileFormat": "csv", "nullFormat": ""});
    assert_eq!(text_of(&sandbox, ",\\N\n\\N,\n", options), "\"\",\n,\"\"\n");
}

#[test]
fn csv_quotes_what_our_reader_would_change() {
    let input = "\" a\",\"b\t\"\n\"#c\",\"d\re\"\n\"\",\"f\"\"g\"\n";
    assert_eq!(text_of(&Sandbox::new(), input, json!({"fileFormat": "csv"})), input);
}

#[test]
fn a_delimiter_in_plain_text_is_never_written_in_silence() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let with = |policy| {
        let options = json!({"fieldDelimiter": "\u{1}", "onDelimiter": policy});
        text_of(&sandbox, "1,\"a\nb\u{1}c\"\n2,d\\\n3,null\n", options).replace('\u{1}', "|")
    };
    assert_eq!(with("warn"), "1|a\nb|c\n2|d\\\n3|null\n");
    let warnings = sandbox.report()["warnings"].to_string();
    assert!(
        warnings.contains("`c1` holds a delimiter") && warnings.contains("equals `nullFormat`")
    );
    assert_eq!(with("escape"), "1|a\\nb\\|c\n2|d\\\\\n3|null\n");
    assert_eq!(with("replace"), "1|a b c\n2|d\\\n3|null\n");
    assert_eq!(with("reject"), "2|d\\\n");
    assert_eq!(sandbox.report()["records"]["dirty"], 2);
    assert_eq!(sandbox.report()["records"]["written"], 1);
}

#[test]
fn a_character_that_the_encoding_lacks_costs_only_its_row() {
    let sandbox = Sandbox::allowing_dirty_rows();
    for (encoding, expected) in [
        ("GBK", &b"\xD6\xD0\n\xA8\xA6\n"[..]),
        ("ISO-8859-1", b"\xE9\n"),
        ("UTF-16", b"\xFE\xFF\x4E\x2D\0\n\xD8\x3D\xDE\0\0\n\0\xE9\0\n"),
    ] {
        copy(&sandbox, "中\n😀\né\n", json!(["*"]), json!({"encoding": encoding})).success();
        assert_eq!(output(&sandbox), expected, "{encoding}");
    }
    let options = json!({"encoding": "ISO-8859-1", "header": ["名称"]});
    copy(&sandbox, "a\n", json!(["*"]), options).failure().says("ISO-8859-1 lacks '名'");
}

#[test]
fn sql_values_stay_data() {
    let (sandbox, input) = (Sandbox::new(), "1,a\\'); --\n2,\\N\n3,NULL\n");
    let mut options =
        json!({"fileFormat": "sql", "table": "t", "header": ["id", "a`b"], "commitSize": 2});
    let insert = "INSERT INTO `t` (`id`,`a``b`) VALUES";
    assert_eq!(
        text_of(&sandbox, input, options.clone()),
        format!(
            "{insert}('1','a\\\\''); --');\n{insert}('2',NULL);\ncommit;\n{insert}('3','NULL');\ncommit;\n"
        )
    );
    options["quoteChar"] = "\"".into();
    let standard = r#"INSERT INTO "t" ("id","a`b") VALUES('1','a\''); --');"#;
    assert!(text_of(&sandbox, input, options).starts_with(standard));
}

#[test]
fn header_and_base64_are_there_on_request() {
    let (sandbox, input) = (Sandbox::new(), "2024-01-02 03:04:05.678,raw\n");
    copy(&sandbox, input, typed(&["date", "bytes"]), json!({"dateFormat": ""})).success();
    assert_eq!(output(&sandbox), b"2024-01-02 03:04:05.678,raw\n");
    let options = json!({"header": true, "fractions": true, "byteEncoding": "base64"});
    copy(&sandbox, input, typed(&["date", "bytes"]), options).success();
    assert_eq!(output(&sandbox), b"c0,c1\n2024-01-02 03:04:05.678,cmF3\n");
}

#[test]
fn each_codec_reads_back_and_a_cut_file_fails() {
    let sandbox = Sandbox::new();
    let input: String = (0..50_000).map(|row| format!("{row},value {}\n", row * 7919)).collect();
    for codec in ["gzip", "bzip2", "zip", "zstd"] {
        copy(&sandbox, &input, json!(["*"]), json!({"compress": codec})).success();
        let (packed, members) = (output(&sandbox), if codec == "zip" { 1 } else { 2 });
        let reader = json!({"path": "packed", "column": ["*"], "compress": codec});
        let writer = json!({"path": "out", "writeMode": "truncate"});
        let job = Job::new(plugin("txtfilereader", reader), plugin("txtfilewriter", writer));
        sandbox.write("packed", packed.repeat(members));
        sandbox.run_job(&job).success();
        assert!(output(&sandbox) == input.repeat(members).as_bytes(), "{codec}");
        sandbox.write("packed", &packed[..packed.len() - 3]);
        sandbox.run_job(&job).failure().says("cut short");
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn other_programs_open_each_codec_needs_python() {
    let sandbox = Sandbox::new();
    for (codec, open) in [
        ("gzip", "__import__('gzip').open(path)"),
        ("bzip2", "__import__('bz2').open(path)"),
        ("zip", "__import__('zipfile').ZipFile(path).open('data')"),
        ("zstd", "pa.input_stream(path, compression='zstd')"),
    ] {
        copy(&sandbox, "1,中\n", json!(["*"]), json!({"compress": codec})).success();
        let script = format!("path, = glob.glob('out/*'); print({open}.read().decode(), end='')");
        assert_eq!(sandbox.python(&script), "1,中");
    }
}
