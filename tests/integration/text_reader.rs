//! `txtfilereader`: columns, dirty rows, and files as people save them.

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, plugin};

/// Reads everything under `in`.
pub fn reader(mut parameter: Value) -> Value {
    parameter["path"] = json!(["in"]);
    plugin("txtfilereader", parameter)
}

pub fn to_parquet(parameter: Value) -> Job {
    let writer = plugin("parquetwriter", json!({"path": "out", "writeMode": "truncate"}));
    Job::new(reader(parameter), writer)
}

pub fn to_text(parameter: Value) -> Job {
    let writer = json!({"path": "out", "fileName": "part", "writeMode": "truncate",
        "fieldDelimiter": "|", "nullFormat": "<null>"});
    Job::new(reader(parameter), plugin("txtfilewriter", writer))
}

pub fn by_index(types: &[&str]) -> Value {
    types.iter().enumerate().map(|(index, name)| json!({"index": index, "type": name})).collect()
}

pub fn with_file(contents: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::allowing_dirty_rows();
    sandbox.write("in/data.csv", contents);
    sandbox
}

/// The columns as `name type`, then the rows.
fn parquet_table(sandbox: &Sandbox) -> Vec<String> {
    let script = "for name in sorted(glob.glob('out/*.parquet')):
    table = pq.read_table(name)
    print(*(f'{field.name} {field.type}' for field in table.schema), sep=', ')
    for row in table.to_pylist():
        print(*row.values(), sep='|')";
    sandbox.python(script).lines().map(str::to_owned).collect()
}

/// The line and the reason of each dirty row.
pub fn dirty_rows(sandbox: &Sandbox) -> Vec<(u64, String)> {
    let brief =
        |row: &Value| (row["line"].as_u64().unwrap(), row["reason"].as_str().unwrap().into());
    let mut rows: Vec<_> = sandbox.rejects().iter().map(brief).collect();
    rows.sort();
    rows
}

#[track_caller]
fn assert_dirty(sandbox: &Sandbox, expected: &[(u64, &str)]) {
    let rows = dirty_rows(sandbox);
    let agree = |((line, reason), (at, words)): (&(u64, String), &(u64, &str))| {
        line == at && reason.contains(words)
    };
    assert!(rows.len() == expected.len() && rows.iter().zip(expected).all(agree), "{rows:#?}");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn only_the_null_format_is_null_and_that_survives_a_round_trip_needs_python() {
    let sandbox = with_file("1,,\"\",\\N\n");
    let read = json!({"column": ["*"], "nullFormat": "\\N"});
    let write = json!({"path": "back", "fileName": "part", "writeMode": "truncate",
        "fileFormat": "csv", "nullFormat": "\\N"});
    sandbox.run_job(&Job::new(reader(read.clone()), plugin("txtfilewriter", write))).success();
    sandbox.write("in/data.csv", sandbox.lines("back").join("\n"));
    sandbox.run_job(&to_parquet(read)).success();
    assert_eq!(parquet_table(&sandbox), ["c0 string, c1 string, c2 string, c3 string", "1|||None"]);
}

#[test]
fn a_short_row_and_an_unclosed_quote_cost_only_themselves() {
    let long = "x".repeat(1 << 20);
    let sandbox = with_file(format!("1~^~a~b\n2\n3~^~\"c\n4~^~{long}\n5~^~e\n"));
    let read = json!({"fieldDelimiter": "~^~", "column": by_index(&["long", "string"])});
    sandbox.run_job(&to_text(read)).success().says("data.csv, line 3");
    assert!(sandbox.lines("out") == ["1|a~b", &format!("4|{long}"), "5|e"]);
    assert_dirty(&sandbox, &[(2, "has 1 field"), (3, "never closed")]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_dirty_row_has_its_physical_line_column_and_fields_needs_python() {
    let sandbox = with_file(b"id,note\r\n1,\"a\r\nb\"\r\n\r\nx,c\r\n3,\"d\"e\r\n4,\xff\r\n5,f\r\n");
    let column = json!([{"name": "ID", "type": "long"}, "note"]);
    sandbox.run_job(&to_parquet(json!({"column": column}))).success();
    assert_dirty(&sandbox, &[(5, "x"), (6, "follows a closing quote"), (7, "`encoding`")]);
    let first = &sandbox.rejects()[0];
    assert_eq!((&first["column"], &first["record"]), (&json!("ID"), &json!(["x", "c"])));
    assert_eq!(sandbox.duckdb("select ID from 'out/*.parquet'"), ["1", "5"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_star_into_a_table_rejects_rows_of_another_width_needs_python() {
    let sandbox = with_file("1,a\n2\n3,c,\n4,d,lost\n5,e\n6,f\n");
    sandbox.run_job(&to_parquet(json!({"column": ["*"]}))).success();
    assert_eq!(parquet_table(&sandbox), ["c0 string, c1 string", "1|a", "3|c", "5|e", "6|f"]);
    assert_dirty(&sandbox, &[(2, "has 1 field"), (4, "has 3 fields")]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn types_are_inferred_without_changing_a_value_needs_python() {
    let text = "id,zip,phone,total,day,ok\n1,007,+8610,2.50,2024-02-29,true\n2,10,+8620,,,FALSE\n";
    let sandbox = with_file(text);
    sandbox.run_job(&to_parquet(json!({}))).success();
    let columns =
        "id int64, zip string, phone string, total decimal128(18, 2), day date32[day], ok bool";
    let rows = [columns, "1|007|+8610|2.50|2024-02-29|True", "2|10|+8620|None|None|False"];
    assert_eq!(parquet_table(&sandbox), rows);

    sandbox.run_job(&to_text(json!({}))).success();
    assert_eq!(sandbox.lines("out"), ["1|007|+8610|2.50|2024-02-29|true", "2|10|+8620|||FALSE"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn types_are_those_that_all_rows_fit_needs_python() {
    let rows = "1,2.50\n".repeat(700_000);
    let sandbox = with_file(format!("id,total\n{rows}1.5,1.00\n007,1.00\n1,2.345\n2,3\n"));
    sandbox.run_job(&to_parquet(json!({}))).success();
    let totals = sandbox.duckdb("select min(id), sum(total), count(*) from 'out/*.parquet'");
    assert_eq!(totals, ["007|1750007.345|700004"]);
}

#[test]
fn files_are_matched_by_their_headers_or_refused() {
    let sandbox = with_file("id,name\n1,a\n");
    sandbox.write("in/empty.csv", "");
    sandbox.write("in/other.csv", "Name,ID\nb,2\n");
    sandbox.run_job(&to_text(json!({}))).success();
    assert_eq!(sandbox.lines("out"), ["1|a", "2|b"]);

    sandbox.write("in/wider.csv", "id,name,age\n3,c,30\n");
    sandbox.run_job(&to_text(json!({}))).success();
    assert_eq!(sandbox.lines("out"), ["1|a|<null>", "2|b|<null>", "3|c|30"]);

    sandbox.write("in/strange.csv", "x,y\n4,d\n");
    sandbox.run_job(&to_text(json!({}))).failure().says("strange.csv").says("no column in common");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn files_as_people_save_them_read_like_a_clean_one_needs_python() {
    let clean = "id,city,total\n1,杭州,2.50\n2,b,3.00\n";
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let semicolons = clean.replace(',', ";");
    let cases: [(Vec<u8>, Value); 9] = [
        (clean.replace('\n', ",\n").into(), json!({})),
        (format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n")).into(), json!({})),
        (format!("\n \n,,\n{}", clean.replace('\n', "\n\n,,\n")).into(), json!({})),
        (clean.replace("city", "\" city \"").into(), json!({})),
        (format!("sep=;\r\n{semicolons}").into(), json!({})),
        (utf16, json!({})),
        (clean.replace(',', "\t").into(), json!({"fieldDelimiter": "\\t"})),
        (semicolons.replace('.', ",").into(), json!({"fieldDelimiter": ";", "decimalComma": true})),
        (format!("\"Sales\n\n{clean}2 rows\n\n").into(), json!({"skipRows": 2, "skipFooter": 1})),
    ];
    for (contents, parameter) in cases {
        let sandbox = with_file(&contents);
        sandbox.run_job(&to_parquet(parameter).setting("errorLimit.record", 0)).success();
        let table = ["id int64, city string, total decimal128(18, 2)", "1|杭州|2.50", "2|b|3.00"];
        assert_eq!(parquet_table(&sandbox), table, "{}", contents.escape_ascii());
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_gzip_file_needs_no_option_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.write("in/data.gz", "");
    sandbox.python("import gzip; open('in/data.gz', 'wb').write(gzip.compress(b'id,a\\n1,b\\n'))");
    sandbox.run_job(&to_text(json!({}))).success();
    assert_eq!(sandbox.lines("out"), ["1|b"]);
}

#[test]
fn a_file_that_the_job_does_not_describe_stops_it_and_names_the_option() {
    let declared = json!({"column": by_index(&["long", "double"])});
    let cases: [(&[u8], Value, &str); 11] = [
        (b"a,b;c\nd,e;f\n", json!({}), "`fieldDelimiter`"),
        (b"1\t2.5\n2\t3.5\n", declared.clone(), "`fieldDelimiter`"),
        (b"1;2,5\n2;3,5\n", declared.clone(), "`fieldDelimiter`"),
        (b"1|a\n2|b\n", json!({"column": ["*"]}), "`fieldDelimiter`"),
        (b"1,\"2,5\"\n2,\"3,5\"\n", declared, "`decimalComma`"),
        (b"id,total\nno.,EUR\n1,2.5\n2,3\n3,4\n", json!({}), "`skipRows` to 1"),
        (b"id,a\n1,2\nid,a\n3,4\n", json!({}), "the header again"),
        (b"name,1,2,3\nAl,5,7,9\n", json!({}), "`skipHeader`"),
        (b"id,city\n1,\xba\xbc\xd6\xdd\n2,\xba\xbc\n", json!({}), "`encoding`"),
        (b"i\0d\0,\0a\0\n\x001\0,\0b\0\n\0", json!({}), "UTF-16LE"),
        (b"7z\xbc\xaf\x27\x1c", json!({"column": ["*"]}), "`compress`"),
    ];
    for (contents, parameter, option) in cases {
        let sandbox = with_file(contents);
        sandbox.run_job(&to_parquet(parameter)).failure().says(option);
        assert!(sandbox.all_files("out").is_empty());
    }
}

#[test]
fn a_header_and_a_trailer_that_turn_out_dirty_name_their_options() {
    let sandbox = with_file("id,name\n1,a\n2,b\n2 rows\n");
    sandbox.run_job(&to_text(json!({"column": by_index(&["long", "string"])}))).success();
    assert_dirty(&sandbox, &[(1, "`skipHeader`"), (4, "`skipFooter`")]);
}

#[test]
fn a_header_that_is_a_comment_takes_no_row_with_it() {
    let sandbox = with_file("#id,name\n1,a\n#2,b\n");
    let read =
        json!({"column": ["*"], "skipHeader": true, "csvReaderConfig": {"useComments": true}});
    sandbox.run_job(&to_text(read)).success();
    assert_eq!(sandbox.lines("out"), ["1|a"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn the_entries_of_an_archive_lose_their_headers_and_no_row_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.write("in/data.zip", "");
    sandbox.python(
        "import zipfile
with zipfile.ZipFile('in/data.zip', 'w') as archive:
    for name, text in [('a', 'id,x\\n1,a'), ('b', 'id,x\\n2,b\\n'), ('c', '3,c\\n')]:
        archive.writestr(name, text)",
    );
    sandbox.run_job(&to_text(json!({"column": ["*"], "skipHeader": true}))).success();
    assert_eq!(sandbox.lines("out"), ["1|a", "2|b", "3|c"]);
}

#[test]
fn a_column_that_just_misses_a_type_says_why() {
    let rows = "1,\"2,5\",01/02/2024,7\n".repeat(3);
    let sandbox = with_file(format!("id,total,day,size\n{rows}2,,,NULL\nTotal,,,\n"));
    let run = sandbox.run_job(&to_parquet(json!({}))).success();
    run.says("`skipFooter`").says("`decimalComma`").says("`dayFirst`").says("`nullFormat`");
}

#[test]
fn an_input_without_rows_suits_any_target() {
    let (sandbox, all) = (with_file(""), json!({"column": ["*"]}));
    sandbox.run_job(&to_parquet(all.clone())).success();
    assert_eq!(sandbox.files("out"), [""; 0]);

    let database = rusqlite::Connection::open(sandbox.path("shop.db")).unwrap();
    database.execute_batch("CREATE TABLE t (a, b, c)").unwrap();
    let table = json!({"column": ["*"], "connection": [{"jdbcUrl": "jdbc:sqlite:shop.db", "table": ["t"]}]});
    sandbox.run_job(&Job::new(reader(all), plugin("sqlitewriter", table))).success();
    assert_eq!(sandbox.report()["records"]["read"], 0);
}
