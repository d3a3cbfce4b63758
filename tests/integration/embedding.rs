//! The engine as a library, with plugins that misbehave in ways that the built-in ones cannot.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use datax_arrow::arrow::array::{Int64Array, RecordBatch};
use datax_arrow::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datax_arrow::{
    Batch, Error, Job, JobContext, Options, Origin, Output, Reader, Report, Result, Run, Source,
    Split, SplitAdvice, Status,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

/// Task 0 does as it is told. With a lasting fault, the others never end by themselves.
#[derive(Deserialize, JsonSchema)]
struct Scripted {
    fault: Option<String>,
    #[serde(skip)]
    has_failed: AtomicBool,
}

impl Reader for Scripted {
    type Split = usize;

    fn init(&mut self, _: &JobContext) -> Result<SchemaRef> {
        Ok(Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, true)])))
    }

    fn split(&self, advice: SplitAdvice, _: &JobContext) -> Result<Vec<Split<usize>>> {
        Ok((0..advice.channels).map(|part| Split::new(part, "")).collect())
    }

    fn read(&self, part: usize, output: &mut Output<'_>) -> Result<()> {
        let records = RecordBatch::try_new(
            output.schema().clone(),
            vec![Arc::new(Int64Array::from(vec![1, 2]))],
        )?;
        let batch = Batch { records, origin: Origin::consecutive(&Source::rows("script"), 1) };
        output.task().leave_message("part", part.to_string());
        output.task().warn("an odd value", 2);
        if self.fault.as_deref() == Some("passing") && !self.has_failed.swap(true, SeqCst) {
            return Err(Error::transient("the link broke"));
        }
        loop {
            output.send(batch.clone())?;
            match (self.fault.as_deref(), part) {
                (None | Some("passing"), _) => return Ok(()),
                (Some("panic"), 0) => panic!("a bug in a plugin"),
                (Some(fault), 0) => return Err(Error::new(fault)),
                _ => {}
            }
        }
    }
}

fn run(fault: Option<&str>) -> Report {
    let mut registry = datax_arrow::registry();
    registry.reader("scripted", "", |params: Scripted, _| Ok(params));
    let reader = json!({"name": "scripted", "parameter": {"fault": fault}});
    let writer = json!({"name": "streamwriter", "parameter": {"print": false}});
    let job = json!({"job": {"setting": {"speed": {"channel": 3}}, "content": {"reader": reader, "writer": writer}}});
    Run::new(Job::from_json(&job).unwrap(), &registry, Options::default()).unwrap().execute(&())
}

#[test]
fn tasks_leave_messages() {
    let report = run(None);
    assert_eq!((report.status, report.records.written), (Status::Succeeded, 6));
    assert_eq!(report.messages["part"], ["0", "1", "2"]);
}

#[test]
fn a_task_that_runs_again_counts_its_warnings_once() {
    let report = run(Some("passing"));
    assert_eq!((report.status, report.tasks.retried), (Status::Succeeded, 1));
    let odd = report.warnings.iter().find(|warning| warning.message == "an odd value");
    assert_eq!(odd.unwrap().count, 6);
}

#[test]
fn the_first_error_cancels_the_other_tasks_and_is_the_one_reported() {
    let report = run(Some("the source broke"));
    assert_eq!(report.status, Status::Failed);
    assert_eq!(report.error.unwrap().message(), "scripted: the source broke");
}

#[test]
fn a_panic_in_a_plugin_fails_the_job() {
    assert_eq!(
        run(Some("panic")).error.unwrap().message(),
        "scripted: stopped on an internal error"
    );
}

#[path = "../../examples/embed.rs"]
#[expect(dead_code, reason = "its `main` is the example's")]
mod example;

#[test]
fn the_example_runs_its_own_reader_and_handler() {
    let sandbox = crate::support::Sandbox::new();
    let report = example::run(sandbox.path("out").to_str().unwrap()).unwrap();
    assert_eq!((report.status, report.files.len()), (Status::Succeeded, 2));
    let mut squares: Vec<_> = (0..1000).map(|n| format!("{n}|{}", n * n)).collect();
    squares.sort();
    assert_eq!(
        sandbox.rows_of(json!({"name": "parquetreader", "parameter": {"path": "out"}})),
        squares
    );
}
