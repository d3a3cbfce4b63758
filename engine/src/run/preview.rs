//! The first rows of a job, without its writer.

use arrow::datatypes::SchemaRef;

use super::attempt::Attempt;
use super::channel::Channel;
use super::counters::Ledger;
use super::dirty::DirtyRows;
use super::epoch::Epoch;
use super::task::Task;
use super::throttle::Throttle;
use crate::convert::row_texts;
use crate::job::settings::ErrorLimit;
use crate::{Input, Result, SplitAdvice};

/// What one entry of `job.content` would hand to its writer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preview {
    /// The table, if the job has many.
    pub table: Option<String>,
    /// The columns, after the transformers.
    pub schema: SchemaRef,
    /// The first rows, as text.
    pub rows: Vec<Vec<Option<String>>>,
}

pub(super) fn preview(mut epoch: Epoch<'_>, count: usize) -> Result<Vec<Preview>> {
    let job = &epoch.setup.context;
    let dirty = DirtyRows::new(ErrorLimit::NONE, epoch.setup.settings.logged_dirty_rows, None)?;
    let mut previews = Vec::new();
    for pipeline in &mut epoch.pipelines {
        let flow = pipeline.init_without_writer(job)?;
        let mut rows = Vec::new();
        for (id, split) in
            pipeline.reader.split(SplitAdvice::new(1, false), job)?.iter().enumerate()
        {
            if rows.len() == count {
                break;
            }
            let take_rows = |input: &mut Input<'_>| {
                while rows.len() < count
                    && let Some(batch) = input.next_batch()?
                {
                    let first: Vec<usize> = (0..batch.num_rows().min(count - rows.len())).collect();
                    rows.extend(row_texts(&batch.records, &first, job.conventions()));
                }
                input.exhausted = true;
                Ok(())
            };
            let task = Task {
                id,
                slice: id,
                job,
                ledger: &Ledger::default(),
                dirty: dirty.attempt(),
                channel: Channel::new(0),
                attempt: Attempt::unrecorded(),
            };
            task.run(
                &flow,
                Throttle::none(),
                |output| pipeline.reader.read(std::slice::from_ref(split), output),
                take_rows,
            )?;
        }
        previews.push(Preview {
            table: pipeline.table_name(),
            schema: flow.converter.schema().clone(),
            rows,
        });
    }
    Ok(previews)
}
