//! What `hdfswriter` writes and `hdfsreader` reads, on the local file system.

use serde_json::{Value, json};

use crate::support::{Job, Run, Sandbox, merged, plugin};

fn hadoop(name: &str, more: Value) -> Value {
    plugin(name, merged(json!({"defaultFS": "file:///", "path": "t", "fileType": "text"}), more))
}

/// Writes the text of `input` into columns of these Hive types.
fn write(sandbox: &Sandbox, input: &str, types: &[&str], more: Value) -> Run {
    sandbox.write("in.csv", input);
    let text: Vec<_> =
        (0..types.len()).map(|index| json!({"index": index, "type": "string"})).collect();
    let column: Vec<_> =
        types.iter().zip('a'..).map(|(kind, name)| json!({"name": name, "type": kind})).collect();
    let files = json!({"fileName": "f", "writeMode": "truncate", "fieldDelimiter": "\u{1}", "column": column});
    let reader =
        plugin("txtfilereader", json!({"path": "in.csv", "column": text, "nullFormat": "NULL"}));
    sandbox.run_job(&Job::new(reader, hadoop("hdfswriter", merged(files, more))))
}

#[test]
fn text_has_hives_spelling_of_each_type() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let types = [
        "TINYINT",
        "BIGINT",
        "DOUBLE",
        "BOOLEAN",
        "DATE",
        "TIMESTAMP",
        "decimal(5,2)",
        "VARCHAR(9)",
        "BINARY",
    ];
    let input = "1,2.9,10000000000,TRUE,2031-01-02 03:04:05,2031-01-02 03:04:05.25,1.5,NULL,ab\n\
                 128,2,1,true,2031-01-02,2031-01-02,1,x,y\n";
    write(&sandbox, input, &types, json!({})).success();
    assert_eq!(
        sandbox.lines("t"),
        ["1|2|10000000000|true|2031-01-02|2031-01-02 03:04:05.25|1.50|\\N|YWI="
            .replace('|', "\u{1}")]
    );
    assert_eq!(sandbox.report()["records"]["dirty"], 1);
}

#[test]
fn a_line_break_or_delimiter_in_a_value_never_shifts_rows_in_silence() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let run = |policy: &str| {
        write(
            &sandbox,
            "\"a\nb\u{1}c\",1\nplain,2\n",
            &["string", "int"],
            json!({"onDelimiter": policy}),
        )
        .success()
    };
    run("warn").says("onDelimiter");
    assert_eq!(sandbox.report()["warnings"][0]["count"], 1);
    for (policy, first) in [
        ("escape", Some("a\\nb\\\u{1}c\u{1}1")),
        ("replace", Some("a b c\u{1}1")),
        ("reject", None),
    ] {
        run(policy);
        assert_eq!(sandbox.lines("t"), Vec::from_iter(first.into_iter().chain(["plain\u{1}2"])));
    }
}

#[test]
fn only_its_own_files_are_replaced_unless_the_mode_is_overwrite() {
    let sandbox = Sandbox::new();
    for name in ["t/f__old", "t/friend", "t/_SUCCESS", "t10/f__old"] {
        sandbox.write(name, "0\n");
    }
    write(&sandbox, "1\n", &["int"], json!({"writeMode": "NONCONFLICT"}))
        .failure()
        .says("t/f__old");
    write(&sandbox, "1\n", &["int"], json!({})).success();
    assert_eq!(sandbox.lines("t"), ["0", "0", "1"]);
    write(&sandbox, "2\n", &["int"], json!({"writeMode": "overwrite"})).success();
    assert_eq!(sandbox.lines("t"), ["0", "2"]);
    assert_eq!(sandbox.lines("t10"), ["0"]);
    write(&sandbox, "", &["int"], json!({"writeMode": "overwrite"})).success();
    assert_eq!(sandbox.files("t"), ["_SUCCESS"]);
}

#[test]
fn markers_and_hidden_folders_are_no_rows_and_an_empty_table_is_allowed_on_request() {
    let sandbox = Sandbox::new();
    for name in
        ["t/dt=1/a", "t/dt=2/a", "t/dt=1/.hive-staging/a", "t/dt=1/_tmp.a", "t/dt=10/_SUCCESS"]
    {
        sandbox.write(name, "1,2\n");
    }
    let reader = |path: &str, more| {
        hadoop("hdfsreader", merged(json!({"path": path, "column": ["*"]}), more))
    };
    assert_eq!(sandbox.rows_of(reader("t/dt=1*", json!({}))), ["1|2"]);
    assert_eq!(sandbox.rows_of(reader("t/dt={1,2}/*", json!({}))), ["1|2", "1|2"]);
    for file_type in ["text", "orc"] {
        let load = |allowed: bool| {
            let reader =
                reader("t/dt=10", json!({"fileType": file_type, "successOnNoFile": allowed}));
            sandbox.run_job(&Job::new(reader, plugin("orcwriter", json!({"path": "out"}))))
        };
        load(false).failure().says("no file matches");
        load(true).success();
    }
    let sequence =
        Job::new(reader("t", json!({"fileType": "SEQ"})), plugin("streamwriter", json!({})));
    sandbox.run_job(&sequence).failure().says("`seq` is not supported");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn parquet_has_the_physical_types_that_hive_expects_needs_python() {
    let sandbox = Sandbox::new();
    let describe = || {
        sandbox.python(
            r#"
            file = pq.ParquetFile(glob.glob("t/*")[0])
            print(*(f"{column.name}:{column.physical_type}" for column in file.schema), *file.read().to_pylist()[0].values())
            "#,
        )
    };
    let (input, types) = ("1,-0.05,2031-01-02 08:00:00.25\n", ["smallint", "decimal", "timestamp"]);
    write(&sandbox, input, &types, json!({"fileType": "PARQUET", "compress": "SNAPPY"}))
        .success()
        .says("decimal(10,2)");
    assert!(sandbox.files("t")[0].ends_with(".snappy.parquet"));
    assert_eq!(
        describe(),
        "a:INT32 b:FIXED_LEN_BYTE_ARRAY c:INT96 1 -0.05 2031-01-02 00:00:00.250000"
    );

    let schema = "message m { optional int64 x; optional double y; optional int96 z; }";
    let wall_clock = json!({"fileType": "parquet", "parquetUtcTimestamp": true});
    write(&sandbox, input, &types, merged(wall_clock.clone(), json!({"parquetSchema": schema})))
        .success();
    assert_eq!(describe(), "x:INT64 y:DOUBLE z:INT96 1 -0.05 2031-01-02 08:00:00.250000");
    assert_eq!(
        sandbox.rows_of(hadoop("hdfsreader", wall_clock)),
        ["1|-0.05|2031-01-02 08:00:00.25"]
    );
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn hadoop_reads_our_compressed_text_and_we_read_its_needs_spark() {
    let sandbox = Sandbox::new();
    let input: String = (0..100_000).map(|id| format!("{id}\n")).collect();
    for codec in ["GZIP", "BZIP2", "SNAPPY", "LZ4", "DEFLATE"] {
        write(&sandbox, &input, &["int"], json!({"compress": codec, "writeMode": "append"}))
            .success();
    }
    let printed = sandbox.spark(
        r#"
        print(*spark.read.text("t").selectExpr("count(*)", "sum(int(value))").first())
        for codec in ["gzip", "bzip2", "snappy", "lz4", "deflate"]:
            spark.range(100000).selectExpr("string(id)").write.mode("append").text("theirs", codec)
        "#,
    );
    assert_eq!(printed, "500000 24999750000");
    let rows = sandbox.rows_of(hadoop("hdfsreader", json!({"path": "theirs", "column": ["*"]})));
    assert_eq!(
        (rows.len(), rows.iter().map(|id| id.parse::<u64>().unwrap()).sum()),
        (500_000, 24_999_750_000u64)
    );
}

#[test]
fn a_bare_decimal_rounds_nothing() {
    let (sandbox, parquet) = (Sandbox::new(), json!({"fileType": "parquet"}));
    write(&sandbox, "1.255\n", &["decimal"], parquet.clone()).failure().says("1.255");
    for (input, declared) in [("1.260\n", "decimal"), ("1.255\n", "decimal(10,2)")] {
        write(&sandbox, input, &[declared], parquet.clone()).success();
        assert_eq!(sandbox.rows_of(plugin("parquetreader", json!({"path": "t"}))), ["1.26"]);
    }
}
