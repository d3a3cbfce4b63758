//! A program that runs a job with a reader and a handler of its own: `cargo run --example embed`.

use std::ops::Range;
use std::sync::Arc;

use datax_arrow::arrow::array::{Int64Array, RecordBatch};
use datax_arrow::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow::{
    Batch, Handler, Job, JobContext, Options, Origin, Output, Reader, Report, Result, Run, Source,
    Split, SplitAdvice, Stage, Variables,
};
use schemars::JsonSchema;
use serde::Deserialize;

const ROWS_PER_BATCH: usize = 64 << 10;

const JOB: &str = r#"{"job": {
    "setting": {"speed": {"channel": 2}},
    "content": [{
        "reader": {"name": "squarereader", "parameter": {"count": 1000}},
        "writer": {"name": "parquetwriter", "parameter": {"path": "${out}", "writeMode": "truncate"}}
    }],
    "postHandler": {"pluginName": "announce", "parameter": {"title": "squares"}}
}}"#;

/// The type is the `parameter` object, and its comments are the help.
#[derive(Deserialize, JsonSchema)]
struct Squares {
    /// How many numbers to square.
    count: i32,
}

impl Reader for Squares {
    type Split = Range<i64>;

    fn init(&mut self, _: &JobContext) -> Result<SchemaRef> {
        let column = |name| Field::new(name, DataType::Int64, false);
        Ok(Arc::new(Schema::new(vec![column("n"), column("square")])))
    }

    fn split(&self, advice: SplitAdvice, _: &JobContext) -> Result<Vec<Split<Range<i64>>>> {
        let parts = advice.channels as i64;
        let bound = |part| i64::from(self.count) * part / parts;
        let ranges = (0..parts).map(|part| bound(part)..bound(part + 1));
        Ok(ranges.map(|range| Split::new(range.clone(), format!("numbers {range:?}"))).collect())
    }

    fn read(&self, range: Range<i64>, output: &mut Output<'_>) -> Result<()> {
        let source = Source::rows("squares");
        for first in range.clone().step_by(ROWS_PER_BATCH) {
            let numbers = Int64Array::from_iter_values((first..range.end).take(ROWS_PER_BATCH));
            let squares: Int64Array = numbers.unary(|n| n * n);
            let columns = vec![Arc::new(numbers) as _, Arc::new(squares) as _];
            let records = RecordBatch::try_new(output.schema().clone(), columns)?;
            output
                .send(Batch { records, origin: Origin::consecutive(&source, first as u64 + 1) })?;
        }
        Ok(())
    }
}

#[derive(Deserialize, JsonSchema)]
struct Announce {
    /// What to call the rows.
    title: String,
}

impl Handler for Announce {
    fn handle(
        &self,
        _: Stage,
        _: &serde_json::Value,
        report: &Report,
        _: &JobContext,
    ) -> Result<()> {
        println!("{} {} in {} files", report.records.written, self.title, report.files.len());
        Ok(())
    }
}

/// Writes the squares to `folder`, as Parquet.
pub fn run(folder: &str) -> Result<Report> {
    let mut registry = datax_arrow::registry();
    registry.reader("squarereader", "Makes square numbers", |reader: Squares, _| Ok(reader));
    registry.handler("announce", "Prints the outcome", |handler: Announce, _| Ok(handler));
    let mut variables = Variables::default();
    variables.set("out", folder);
    let job = Job::parse("the example", JOB, &variables)?;
    Ok(Run::new(job, &registry, Options::default())?.execute(&()))
}

fn main() -> Result<()> {
    run("out/squares")?.error.map_or(Ok(()), Err)
}
