//! What other tools make of the files of `parquetwriter`, and how these are named and cut.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::i256;
use serde_json::json;

use super::{copy, load, outputs, plain_copy, save, table};
use crate::support::Sandbox;

const CODECS: [&str; 5] = ["Snappy", "ZSTD", "gzip", "none", "LZ4"];

/// One row of the types that warehouses most often misread.
fn save_awkward_types(sandbox: &Sandbox) {
    let decimal = |value, precision, scale| {
        Arc::new(
            Decimal128Array::from(vec![value]).with_precision_and_scale(precision, scale).unwrap(),
        )
    };
    // 2031-01-02 03:04:05.678901
    let moment = TimestampMicrosecondArray::from(vec![1_925_089_445_678_901]);
    let huge = Decimal256Array::from(vec![i256::from(15)]).with_precision_and_scale(50, 1).unwrap();
    let columns: [(&str, ArrayRef); 10] = [
        ("u32", Arc::new(UInt32Array::from(vec![4_000_000_000]))),
        ("u64", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("whole", decimal(1234, 5, 0)),
        ("cents", decimal(-5, 12, 2)),
        ("wall", Arc::new(moment.clone())),
        ("instant", Arc::new(moment.with_timezone("+02:00"))),
        ("time", Arc::new(Time64MicrosecondArray::from(vec![3_723_000_456]))),
        ("duration", Arc::new(DurationMillisecondArray::from(vec![-360_000_500]))),
        ("huge", Arc::new(huge)),
        ("nothing", Arc::new(NullArray::new(1))),
    ];
    save(sandbox, "in/a.parquet", columns);
}

/// Writes about 5 MB of text and numbers to a folder for each codec.
fn write_each_codec(sandbox: &Sandbox) {
    let ids = Int64Array::from_iter((0..100_000).map(|n| (n % 10 > 0).then_some(n)));
    let texts = (0..100_000).map(|n| format!("row {n:0>40}"));
    let texts = Arc::new(StringArray::from_iter_values(texts));
    let kinds = Arc::new(StringArray::from_iter_values((0..100_000).map(|n| ["a", "b"][n % 2])));
    save(sandbox, "in/a.parquet", [("id", Arc::new(ids)), ("text", texts), ("kind", kinds)]);
    for codec in CODECS {
        let writer = json!({"path": codec.to_lowercase(), "compress": codec});
        sandbox.run_job(&copy(json!({}), writer)).success();
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn types_are_those_that_warehouses_read_needs_python() {
    let sandbox = Sandbox::new();
    save_awkward_types(&sandbox);
    sandbox.run_job(&plain_copy()).success();
    let printed = sandbox.python(
        r#"
        file = pq.ParquetFile(glob.glob("out/*.parquet")[0])
        for stored, column in zip(file.schema, file.read().columns):
            print(stored.physical_type, column.type, column[0].as_py())
        "#,
    );
    let expected = [
        "INT64 int64 4000000000",
        "FIXED_LEN_BYTE_ARRAY decimal128(20, 0) 18446744073709551615",
        "INT32 decimal128(5, 0) 1234",
        "INT64 decimal128(12, 2) -0.05",
        "INT64 timestamp[us] 2031-01-02 03:04:05.678901",
        "INT64 timestamp[us, tz=UTC] 2031-01-02 03:04:05.678901+00:00",
        "BYTE_ARRAY string 01:02:03.000456",
        "BYTE_ARRAY string -100:00:00.5",
        "BYTE_ARRAY string 1.5",
        "BYTE_ARRAY string None",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
    let rows = sandbox.duckdb("SELECT u32, u64, whole, cents, wall FROM 'out/*.parquet'");
    assert_eq!(rows, ["4000000000|18446744073709551615|1234|-0.05|2031-01-02 03:04:05.678901"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn hive_mode_has_int96_in_the_jobs_zone_and_fixed_length_decimals_needs_python() {
    let sandbox = Sandbox::new();
    save_awkward_types(&sandbox);
    let job = copy(json!({}), json!({"compatibility": "Hive"}));
    sandbox.run_job(&job.set("common.column.timeZone", "GMT+3")).success();
    let printed = sandbox.python(
        r#"
        file = pq.ParquetFile(glob.glob("out/*.parquet")[0])
        for stored, column in list(zip(file.schema, file.read().columns))[2:6]:
            print(stored.physical_type, column[0].as_py())
        "#,
    );
    let expected = [
        "FIXED_LEN_BYTE_ARRAY 1234",
        "FIXED_LEN_BYTE_ARRAY -0.05",
        "INT96 2031-01-02 00:04:05.678901",
        "INT96 2031-01-02 03:04:05.678901",
    ];
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn pyarrow_and_duckdb_read_each_codec_needs_python() {
    let sandbox = Sandbox::new();
    write_each_codec(&sandbox);
    let printed = sandbox.python(
        r#"
        for codec in ["snappy", "zstd", "gzip", "none", "lz4"]:
            assert pq.read_table(codec).columns == pq.read_table("in").columns, codec
            if codec != "lz4":
                query = f"SELECT count(*), sum(id) FROM '{codec}/*.parquet' WHERE kind = 'b'"
                print(*duckdb.sql(query).fetchall()[0])
        "#,
    );
    assert_eq!(printed, ["50000 2500000000"; 4].join("\n"));
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn spark_reads_each_codec_and_both_modes_needs_spark() {
    let sandbox = Sandbox::new();
    write_each_codec(&sandbox);
    save_awkward_types(&sandbox);
    for mode in ["standard", "hive"] {
        sandbox.run_job(&copy(json!({}), json!({"path": mode, "compatibility": mode}))).success();
    }
    let printed = sandbox.spark(
        r#"
        for codec in ["snappy", "zstd", "gzip", "none", "lz4"]:
            rows = spark.read.parquet(codec).where("kind = 'b' AND text = printf('row %040d', id)")
            print(*rows.selectExpr("count(*)", "sum(id)").first())
        for mode in ["standard", "hive"]:
            rows = spark.read.parquet(mode).where("cents < 0")
            print(*rows.select([rows[name].cast("string") for name in rows.columns]).first())
        "#,
    );
    let row = "4000000000 18446744073709551615 1234 -0.05 2031-01-02 03:04:05.678901 \
        2031-01-02 11:04:05.678901 01:02:03.000456 -100:00:00.5 1.5 None";
    assert_eq!(printed, [&["50000 2500000000"; 5][..], &[row; 2]].concat().join("\n"));
}

#[test]
fn nanoseconds_arrive_unless_a_declared_type_has_none() {
    let sandbox = Sandbox::new();
    let times = TimestampNanosecondArray::from(vec![1000, 1]);
    save(&sandbox, "in/a.parquet", [("at", Arc::new(times))]);
    sandbox.run_job(&plain_copy()).success();
    assert_eq!(
        table(&sandbox)[1..],
        ["1970-01-01T00:00:00.000000001", "1970-01-01T00:00:00.000001"]
    );

    let job = copy(json!({}), json!({"writeMode": "truncate", "column": [{"type": "timestamp"}]}));
    sandbox.run_job(&job.setting("errorLimit.record", 1)).success().says("microsecond");
    assert_eq!(table(&sandbox), ["at", "1970-01-01T00:00:00.000001"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn pyarrow_goes_by_the_bounds_of_floats_needs_python() {
    let sandbox = Sandbox::new();
    save(&sandbox, "in/a.parquet", [("x", Arc::new(Float64Array::from(vec![1.5, 2.5])))]);
    sandbox.run_job(&plain_copy()).success();
    let printed = sandbox.python(
        r#"
        bounds = pq.read_metadata(glob.glob("out/*")[0]).row_group(0).column(0).statistics
        print(bounds.has_min_max, bounds.min, bounds.max)
        "#,
    );
    assert_eq!(printed, "True 1.5 2.5");
}

#[test]
fn the_column_list_names_and_types_the_output() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let (amounts, ids) = (StringArray::from(vec!["1.5", "x"]), Int64Array::from(vec![1, 2]));
    save(&sandbox, "in/a.parquet", [("a", Arc::new(amounts)), ("b", Arc::new(ids))]);
    let run = |column| sandbox.run_job(&copy(json!({}), json!({"column": column})));
    run(json!([{"name": "B"}, {}])).failure().says("both named");
    run(json!([{"name": "x"}])).failure().says("lists 1 columns, but rows have 2");
    run(json!([{"name": "amount", "type": "DECIMAL(4,2)"}, {"type": "string"}])).success();
    assert_eq!(table(&sandbox), ["amount|b", "1.50|1"]);
}

#[test]
fn no_rows_leave_one_file_with_the_schema_or_none() {
    let sandbox = Sandbox::new();
    for name in ["in/a.parquet", "in/b.parquet"] {
        save(&sandbox, name, [("id", Arc::new(Int64Array::from(vec![0; 0])))]);
    }
    sandbox.run_job(&copy(json!({}), json!({"generateEmptyFile": false}))).success();
    assert_eq!(sandbox.all_files("out"), [""; 0]);
    sandbox.run_job(&plain_copy()).success();
    assert_eq!((sandbox.all_files("out").len(), table(&sandbox)), (1, vec!["id".to_owned()]));
}

#[test]
fn a_hundred_megabytes_roll_into_four_files_of_thirty() {
    let sandbox = Sandbox::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = vec![0; 100_000_000];
    rng.fill(&mut noise);
    let values = BinaryArray::from_iter_values(noise.chunks(1000));
    save(&sandbox, "in/a.parquet", [("noise", Arc::new(values))]);
    let job = copy(json!({}), json!({"maxFileSize": 30_000_000}));
    sandbox.run_job(&job).success();
    assert_eq!(sandbox.report()["tasks"]["total"], 1);
    let size = |name: &String| sandbox.path("out").join(name).metadata().unwrap().len();
    let mut sizes: Vec<_> = sandbox.files("out").iter().map(size).collect();
    sizes.sort();
    assert_eq!(sizes.len(), 4);
    assert!(sizes[1..].iter().all(|size| size.abs_diff(30_000_000) < 1_000_000), "{sizes:?}");
    assert_eq!(outputs(&sandbox).into_iter().map(|f| load(f).num_rows()).sum::<usize>(), 100_000);
}

#[test]
fn huge_rows_after_tiny_ones_all_arrive_in_row_groups_cut_by_bytes() {
    let sandbox = Sandbox::new();
    let mut noise = vec![0; 80 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let large = noise.chunks(4 << 20).chain([&noise[..]]);
    let values = BinaryArray::from_iter_values(noise.chunks(3).take(100_000).chain(large));
    save(&sandbox, "in/a.parquet", [("value", Arc::new(values.clone()))]);
    sandbox.run_job(&plain_copy()).success();
    let file = outputs(&sandbox).remove(0);
    assert!(file.metadata().num_row_groups() >= 3);
    assert!(*load(file).column(0).as_binary() == values);
}
