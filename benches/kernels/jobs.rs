//! Small whole jobs on TPC-H `lineitem`, in one channel.
//!
//! A job that ends in `discard` shows its reader alone. A writer costs what it adds to that.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use datax_arrow::{Job, Options, Run, Status, Variables};
use divan::Bencher;
use divan::counter::ItemsCount;
use serde_json::{Value, json};
use tempfile::TempDir;
use tpchgen::csv::LineItemCsv;
use tpchgen::generators::LineItemGenerator;

const ROWS: usize = 300_000;

/// The types of `lineitem`, each with the number of adjacent columns that have it.
const TYPES: [(&str, usize); 6] =
    [("bigint", 3), ("int", 1), ("decimal(15,2)", 4), ("string", 2), ("date", 3), ("string", 3)];

/// Writes a CSV file into `folder`, and gives its reader.
fn csv_source(folder: &Path) -> Value {
    let mut text = String::new();
    for row in LineItemGenerator::new(1.0, 1, 1).iter().take(ROWS) {
        writeln!(text, "{}", LineItemCsv::new(row)).unwrap();
    }
    let path = folder.join("lineitem.csv");
    fs::write(&path, text).unwrap();

    let types = TYPES.into_iter().flat_map(|(name, count)| std::iter::repeat_n(name, count));
    let columns = types.enumerate().map(|(index, name)| match name {
        "date" => json!({"index": index, "type": name, "format": "yyyy-MM-dd"}),
        _ => json!({"index": index, "type": name}),
    });
    json!({"name": "txtfilereader", "parameter": {"path": [path], "column": Value::from_iter(columns)}})
}

/// As [`csv_source`], for Parquet. It is uncompressed, to keep the reader's share small.
fn parquet_source(folder: &Path) -> Value {
    let path = folder.join("source");
    execute(&job(csv_source(folder), parquet_writer(&path, "none")));
    json!({"name": "parquetreader", "parameter": {"path": [path]}})
}

fn parquet_writer(path: &Path, compress: &str) -> Value {
    let parameter = json!({"path": path, "writeMode": "truncate", "compress": compress});
    json!({"name": "parquetwriter", "parameter": parameter})
}

fn discard() -> Value {
    json!({"name": "streamwriter", "parameter": {"print": false}})
}

fn job(reader: Value, writer: Value) -> String {
    let content = json!([{"reader": reader, "writer": writer}]);
    json!({"job": {"setting": {"speed": {"channel": 1}}, "content": content}}).to_string()
}

fn execute(text: &str) {
    let job = Job::parse("job.json", text, &Variables::default()).unwrap();
    let report = Run::new(job, &datax_arrow::registry(), Options::default()).unwrap().execute(&());
    assert_eq!((report.status, report.records.written), (Status::Succeeded, ROWS as u64));
}

fn time(bencher: Bencher, source: fn(&Path) -> Value, writer: impl FnOnce(&Path) -> Value) {
    let folder = TempDir::with_prefix("datax-arrow-bench-").unwrap();
    let text = job(source(folder.path()), writer(&folder.path().join("out")));
    bencher.counter(ItemsCount::new(ROWS)).bench_local(|| execute(&text));
}

#[divan::bench(sample_count = 10)]
fn csv_to_discard(bencher: Bencher) {
    time(bencher, csv_source, |_| discard());
}

#[divan::bench(sample_count = 10)]
fn parquet_to_discard(bencher: Bencher) {
    time(bencher, parquet_source, |_| discard());
}

#[divan::bench(sample_count = 10, args = ["none", "snappy", "zstd"])]
fn parquet_to_parquet(bencher: Bencher, compress: &str) {
    time(bencher, parquet_source, |out| parquet_writer(out, compress));
}
