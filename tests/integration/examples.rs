//! The jobs in `conf/examples`, run as the manual says: from a folder that holds `datasets`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::{REPOSITORY, Sandbox};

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
