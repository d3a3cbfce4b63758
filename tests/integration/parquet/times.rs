//! Nanoseconds, intervals and the calendars of Spark and Hive.

use serde_json::json;

use super::{copy, plain_copy, table};
use crate::support::{Sandbox, plugin};

/// Defines `save`, which writes columns with INT96 timestamps or without, and `nanos` and `ticks`.
const HELPERS: &str = r#"
import os
os.makedirs("in", exist_ok=True)
def save(name, int96=False, metadata=None, **columns):
    table = pa.table(columns).replace_schema_metadata(metadata)
    with pq.ParquetWriter(name, table.schema.remove_metadata(), use_deprecated_int96_timestamps=int96, store_schema=bool(metadata)) as file:
        file.write_table(table)
        metadata and file.add_key_value_metadata(metadata)
nanos, ticks = pa.timestamp("ns", "UTC"), [1700000000123456789, None, -1500000001]
"#;

fn python(sandbox: &Sandbox, script: &str) -> String {
    sandbox.python(&format!("{HELPERS}{script}"))
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn nanoseconds_cross_parquet_int96_and_orc_needs_python() {
    let sandbox = Sandbox::new();
    python(
        &sandbox,
        r#"
columns = {"at": pa.array(ticks, nanos), "list": pa.array([[], None, ticks], pa.list_(nanos)),
    "pair": pa.array([{"at": tick} if tick else None for tick in ticks], pa.struct({"at": nanos}))}
save("plain.parquet", **columns); save("int96.parquet", True, **columns); orc.write_table(pa.table(columns), "in.orc")
save("time.parquet", at=pa.array([1], pa.time64("ns")), list=pa.array([[1]], pa.list_(pa.time64("ns"))))"#,
    );
    for source in ["plain.parquet", "int96.parquet", "in.orc"] {
        let copy = |target: &str, more: &[&str]| {
            let target = format!("out/{source}{target}");
            sandbox
                .command(["copy", source, &target, "--verify"])
                .args(more)
                .env("TZ", "UTC")
                .run()
                .success();
        };
        copy(".parquet", &[]);
        copy(".hive.parquet", &["--write", "compatibility=hive"]);
        copy(".orc", &[]);
    }
    sandbox.run(["copy", "time.parquet", "time2.parquet"]).success();
    let printed = python(
        &sandbox,
        r#"
for name in glob.glob("out/*"):
    table = (orc if name.endswith(".orc") else pq).read_table(name).flatten()
    for column in [table["at"], table["pair.at"], table["list"].combine_chunks().flatten()]:
        assert column.type.unit == "ns" and column.cast(pa.int64()).to_pylist() == ticks, name
times = pq.read_table("time2.parquet")
print(len(glob.glob("out/*")), times["at"][0], times["list"][0].values[0].value)"#,
    );
    assert_eq!(printed, "9 00:00:00.000000001 1");
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn int96_is_read_in_the_unit_that_its_values_need_needs_python() {
    let sandbox = Sandbox::new();
    python(
        &sandbox,
        r#"
ends = pa.array([datetime.datetime.min, datetime.datetime.max], pa.timestamp("us"))
save("in/a.parquet", True, ends=ends, plain=pa.array([0, 1000], nanos), fine=pa.array([0, 1], nanos))
os.mkdir("mixed"); save("mixed/a.parquet", True, at=ends); save("mixed/b.parquet", True, at=pa.array([1], nanos))"#,
    );
    sandbox.run_job(&plain_copy()).success();
    let printed =
        sandbox.python("print(*[kind.unit for kind in pq.read_table('out').schema.types])");
    assert_eq!(printed, "us us ns");
    assert_eq!(
        table(&sandbox)[1..],
        [
            "0001-01-01T00:00:00Z|1970-01-01T00:00:00Z|1970-01-01T00:00:00Z",
            "9999-12-31T23:59:59.999999Z|1970-01-01T00:00:00.000001Z|1970-01-01T00:00:00.000000001Z"
        ]
    );

    // No Arrow type holds both such years and nanoseconds.
    let mixed = |timestamps: &str| {
        let reader = json!({"path": "mixed", "timestamps": timestamps});
        sandbox.run_job(
            &copy(reader, json!({"writeMode": "truncate"})).setting("errorLimit.record", 0),
        )
    };
    mixed("auto").failure().says("`timestamps`");
    mixed("nanos").failure().says("1677");
    mixed("micros").success();
    assert_eq!(table(&sandbox)[2], "1970-01-01T00:00:00Z");
    mixed("text").success();
    assert_eq!(
        table(&sandbox)[1..],
        [
            "0001-01-01 00:00:00+00:00",
            "1970-01-01 00:00:00.000000001+00:00",
            "9999-12-31 23:59:59.999999+00:00"
        ]
    );
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn an_interval_keeps_its_months_needs_python() {
    let sandbox = Sandbox::new();
    let query = "SELECT v, [v] AS list FROM (VALUES (INTERVAL '14 months 3 days 800:05:06.007'), (NULL)) t(v)";
    python(&sandbox, &format!("duckdb.sql(\"COPY ({query}) TO 'in/a.parquet'\")"));
    sandbox.run_job(&plain_copy()).success();
    let back = "SELECT v::INTERVAL, list::INTERVAL[] FROM 'out/*.parquet'";
    assert_eq!(sandbox.duckdb(back), sandbox.duckdb(query));
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn the_footer_tells_the_calendar_needs_python() {
    let sandbox = Sandbox::new();
    python(
        &sandbox,
        r#"
for name, metadata in {
    "spark2": {"org.apache.spark.sql.parquet.row.metadata": "{}"},
    "spark30": {"org.apache.spark.version": "3.0.1"},
    "spark35": {"org.apache.spark.version": "3.5.1"},
    "legacy": {"org.apache.spark.version": "3.5.1", "org.apache.spark.legacyDateTime": ""},
    "hive3": {"writer.time.zone": "UTC"},
    "hive4": {"writer.time.zone": "UTC", "writer.date.proleptic": "false"},
}.items():
    # 0001-01-03 in the hybrid calendar, and 0001-01-01 in the Gregorian.
    day = datetime.datetime(1, 1, 1)
    save(name, True, metadata, days=pa.array([[day.date()]]), at=pa.array([day]))"#,
    );
    let run = |reader| {
        let job = copy(reader, json!({"writeMode": "truncate"})).setting("errorLimit.record", 0);
        sandbox.run_job(&job.set("common.column.timeZone", "UTC"))
    };
    for (reader, date, int96) in [
        (json!({"path": "spark2"}), 3, 3),
        (json!({"path": "spark30"}), 1, 3),
        (json!({"path": "spark35"}), 1, 1),
        (json!({"path": "legacy"}), 3, 1),
        (json!({"path": "hive4"}), 3, 3),
        (json!({"path": "hive3", "calendar": "hybrid"}), 3, 3),
    ] {
        run(reader.clone()).success();
        assert_eq!(
            table(&sandbox)[1],
            format!("[0001-01-0{date}]|0001-01-0{int96}T00:00:00Z"),
            "{reader}"
        );
    }
    run(json!({"path": "hive3"})).failure().says("`calendar`");
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn old_dates_in_sparks_legacy_calendar_are_those_that_it_shows_needs_spark() {
    let sandbox = Sandbox::new();
    let printed = sandbox.spark(
        r#"
        for kind in ["datetime", "int96"]:
            spark.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", "LEGACY")
        rows = spark.sql("""SELECT date(t) AS d, timestamp(t) AS t, map('k', array(struct(date(t), timestamp(t)))) AS m
            FROM VALUES ('0001-01-01 12:00:00'), ('1582-10-04 23:59:59.999'), ('1899-12-30'), ('1900-01-02') AS v(t)""")
        for kind in ["INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"]:
            spark.conf.set("spark.sql.parquet.outputTimestampType", kind)
            rows.write.parquet(kind)
        for kind in ["datetime", "int96"]:
            spark.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", "CORRECTED")
        rows.write.parquet("corrected")
        print(rows.count())
        "#,
    );
    let rows = |path| sandbox.rows_of(plugin("parquetreader", json!({"path": path})));
    let expected = rows("corrected");
    assert_eq!(expected.len().to_string(), printed);
    for path in ["INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"] {
        assert_eq!(rows(path), expected, "{path}");
    }
}
