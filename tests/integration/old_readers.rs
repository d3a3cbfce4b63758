//! Our Parquet and ORC in readers of the last five years, read whole and through their statistics.

use serde_json::{Value, json};

use crate::support::{Job, Sandbox, merged, plugin};

/// Writes `in.parquet`, which has no statistics, and `none.parquet`, which has no rows. Each `part`
/// becomes a file of its own, with other bounds than the rest.
const TABLE: &str = r#"
floats = {"plain": [1.5, 2.5, None], "nan": [1.5, float("nan"), 2.5], "onlynan": [float("nan")] * 3,
    "minus": [-0.0] * 3, "plus": [0.0] * 3, "wide": [float("-inf"), -0.0, float("inf")], "nulls": [None] * 3}
cases = [(part, number) for part, numbers in floats.items() for number in numbers]
def column(kind, value):
    return pa.array([None if part == "nulls" else value(row, x) for row, (part, x) in enumerate(cases)], kind)
def moment(row, x):
    return datetime.datetime(2031, 1, 2, 3, 4, 5, 678901) + datetime.timedelta(row)
table = pa.table({
    "id": range(len(cases)),
    "f": column(pa.float32(), lambda row, x: x),
    "d": column(pa.float64(), lambda row, x: x),
    "flag": column(pa.bool_(), lambda row, x: row < 3),
    "tiny": column(pa.int8(), lambda row, x: row - 9),
    "small": column(pa.int16(), lambda row, x: row - 9),
    "whole": column(pa.int32(), lambda row, x: row - 9),
    "words": column(pa.string(), lambda row, x: "杭" * 400 + str(row) if row > 14 else "abc"[:row]),
    "bytes": column(pa.binary(), lambda row, x: bytes([row * 12])),
    "cents": column(pa.decimal128(9, 2), lambda row, x: decimal.Decimal(row - 9)),
    "money": column(pa.decimal128(18, 2), lambda row, x: decimal.Decimal(row - 9)),
    "huge": column(pa.decimal128(38, 9), lambda row, x: decimal.Decimal(row - 9) * 10**20),
    "born": column(pa.date32(), lambda row, x: moment(row, x).date()),
    "seen": column(pa.timestamp("us", "UTC"), moment),
    "series": column(pa.list_(pa.float64()), lambda row, x: [x, None]),
    "point": column(pa.struct({"x": pa.float64(), "y": pa.float32()}), lambda row, x: {"x": x, "y": x}),
    "pairs": column(pa.map_(pa.string(), pa.float64()), lambda row, x: [("k", x)]),
    "part": [part for part, x in cases],
})
pq.write_table(table, "in.parquet", write_statistics=False)
pq.write_table(table.drop(["part"]).slice(0, 0), "none.parquet")
json.dump([
    "d > 2", "d < 2", "d = 0", "d >= 0", "d <= 0", "d <> 1.5", "d IS NULL", "f > 2", "f = 0", "flag",
    "tiny < 0", "small > 0", "whole = 3", "words > 'b'", "words = ''", "words IS NOT NULL", "cents < 0",
    "money > 0", "huge < 0", "born > DATE '2031-01-10'", "seen IS NOT NULL",
], open("filters.json", "w"))
"#;

/// Writes the table, and a file without rows, to the folder `{format}/{name}`.
fn write(sandbox: &Sandbox, format: &str, name: &str, options: Value) {
    let folder = format!("{format}/{name}");
    for (source, layout) in [
        ("in.parquet", json!({"path": folder, "partitionBy": ["part"]})),
        ("none.parquet", json!({"path": format!("{folder}/part=none")})),
    ] {
        let reader = plugin("parquetreader", json!({"path": source}));
        let writer = plugin(&format!("{format}writer"), merged(layout, options.clone()));
        let job = Job::new(reader, writer).set("common.column.timeZone", "UTC");
        sandbox.run_job(&job.setting("errorLimit.record", 0)).success();
    }
}

fn write_all(sandbox: &Sandbox) {
    sandbox.old_python(TABLE);
    for codec in ["none", "snappy", "gzip", "zstd", "lz4"] {
        write(sandbox, "parquet", codec, json!({"compress": codec}));
        write(sandbox, "orc", codec, json!({"compress": codec}));
    }
    write(sandbox, "parquet", "hive", json!({"compatibility": "hive"}));
}

#[test]
#[ignore = "needs old readers; run tests/run"]
fn polars_datafusion_pyarrow_and_duckdb_needs_oldreaders() {
    let sandbox = Sandbox::new();
    write_all(&sandbox);
    let printed = sandbox.old_python(
        r#"
        import datafusion, polars, pyarrow.dataset as ds
        source, filters = pq.read_table("in.parquet").drop(["part"]), json.load(open("filters.json"))
        def whole(tables):
            table = pa.concat_tables(table for table in tables if len(table)).sort_by("id")
            texts = lambda column: repr(column.to_pylist())
            # Each reader has its own form for the last column, which is a map.
            for name in source.column_names[:-1]:
                assert texts(table[name].cast(source[name].type)) == texts(source[name]), name
        def of_polars(files):
            frame = polars.scan_parquet(files, hive_partitioning=False)
            ids = lambda where: frame.filter(polars.sql_expr(where)).select("id").collect()["id"].to_list()
            return pa.Table.from_pylist(frame.collect().drop("pairs").to_dicts()), ids
        def of_datafusion(files):
            session = datafusion.SessionContext(datafusion.SessionConfig({"datafusion.execution.parquet.schema_force_view_types": "false"}))
            session.register_parquet("t", files[0].split("part=")[0])
            rows = lambda query: session.sql(query).to_arrow_table()
            return rows("SELECT * FROM t"), lambda where: rows(f"SELECT id FROM t WHERE {where}")["id"].to_pylist()
        def of_duckdb(files):
            frame = duckdb.read_parquet(files, hive_partitioning=False)
            return frame.arrow(), lambda where: [row[0] for row in frame.filter(where).select("id").fetchall()]
        for codec in ["none", "snappy", "gzip", "zstd", "lz4", "hive"]:
            files = sorted(glob.glob(f"parquet/{codec}/*/*"))
            assert len(files) == 8
            whole(pq.ParquetFile(file).read() for file in files)
            for test in [ds.field("d") > 2, ds.field("d") == 0, ds.field("f") != 1.5, ds.field("point", "x") != 1.5]:
                found = ds.dataset(files).to_table(filter=test)["id"]
                assert sorted(found.to_pylist()) == source.filter(test)["id"].to_pylist(), (codec, test)
            # Neither Polars nor DuckDB has Hadoop's framing of LZ4, whoever wrote it.
            for reader in [of_datafusion] if codec == "lz4" else [of_datafusion, of_polars, of_duckdb]:
                (table, ids), (_, expected) = reader(files), reader(["in.parquet"])
                whole([table])
                for where in filters:
                    assert sorted(ids(where)) == sorted(expected(where)), (codec, reader, where)
            if codec != "hive":
                whole(orc.read_table(file) for file in glob.glob(f"orc/{codec}/*/*"))
        for part in ["plain", "nan", "minus", "plus"]:
            group = pq.read_metadata(glob.glob(f"parquet/none/part={part}/*")[0]).row_group(0)
            print(part, *{(bounds.min, bounds.max) for bounds in [group.column(at).statistics for at in [1, 2, 14, 15]]})
        "#,
    );
    assert_eq!(printed, "plain (1.5, 2.5)\nnan (None, None)\nminus (-0.0, 0.0)\nplus (-0.0, 0.0)");
}

#[test]
#[ignore = "needs Spark 3.0; run tests/run"]
fn spark_3_0_needs_oldreaders_needs_oldspark() {
    let sandbox = Sandbox::new();
    write_all(&sandbox);
    // The other codecs need Hadoop's native libraries, or a later ORC.
    let printed = sandbox.old_spark(
        r#"
        import json
        def texts(frame):
            return sorted(row[0] for row in frame.drop("part").selectExpr("to_json(struct(*))").collect())
        def moments(frame):
            return sorted(frame.selectExpr("id", "string(seen)").collect())
        def matches(frame):
            scans = [frame.where(where).selectExpr(str(at), "id") for at, where in enumerate(filters)]
            return sorted(tuple(row) for row in reduce(lambda a, b: a.union(b), scans).collect())
        source, filters = spark.read.parquet("in.parquet"), json.load(open("filters.json"))
        filters += ["d = double('NaN')", "point.x > 2", "seen = TIMESTAMP '2031-01-04 03:04:05.678901'"]
        for folder in ["parquet/none", "parquet/gzip", "parquet/snappy", "parquet/hive", "orc/none", "orc/gzip", "orc/lz4", "orc/snappy"]:
            frame = spark.read.format(folder.split("/")[0]).load(folder)
            assert texts(frame) == texts(source) and moments(frame) == moments(source), folder
        spark.conf.set("spark.sql.parquet.filterPushdown", "false")
        expected = matches(source)
        spark.conf.set("spark.sql.parquet.filterPushdown", "true")
        # It looks for 0.0 in a dictionary and overlooks -0.0, whoever wrote the file.
        spark.conf.set("parquet.filter.dictionary.enabled", "false")
        for folder in ["parquet/snappy", "parquet/hive", "orc/snappy"]:
            found = matches(spark.read.format(folder.split("/")[0]).load(folder))
            assert found == expected, (folder, [(filters[at], row) for at, row in set(found) ^ set(expected)])
        print(spark.version)
        "#,
    );
    assert_eq!(printed, "3.0.1");
}
