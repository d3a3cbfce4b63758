//! The jobs in `conf/examples`, run as the manual says: from a folder that holds `datasets`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;

use crate::support::{Job, MySql, Postgres, REPOSITORY, Sandbox, Store, plugin};

const SAMPLE_ROWS: usize = 300;
const WRITTEN: &str = "out/orders/*.parquet";

fn run_example(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in ["conf", "datasets"] {
        symlink(Path::new(REPOSITORY).join(folder), sandbox.path(folder)).unwrap();
    }
    let job = format!("conf/examples/{name}");
    sandbox.run(["run", &job, "--report", "report.json"]).success();
    sandbox
}

#[test]
fn every_example_moves_rows_and_rejects_none() {
    let entries = fs::read_dir(Path::new(REPOSITORY).join("conf/examples")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.ends_with(".json")).collect();
    assert!(!names.is_empty());
    for name in names {
        let records = &run_example(&name).report()["records"];
        assert!(records["written"].as_u64().unwrap() > 0, "{name}: {records}");
        assert_eq!(records["dirty"], 0, "{name}");
    }
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn duckdb_reads_the_sample_back_unchanged_needs_python() {
    let sandbox = run_example("csv-to-parquet.json");
    let types = sandbox.duckdb(&format!("SELECT column_type FROM (DESCRIBE FROM '{WRITTEN}')"));
    assert_eq!(
        types.join(" "),
        "BIGINT VARCHAR VARCHAR VARCHAR INTEGER DECIMAL(12,2) BOOLEAN DATE TIMESTAMP VARCHAR"
    );
    let sample = sandbox.duckdb("FROM read_csv('datasets/orders.csv', all_varchar = true)");
    assert_eq!(sample.len(), SAMPLE_ROWS);
    assert_eq!(sandbox.duckdb(&format!("FROM '{WRITTEN}' ORDER BY order_id")), sample);
}

#[test]
#[ignore = "needs Spark; run tests/run"]
fn spark_reads_the_sample_back_unchanged_needs_spark() {
    let printed = run_example("csv-to-parquet.json").spark(
        r#"
        written = spark.read.parquet("out/orders")
        sample = spark.read.csv("datasets/orders.csv", header=True, multiLine=True, escape='"')
        rows = written.orderBy("order_id").select([written[c].cast("string") for c in written.columns])
        for ours, theirs in zip(rows.collect(), sample.collect(), strict=True):
            assert ours == theirs, (ours, theirs)
        print(written.count(), *(kind for _, kind in written.dtypes))
        "#,
    );
    let types = "bigint string string string int decimal(12,2) boolean date timestamp_ntz string";
    assert_eq!(printed, format!("{SAMPLE_ROWS} {types}"));
}

const ORDERS: [&str; 4] = [
    "1|杭州|19.90|2031-01-02|2031-01-02 03:04:05.123456",
    "2||-0.05|2031-01-02|1969-12-31 23:59:58.500000",
    "3|NULL|NULL|2031-01-03|NULL",
    "4|O'Neil|9999999999.99|1000-01-01|9999-12-31 23:59:59.999999",
];

fn insert_orders() -> String {
    let value = |text: &str| {
        if text == "NULL" { text.into() } else { format!("'{}'", text.replace('\'', "''")) }
    };
    let rows =
        ORDERS.map(|row| format!("({})", row.split('|').map(value).collect::<Vec<_>>().join(",")));
    format!("INSERT INTO orders VALUES {}", rows.join(","))
}

/// Prints `table`, which Spark has read, in the form of [`ORDERS`].
const SHOW_ORDERS: &str = r#"
for row in table.orderBy("id").selectExpr("id", "customer", "total", "string(day)",
        "date_format(placed_at, 'yyyy-MM-dd HH:mm:ss.SSSSSS')").collect():
    print("|".join("NULL" if value is None else str(value) for value in row))
"#;

/// The same for pyarrow.
const PRINT_ORDERS: &str = r#"
for row in table.sort_by("id").to_pylist():
    row["placed_at"] = row["placed_at"] and row["placed_at"].isoformat(" ", "microseconds")
    names = ["id", "customer", "total", "day", "placed_at"]
    print("|".join("NULL" if row[name] is None else str(row[name]) for name in names))
"#;

fn server_example(name: &str, variables: &[(&str, &str)]) -> Vec<String> {
    let variables = variables.iter().map(|(name, value)| format!("-D{name}={value}"));
    ["run".into(), format!("{REPOSITORY}/conf/examples/servers/{name}")]
        .into_iter()
        .chain(variables)
        .collect()
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn postgres_lands_in_partitions_needs_postgres_needs_minio_needs_python_needs_spark() {
    let (sandbox, database, store) = (Sandbox::new(), Postgres::new(), Store::minio());
    let columns = "id bigint, customer text, total numeric(12,2), day date, placed_at timestamp";
    database.sql(&format!("CREATE TABLE orders ({columns}); {}", insert_orders()));
    let arguments = server_example(
        "postgres-to-s3.json",
        &[
            ("database", &database.url()),
            ("user", &database.user),
            ("endpoint", store.setting("endpoint")),
            ("folder", &store.url),
        ],
    );
    for _ in 0..2 {
        store
            .with_keys(sandbox.command(&arguments))
            .env("PGPASSWORD", &database.password)
            .run()
            .success();
    }
    store.download(&sandbox, "lake");
    assert_eq!(sandbox.files("lake").len(), 4, "one file for each day, and _SUCCESS");
    assert_eq!(
        sandbox.python(&format!("table = pq.read_table('lake'){PRINT_ORDERS}")),
        ORDERS.join("\n")
    );
    let script = format!(
        "table = spark.read.parquet('lake'); table.write.partitionBy('day').parquet('theirs'){SHOW_ORDERS}"
    );
    assert_eq!(sandbox.spark(&script), ORDERS.join("\n"));

    let theirs = Store::minio();
    theirs.upload(&sandbox, "theirs");
    let column = json!(["id", "customer", "total", "day", "placed_at"]);
    let rows = sandbox.rows_of(theirs.plugin("parquetreader", json!({"column": column})));
    assert_eq!(rows, ORDERS.map(|row| row.replace(".500000", ".5")));
}

#[test]
#[ignore = "needs servers; run tests/run"]
fn mysql_lands_in_orc_needs_mariadb_needs_hdfs_needs_python_needs_spark() {
    let (sandbox, database, store) = (Sandbox::new(), MySql::mariadb(), Store::hdfs());
    let columns = "id bigint, customer text, total decimal(12,2), day date, placed_at datetime(6)";
    database.sql(&format!("CREATE TABLE orders ({columns}); {}", insert_orders()));
    let (hdfs, folder) = store.server_and_path();
    let variables = [
        ("database", &*database.url()),
        ("user", &database.user),
        ("hdfs", hdfs),
        ("folder", folder),
    ];
    let command = sandbox.command(server_example("mysql-to-hdfs.json", &variables));
    command.env("MYSQL_PWD", &database.password).run().success();

    let url = &store.url;
    let script = format!(
        r#"
table = spark.read.orc('{url}')
table.write.orc('{url}_theirs')
hadoop = spark._jvm.org.apache.hadoop.fs
folder = hadoop.Path('{url}')
folder.getFileSystem(spark._jsc.hadoopConfiguration()).copyToLocalFile(folder, hadoop.Path('copy'))
{SHOW_ORDERS}"#
    );
    assert_eq!(sandbox.spark(&script), ORDERS.join("\n"));
    // The file with the last two rows has a timestamp beyond pyarrow's nanoseconds.
    let script = format!(
        r#"
files = [orc.ORCFile(name) for name in glob.glob('copy/orders*')]
fit = [file.read() for file in files if 4 not in file.read(['id'])['id'].to_pylist()]
table = pa.concat_tables(fit){PRINT_ORDERS}"#
    );
    assert_eq!(sandbox.python(&script), ORDERS[..2].join("\n"));

    let reader = json!({"defaultFS": hdfs, "path": format!("{folder}_theirs/*"), "fileType": "orc", "column": ["*"]});
    let rows = sandbox.rows_of(plugin("hdfsreader", reader));
    assert_eq!(rows, ORDERS.map(|row| row.replace(".500000", ".5")));
}

#[test]
fn the_handler_names_each_new_partition() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id,city\n1,a/b\n2,O'Neil\n");
    let script = format!("{REPOSITORY}/conf/examples/servers/add-partitions.py");
    let command =
        json!(["python3", script, "shop.orders", "sh", "-c", r#"printf %s "$0" > statement"#]);
    let job = Job::new(
        plugin("txtfilereader", json!({"path": "in.csv"})),
        plugin("orcwriter", json!({"path": "out", "partitionBy": ["city"]})),
    );
    sandbox
        .run_job(&job.set("job.postHandler", plugin("exec", json!({"command": command}))))
        .success();
    assert_eq!(
        sandbox.text("statement"),
        r"ALTER TABLE shop.orders ADD IF NOT EXISTS PARTITION (`city`='O\'Neil') PARTITION (`city`='a/b')"
    );
}
