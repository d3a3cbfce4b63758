//! What `parquetreader` makes of other tools' files, of several files, and of broken ones.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int32Array, Int64Array, StringArray};
use serde_json::json;

use super::{copy, outputs, plain_copy, save, table};
use crate::support::Sandbox;

fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn texts<const N: usize>(values: [&str; N]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

#[test]
fn columns_are_chosen_by_name_or_index_with_constants_and_the_file() {
    let sandbox = Sandbox::allowing_dirty_rows();
    let columns =
        [("Id", longs([1, 2])), ("x", longs([0, 0])), ("day", texts(["02/01/2031", "?"]))];
    save(&sandbox, "in/a.parquet", columns);
    let column = json!([
        {"index": 2, "type": "date", "format": "dd/MM/yyyy"},
        "ID",
        {"index": 0, "name": "again", "type": "decimal(5,1)"},
        {"value": "7", "type": "long", "name": "seven"},
        "_source_file",
    ]);
    sandbox.run_job(&copy(json!({"column": column}), json!({}))).success();
    assert_eq!(
        table(&sandbox),
        ["day|ID|again|seven|_source_file", "2031-01-02|1|1.0|7|in/a.parquet"]
    );
    let rejects = sandbox.rejects();
    assert_eq!((rejects.len(), &rejects[0]["column"]), (1, &json!("day")));
}

#[test]
fn constants_alone_give_one_row_for_each_of_the_file() {
    let sandbox = Sandbox::new();
    save(&sandbox, "in/a.parquet", [("id", longs([1, 2]))]);
    sandbox.run_job(&copy(json!({"column": [{"value": "x"}]}), json!({}))).success();
    assert_eq!(table(&sandbox), ["c0", "x", "x"]);
}

#[test]
fn money_declared_as_double_reaches_a_decimal_target_exactly() {
    let sandbox = Sandbox::new();
    let money = Decimal128Array::from(vec![1234567890123456789012]).with_precision_and_scale(22, 2);
    save(&sandbox, "in/a.parquet", [("money", Arc::new(money.unwrap()))]);
    let reader = json!({"column": [{"index": 0, "type": "double"}]});
    sandbox.run_job(&copy(reader, json!({"column": [{"type": "decimal(30,2)"}]}))).success();
    assert_eq!(table(&sandbox), ["money", "12345678901234567890.12"]);
}

#[test]
fn a_misspelt_column_gets_a_suggestion() {
    let sandbox = Sandbox::new();
    save(&sandbox, "in/a.parquet", [("amount", longs([1]))]);
    let job = copy(json!({"column": ["amuont"]}), json!({}));
    sandbox.run_job(&job).failure().says("did you mean `amount`?");
}

#[test]
fn files_are_matched_by_name_and_markers_are_skipped() {
    let sandbox = Sandbox::new();
    save(
        &sandbox,
        "in/a.parquet",
        [("id", Arc::new(Int32Array::from(vec![1]))), ("name", texts(["a"]))],
    );
    let later = [("added", longs([5])), ("NAME", texts(["b"])), ("id", longs([1 << 40]))];
    save(&sandbox, "in/b.parquet", later);
    for (marker, content) in [("_SUCCESS", "{}"), (".a.parquet.crc", "crc"), ("empty.parquet", "")]
    {
        sandbox.write(format!("in/{marker}"), content);
    }
    sandbox.run_job(&plain_copy()).success();
    assert_eq!(table(&sandbox), ["id|name|added", "1099511627776|b|5", "1|a|NULL"]);
}

#[test]
fn an_index_follows_its_name_and_holds_in_a_file_with_other_names() {
    let sandbox = Sandbox::new();
    save(&sandbox, "in/a.parquet", [("id", longs([1])), ("n", longs([0]))]);
    save(&sandbox, "in/b.parquet", [("n", longs([0])), ("id", longs([2]))]);
    save(&sandbox, "in/c.parquet", [("_col0", longs([3])), ("_col1", longs([0]))]);
    sandbox.run_job(&copy(json!({"column": [{"index": 0}]}), json!({}))).success();
    assert_eq!(table(&sandbox), ["id", "1", "2", "3"]);
}

#[test]
fn files_without_a_name_in_common_are_not_merged_into_nulls() {
    let sandbox = Sandbox::new();
    save(&sandbox, "in/a.parquet", [("id", longs([1]))]);
    save(&sandbox, "in/b.parquet", [("c0", longs([2]))]);
    sandbox.run_job(&plain_copy()).failure().says("no column name in common");
    sandbox.run_job(&copy(json!({"column": ["id"]}), json!({}))).failure().says("b.parquet");
    sandbox.run_job(&copy(json!({"column": [{"index": 0}]}), json!({}))).success();
    assert_eq!(table(&sandbox), ["id", "1", "2"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn a_page_that_fails_its_checksum_stops_the_job_needs_python() {
    let sandbox = Sandbox::new();
    sandbox.python(
        r#"
        pq.write_table(pa.table({"v": ["pear"]}), "in", compression="none", write_page_checksum=True)
        whole = open("in", "rb").read()
        open("in", "wb").write(whole.replace(b"pear", b"bear"))
        "#,
    );
    sandbox.run_job(&plain_copy()).failure().says("checksum");
}

#[test]
fn clashing_types_name_both_files_until_a_type_is_declared() {
    let sandbox = Sandbox::new();
    save(&sandbox, "in/a.parquet", [("id", longs([1]))]);
    save(&sandbox, "in/b.parquet", [("id", texts(["2"]))]);
    sandbox.run_job(&plain_copy()).failure().says("`id`").says("a.parquet").says("b.parquet");
    let job = copy(json!({"column": [{"name": "id", "type": "long"}]}), json!({}));
    sandbox.run_job(&job).success();
    assert_eq!(table(&sandbox), ["id", "1", "2"]);
}

#[test]
fn a_large_file_is_split_by_row_groups() {
    let sandbox = Sandbox::new();
    let rows = 4_500_000;
    let scatter = |n: i64| n.wrapping_mul(0x5851_F42D_4C95_7F2D);
    save(&sandbox, "in/a.parquet", [("n", longs((0..rows).map(scatter)))]);
    sandbox.run_job(&plain_copy().channels(2)).success();
    assert_eq!(sandbox.report()["tasks"]["total"], 2);
    let parts = outputs(&sandbox).into_iter().map(super::load);
    let mut parts: Vec<_> = parts.map(|part| Int64Array::from(part.column(0).to_data())).collect();
    parts.sort_by_key(|part| part.value(0) != 0);
    assert!(parts.iter().flatten().flatten().eq((0..rows).map(scatter)));
}

#[test]
fn a_file_that_is_not_whole_parquet_is_named_with_the_cause() {
    let sandbox = Sandbox::new();
    save(&sandbox, "whole", [("id", longs(0..1000))]);
    let whole = sandbox.read("whole");
    let cases = [
        (&b"id,name\n1,a\n"[..], "not a Parquet file"),
        (b"x", "not a Parquet file"),
        (&whole[..whole.len() / 2], "cut short"),
        (b"PAR1\xff\xff\xff\x7fPAR1", "corrupt"),
        (&[&whole[..100], &whole[5000..]].concat(), "corrupt"),
    ];
    for (content, cause) in cases {
        sandbox.write("in/a.parquet", content);
        sandbox.run_job(&plain_copy()).failure().says("in/a.parquet").says(cause);
        assert_eq!(sandbox.all_files("out"), [""; 0]);
    }
}

#[test]
fn a_damaged_byte_never_causes_a_panic() {
    let sandbox = Sandbox::new();
    let names = StringArray::from_iter((0..60).map(|n| (n % 7 > 0).then(|| format!("n{}", n % 5))));
    save(&sandbox, "whole", [("id", longs(0..60)), ("name", Arc::new(names))]);
    let (whole, mut rng) = (sandbox.read("whole"), fastrand::Rng::with_seed(1));
    let job = copy(json!({}), json!({"writeMode": "truncate"}));
    let mut refused = 0;
    for _ in 0..200 {
        let mut damaged = whole.clone();
        damaged[rng.usize(..whole.len())] = rng.u8(..);
        sandbox.write("in/a.parquet", damaged);
        let run = sandbox.run_job(&job);
        if run.code != 0 {
            run.failure().says("in/a.parquet");
            refused += 1;
        }
    }
    assert!(refused > 20);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn files_of_pyarrow_and_duckdb_are_read_in_every_codec_needs_python() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("in")).unwrap();
    sandbox.python(
        r#"
        duckdb.execute("""CREATE TABLE t AS SELECT i, nullif(i % 9, 3)::INT AS small, i / 7 AS float,
            'é' || i % 50 AS word, md5(i::TEXT) AS hash, (i / 100)::DECIMAL(12,2) AS money,
            i::DECIMAL(30,5) AS wide, DATE '2031-01-02' + i::INT AS day, i % 2 = 0 AS even,
            [i, NULL] AS list, {'a': i, 'b': ['x']} AS struct, MAP {'k': i} AS map
            FROM range(3000) r(i)""")
        for codec in ["uncompressed", "snappy", "gzip", "zstd", "brotli", "lz4_raw"]:
            for version in ["V1", "V2"]:
                duckdb.execute(f"""COPY t TO 'in/duckdb-{codec}-{version}'
                    (FORMAT parquet, COMPRESSION {codec}, PARQUET_VERSION {version})""")
        table = pq.read_table("in/duckdb-snappy-V1")
        table = table.set_column(3, "word", table["word"].dictionary_encode())
        table = table.set_column(4, "hash", table["hash"].cast(pa.large_string()))
        for codec in ["none", "snappy", "gzip", "zstd", "brotli", "lz4"]:
            for version in ["1.0", "2.0"]:
                pq.write_table(table, f"in/pyarrow-{codec}-{version}", compression=codec,
                    data_page_version=version, row_group_size=1000, write_page_checksum=True)
        "#,
    );
    sandbox.run_job(&plain_copy()).success();
    let differences = "SELECT count(*) FROM (FROM 'out/*.parquet' \
        EXCEPT ALL SELECT t.* FROM read_parquet('in/duckdb-snappy-V1') t, range(24))";
    assert_eq!(sandbox.duckdb(differences), ["0"]);
    assert_eq!(sandbox.report()["records"]["written"], 24 * 3000);
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn files_of_spark_are_read_with_int96_of_any_year_needs_spark() {
    let sandbox = Sandbox::new();
    sandbox.spark(
        r#"
        spark.conf.set("spark.sql.parquet.int96RebaseModeInWrite", "CORRECTED")
        rows = spark.sql("""SELECT TIMESTAMP '9999-12-31 23:59:59.999999Z' AS last,
            array(TIMESTAMP '1000-01-02 03:04:05Z') AS early, -0.05 AS money, 'é' AS text""")
        for codec in ["none", "snappy", "gzip", "zstd", "lz4"]:
            spark.conf.set("spark.sql.parquet.writeLegacyFormat", codec == "gzip")
            rows.write.parquet(f"in/{codec}", compression=codec)
        "#,
    );
    sandbox.run_job(&plain_copy()).success();
    let row = "9999-12-31T23:59:59.999999Z|[1000-01-02T03:04:05Z]|-0.05|é";
    assert_eq!(table(&sandbox)[1..], [row; 5]);
}
