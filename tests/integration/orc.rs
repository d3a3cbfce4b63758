//! Our ORC against the C++ implementation in pyarrow and the Java one in Spark.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, Time64MicrosecondArray, UInt32Array, UInt64Array};
use serde_json::{Value, json};

use crate::support::{Job, Sandbox, merged, plugin};

/// Defines `table`: every type, with nulls, runs, outliers and enough rows for several groups.
const TABLE: &str = r#"
import random
random.seed(1)
rows = range(35_000)
def column(kind, value, nulls=0.1):
    return pa.array([None if random.random() < nulls else value(row) for row in rows], kind)
day, moment = datetime.date(1970, 1, 1), datetime.datetime(1970, 1, 1)
table = pa.table({
    "id": column(pa.int64(), lambda row: row, 0),
    "flag": column(pa.bool_(), lambda row: row % 3 == 0),
    "tiny": column(pa.int8(), lambda row: row // 100 % 256 - 128),
    "outliers": column(pa.int32(), lambda row: random.randrange(-9, 9) if row % 97 else 2**30),
    "falling": column(pa.int64(), lambda row: -row * row, 0),
    "any": column(pa.int64(), lambda row: random.randrange(-2**63, 2**63)),
    "single": column(pa.float32(), lambda row: row / 4),
    "double": column(pa.float64(), lambda row: random.random()),
    "few": column(pa.string(), lambda row: ["", "杭州", "b"][row % 3]),
    "many": column(pa.string(), lambda row: f"{row:05}" + "x" * (2000 if row % 10_000 == 9_999 else 0)),
    "bytes": column(pa.binary(), lambda row: random.randbytes(row % 4)),
    "money": column(pa.decimal128(12, 2), lambda row: decimal.Decimal(row - 99).scaleb(-2)),
    "wide": column(pa.decimal128(38, 10), lambda row: decimal.Decimal(f"{random.randrange(1 - 10**38, 10**38)}e-10")),
    "day": column(pa.date32(), lambda row: day + datetime.timedelta(row * 20 - 100_000)),
    "moment": column(pa.timestamp("us"), lambda row: moment + datetime.timedelta(row - 17_000.5, 0, row * 10 ** (row % 6))),
    "nothing": column(pa.string(), str, 1),
    "tags": column(pa.list_(pa.string()), lambda row: [None, "a", str(row)][:row % 4]),
    "pairs": column(pa.map_(pa.string(), pa.int32()), lambda row: [("k", row), ("l", None)][:row % 3]),
    "point": column(pa.struct({"x": pa.bool_(), "y": pa.list_(pa.int16())}), lambda row: {"x": row % 2 == 0, "y": [1] * (row % 3) or None}),
})
pq.write_table(table, "in.parquet")
"#;

fn convert(
    sandbox: &Sandbox,
    (from, source): (&str, &str),
    (to, target): (&str, &str),
    more: Value,
) {
    let reader = plugin(&format!("{from}reader"), json!({"path": source}));
    let writer = plugin(&format!("{to}writer"), merged(json!({"path": target}), more));
    sandbox.run_job(&Job::new(reader, writer).setting("errorLimit.record", 0)).success();
}

const CODECS: [&str; 5] = ["none", "snappy", "zlib", "zstd", "lz4"];

fn write_each_codec(sandbox: &Sandbox) {
    for codec in CODECS {
        convert(
            sandbox,
            ("parquet", "in.parquet"),
            ("orc", &format!("ours/{codec}")),
            json!({"compress": codec}),
        );
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn pyarrow_reads_ours_and_we_read_its_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!(
        r#"{TABLE}
for codec, version in [("uncompressed", "0.11"), ("zlib", "0.11"), ("snappy", "0.12"), ("zstd", "0.12"), ("lz4", "0.12")]:
    orc.write_table(table, f"{{codec}}.orc", compression=codec, file_version=version,
        stripe_size=1 << 18, dictionary_key_size_threshold=0.5, compression_strategy="compression")
    assert orc.ORCFile(f"{{codec}}.orc").nstripes > 2
"#
    ));
    write_each_codec(&sandbox);
    for codec in ["uncompressed", "zlib", "snappy", "zstd", "lz4"] {
        convert(
            &sandbox,
            ("orc", &format!("{codec}.orc")),
            ("parquet", &format!("back/{codec}")),
            json!({}),
        );
    }
    let compared = sandbox.python(
        r#"
        expected = pq.read_table("in.parquet")
        tables = [orc.read_table(name) for name in glob.glob("ours/*/*")] + [pq.read_table(name) for name in glob.glob("back/*/*")]
        for table in tables:
            for name in expected.column_names:
                assert table[name].cast(expected[name].type).equals(expected[name]), name
        print(len(tables))
        "#,
    );
    assert_eq!(compared, "10");
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn spark_reads_ours_and_skips_by_its_statistics_needs_python_needs_spark() {
    let sandbox = Sandbox::new();
    sandbox.python(&format!("{TABLE}pq.write_table(table.slice(0, 0), 'empty.parquet')"));
    write_each_codec(&sandbox);
    convert(&sandbox, ("parquet", "empty.parquet"), ("orc", "ours/empty"), json!({}));
    let printed = sandbox.spark(
        r#"
        def texts(frame):
            times = "date_format(moment, 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
            return frame.selectExpr("to_json(struct(* EXCEPT (moment)))", times).orderBy("id").collect()
        # Any zone would do, but in one with summer time some wall clocks do not exist.
        spark._jvm.java.util.TimeZone.setDefault(spark._jvm.java.util.TimeZone.getTimeZone("UTC"))
        spark.conf.set("spark.sql.session.timeZone", "UTC")
        expected = spark.read.parquet("in.parquet")
        rows = texts(expected)
        for codec in ["none", "snappy", "zlib", "zstd", "lz4"]:
            assert texts(spark.read.orc(f"ours/{codec}")) == rows, codec
        # Each of these makes the reader seek, by the index, past groups that the statistics rule out.
        for codec in ["none", "zlib"]:
            for condition in ["id = 10000 OR id > 30000", "many > '29999x'", "money BETWEEN 250 AND 250.1",
                    "day > '3500-01-01' AND single > 0", "moment >= '2010-01-01'"]:
                some = texts(spark.read.orc(f"ours/{codec}").where(condition))
                assert some and some == texts(expected.where(condition)), condition
        spark.conf.set("spark.sql.sources.useV1SourceList", "")
        spark.conf.set("spark.sql.orc.aggregatePushdown", True)
        totals = spark.read.orc("ours/zstd").selectExpr("count(*)", "min(falling)", "max(outliers)", "count(nothing)")
        assert "PushedAggregation: [COUNT" in totals._jdf.queryExecution().toString()
        print(*totals.first())
        totals = spark.read.orc(["ours/empty", "ours/zstd"]).selectExpr("count(*)", "min(falling)", "min(single)")
        assert "PushedAggregation: [COUNT" in totals._jdf.queryExecution().toString()
        print(*totals.first()[:2])
        print(*spark.read.orc("ours/empty").selectExpr("count(*)", "min(id)", "max(day)", "max(double)").first())
        "#,
    );
    assert_eq!(printed, "35000 -1224930001 1073741824 0\n35000 -1224930001\n0 None None None");
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn old_dates_and_wall_clocks_cross_to_java_and_back_needs_spark() {
    let sandbox = Sandbox::new();
    let times = [
        "0001-01-02 00:00:00",
        "1582-10-04 23:59:59.999999",
        "1899-12-30 00:00:00",
        "1900-01-01 00:00:00",
        "1950-06-01 12:00:00.000001",
        "1969-12-31 23:59:58.5",
        "1988-07-01 12:00:00",
        "9999-12-31 23:59:59",
    ];
    let rows = times.map(|time| format!("{}|{time}|1.50|ab", &time[..10]));
    sandbox.write(
        "in.csv",
        format!("d|t|n|c\n{}\n1969-12-31|1969-12-31 23:59:59.5|0|\n", rows.join("\n")),
    );
    let types = json!([{"type": "date"}, {"type": "timestamp"}, {"type": "decimal(5,2)"}, {}]);
    let job = Job::new(
        plugin("txtfilereader", json!({"path": "in.csv", "fieldDelimiter": "|"})),
        plugin("orcwriter", json!({"path": "ours", "column": types})),
    );
    sandbox.run_job(&job.setting("errorLimit.record", 1)).success().says("last second of 1969");
    let printed = sandbox.spark(
        r#"
        for row in spark.read.orc("ours").selectExpr("concat_ws('|', d, t, n, c)").collect():
            print(row[0])
        text = spark.read.csv("in.csv", sep="|", header=True).where("c = 'ab'")
        text.selectExpr("date(d)", "timestamp(t)", "cast(n AS decimal(5,2))", "c").write.orc("theirs")
        "#,
    );
    assert_eq!(printed, rows.join("\n"));
    assert_eq!(sandbox.rows_of(plugin("orcreader", json!({"path": "theirs"}))), rows);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_folder_of_files_that_grew_over_time_is_one_table_needs_python() {
    let sandbox = Sandbox::new();
    for (name, content) in [("t/_SUCCESS", ""), ("t/empty", ""), ("t/.a.crc", "x")] {
        sandbox.write(name, content);
    }
    sandbox.python(
        r#"
        orc.write_table(pa.table({"id": pa.array(range(300_000), pa.int32()), "a": ["x"] * 300_000}), "t/old", stripe_size=1)
        assert orc.ORCFile("t/old").nstripes > 100
        orc.write_table(pa.table({"b": [1.5], "A": ["y"], "id": [-1]}), "t/new")
        orc.write_table(pa.table({"id": pa.array([], pa.int64())}), "t/none")
        names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction", "row"]
        orc.write_table(pa.table({name: [0] for name in names}), "delta")
        "#,
    );
    let rows =
        sandbox.rows_of(plugin("orcreader", json!({"path": "t", "column": ["id", "a", "b"]})));
    assert_eq!((rows.len(), &*rows[0], &*rows[1]), (300_001, "-1|y|1.5", "0|x|NULL"));
    let column = json!([{"index": 1, "type": "string"}, {"value": "7", "type": "long"}]);
    assert_eq!(
        sandbox.rows_of(plugin("orcreader", json!({"path": "t/new", "column": column}))),
        ["y|7"]
    );

    let whole = sandbox.read("t/new");
    sandbox.write("cut", &whole[..whole.len() - 9]);
    sandbox.write("text", "1,2\n");
    for (path, cause) in
        [("cut", "cut short"), ("text", "not an ORC file"), ("delta", "transactional")]
    {
        let job =
            Job::new(plugin("orcreader", json!({"path": path})), plugin("streamwriter", json!({})));
        sandbox.run_job(&job).failure().says(&format!("{path}: ")).says(cause);
    }
}

#[test]
fn unsigned_numbers_and_times_get_types_that_hive_has() {
    let sandbox = Sandbox::new();
    let columns: [(&str, ArrayRef); 3] = [
        ("a", Arc::new(UInt32Array::from(vec![4_000_000_000]))),
        ("b", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("c", Arc::new(Time64MicrosecondArray::from(vec![3_600_000_001]))),
    ];
    let records = RecordBatch::try_from_iter(columns).unwrap();
    let file = std::fs::File::create(sandbox.path("in.parquet")).unwrap();
    let mut writer = ::parquet::arrow::ArrowWriter::try_new(file, records.schema(), None).unwrap();
    writer.write(&records).unwrap();
    writer.close().unwrap();
    convert(&sandbox, ("parquet", "in.parquet"), ("orc", "out"), json!({}));
    let rows = sandbox.rows_of(plugin("orcreader", json!({"path": "out"})));
    assert_eq!(rows, ["4000000000|18446744073709551615|01:00:00.000001"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn files_without_names_take_those_of_the_others_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.write("t/_SUCCESS", "");
    sandbox.python(
        r#"
        orc.write_table(pa.table({"_col0": [1], "_col1": ["x"]}), "t/a.orc")
        orc.write_table(pa.table({"id": [2], "name": ["y"]}), "t/b.orc")
        orc.write_table(pa.table({"name": ["z"], "id": [3]}), "swapped.orc")
        "#,
    );
    let reader = |more| plugin("orcreader", merged(json!({"path": "t"}), more));
    assert_eq!(sandbox.rows_of(reader(json!({}))), ["1|x", "2|y"]);
    assert_eq!(sandbox.rows_of(reader(json!({"column": ["name"]}))), ["x", "y"]);
    let doubtful = reader(json!({"path": ["t", "swapped.orc"]}));
    let job = Job::new(doubtful, plugin("streamwriter", json!({})));
    sandbox.run_job(&job).failure().says("t/a.orc does not name its 2 columns");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn an_instant_comes_back_or_its_row_is_dirty_needs_python() {
    let sandbox = Sandbox::new();
    // Berlin's clocks show the second and the third at 02:30.
    sandbox.python(
        r#"
        kind, hours = pa.timestamp("s", "UTC"), [1729989000 + 3600 * hour for hour in [-1, 0, 1, 2]]
        at = pa.array([hours[0], hours[1], None, hours[3]], kind)
        pq.write_table(pa.table({"at": at, "list": pa.array([hours[:1], [], hours[2:], None], pa.list_(kind))}), "in.parquet")
        "#,
    );
    let job = Job::new(
        plugin("parquetreader", json!({"path": "in.parquet"})),
        plugin("orcwriter", json!({"path": "out"})),
    );
    let job = job.set("common.column.timeZone", "Europe/Berlin").setting("errorLimit.record", 2);
    sandbox.run_job(&job).success().says("twice");
    convert(&sandbox, ("orc", "out"), ("parquet", "back"), json!({}));
    let printed = sandbox.python(
        r#"
        print(*orc.read_table(glob.glob("out/*")[0])["at"])
        print(pq.read_table("back").to_pylist() == pq.read_table("in.parquet").take([0, 3]).to_pylist())
        "#,
    );
    assert_eq!(printed, "2024-10-27 01:30:00 2024-10-27 03:30:00\nTrue");
}
