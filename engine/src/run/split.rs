//! Cuts the sources into tasks, and records those.

use serde_json::Value as Json;

use super::epoch::Epoch;
use super::pipeline::Flow;
use super::{Plan, PlannedTask, plan};
use crate::journal::{Record, Tasks};
use crate::{Error, Increment, Result, Split, SplitAdvice, TaskLayout, Watermark, mask_secrets};

/// What this run is to load of one entry.
pub(super) fn split(epoch: &Epoch<'_>, entry: usize, flow: &Flow) -> Result<()> {
    let (pipeline, advice) = (&epoch.pipelines[entry], advice(epoch, entry, flow));
    if !pipeline.reader.is_incremental() {
        return split_whole(epoch, entry, flow);
    }
    let Increment { splits, watermark } =
        pipeline.reader.split_since(pipeline.watermark.as_ref(), advice, &epoch.setup.context)?;
    record_tasks(epoch, entry, flow, splits, watermark)
}

/// All of its source, whatever earlier runs have loaded.
pub(super) fn split_whole(epoch: &Epoch<'_>, entry: usize, flow: &Flow) -> Result<()> {
    let splits =
        epoch.pipelines[entry].reader.split(advice(epoch, entry, flow), &epoch.setup.context)?;
    record_tasks(epoch, entry, flow, splits, None)
}

/// Of the rows of files that have one key, the last must win, so those are read in order.
fn layout(epoch: &Epoch<'_>, entry: usize, flow: &Flow) -> TaskLayout {
    let keeps_order = flow.load.merges_rows
        && !epoch.pipelines[entry].reader.is_database()
        && epoch.setup.settings.job.setting.auto_split != Some(true);
    match flow.load.layout {
        TaskLayout::Keyed if keeps_order => TaskLayout::Single,
        layout => layout,
    }
}

fn advice(epoch: &Epoch<'_>, entry: usize, flow: &Flow) -> SplitAdvice {
    let auto_split = match layout(epoch, entry, flow) {
        TaskLayout::Free | TaskLayout::Single => true,
        TaskLayout::Keyed => epoch.setup.budget.wanted_channels > 1,
        TaskLayout::Exactly(_) => false,
    };
    let auto_split = auto_split && epoch.setup.settings.job.setting.auto_split != Some(false);
    SplitAdvice {
        is_resumable: epoch.setup.is_resumable(),
        may_repeat_rows: flow.load.merges_rows,
        ..SplitAdvice::new(epoch.setup.budget.wanted_channels, auto_split)
    }
}

fn record_tasks(
    epoch: &Epoch<'_>,
    entry: usize,
    flow: &Flow,
    mut splits: Vec<Split<Json>>,
    watermark: Option<Watermark>,
) -> Result<()> {
    let pipeline = &epoch.pipelines[entry];
    for split in &mut splits {
        split.label = mask_secrets(&split.label);
    }
    let splits = match layout(epoch, entry, flow) {
        TaskLayout::Single => vec![splits],
        TaskLayout::Exactly(wanted) if wanted != splits.len() => {
            let cause =
                format!("the target has {wanted} tables, but the source {} tasks", splits.len());
            return Err(
                Error::new(cause).help("name one target table, or one for each task of the source")
            );
        }
        _ if advice(epoch, entry, flow).auto_split && !pipeline.reader.is_database() => {
            plan::bundles(splits, epoch.setup.budget.wanted_channels)
        }
        _ => splits.into_iter().map(|split| vec![split]).collect(),
    };
    let only_append = pipeline.only_appends(flow, &epoch.setup.context)?;
    let (shape, guarantee) = (flow.shape(&epoch.setup.context), Some(pipeline.writer.guarantee()));
    let tasks = Tasks { shape, splits, watermark, only_append, guarantee };
    epoch.journal.record(Record::Split { entry, tasks })
}

pub(super) fn recorded_plan(epoch: &Epoch<'_>) -> Plan {
    let mut tasks = Vec::new();
    for (content, entry) in epoch.journal.history().entries.iter().enumerate() {
        let slices = entry.tasks.iter().flat_map(|tasks| tasks.splits.clone()).enumerate();
        let table = epoch.pipelines[content].table_name();
        let first = tasks.len();
        tasks.extend(slices.map(|(slice, splits)| PlannedTask {
            id: first + slice,
            content,
            table: table.clone(),
            slice,
            splits,
        }));
    }
    Plan::new(tasks, epoch.setup.budget.channels, epoch.setup.settings.channels_per_group.get())
}
