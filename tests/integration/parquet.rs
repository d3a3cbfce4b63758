//! Parquet in and out, judged by the `parquet` crate, pyarrow, DuckDB and Spark.

mod reading;
mod times;
mod writing;

use std::fs::File;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::support::{Job, Sandbox, plugin};

/// Copies Parquet from `in` to `out`, with more parameters for either end.
fn copy(mut reader: Value, mut writer: Value) -> Job {
    reader.as_object_mut().unwrap().entry("path").or_insert(json!("in"));
    writer.as_object_mut().unwrap().entry("path").or_insert(json!("out"));
    Job::new(plugin("parquetreader", reader), plugin("parquetwriter", writer)).channels(1)
}

fn plain_copy() -> Job {
    copy(json!({}), json!({}))
}

fn save<const N: usize>(sandbox: &Sandbox, name: &str, columns: [(&str, ArrayRef); N]) {
    let nullable = columns.map(|(name, array)| (name, array, true));
    let records = RecordBatch::try_from_iter_with_nullable(nullable).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), records.schema(), None).unwrap();
    writer.write(&records).unwrap();
    sandbox.write(name, writer.into_inner().unwrap());
}

/// Each file in `out`, in the order of their names.
fn outputs(sandbox: &Sandbox) -> Vec<ParquetRecordBatchReaderBuilder<File>> {
    let open = |name: &String| File::open(sandbox.path("out").join(name)).unwrap();
    let files = sandbox.files("out");
    files.iter().map(|name| ParquetRecordBatchReaderBuilder::try_new(open(name)).unwrap()).collect()
}

fn load(file: ParquetRecordBatchReaderBuilder<File>) -> RecordBatch {
    let schema = file.schema().clone();
    concat_batches(&schema, &file.build().unwrap().map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

/// The names of the columns in `out`, then its sorted rows, as `1|a|NULL`.
fn table(sandbox: &Sandbox) -> Vec<String> {
    let (mut rows, mut header) = (Vec::new(), String::new());
    for records in outputs(sandbox).into_iter().map(load) {
        let names: Vec<_> = records.schema().fields().iter().map(|f| f.name().clone()).collect();
        header = names.join("|");
        let options = FormatOptions::new().with_null("NULL");
        let columns =
            records.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap());
        let columns: Vec<_> = columns.collect();
        rows.extend((0..records.num_rows()).map(|row| {
            columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|")
        }));
    }
    rows.sort();
    rows.insert(0, header);
    rows
}
