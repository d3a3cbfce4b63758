//! Cuts the sources into tasks, and records those.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::epoch::Epoch;
use super::incremental::{self, Copies};
use super::pipeline::Flow;
use super::{Plan, PlannedTask, plan};
use crate::changes::Phase;
use crate::journal::{NextWatermark, Record, Tasks};
use crate::{
    Error, Increment, Packed, Result, Since, Split, SplitAdvice, TaskLayout, mask_secrets,
};

/// Works out what this run is to load of each of `entries`.
pub(super) fn split(
    epoch: &Epoch<'_>,
    flows: &[Flow],
    entries: impl IntoIterator<Item = usize>,
) -> Result<()> {
    // Many tables have one file.
    let mut copies: HashMap<usize, Copies> = HashMap::new();
    for entry in entries {
        let (pipeline, flow, job) =
            (&epoch.pipelines[entry], &flows[entry], epoch.context_of(entry));
        let (reader, advice) = (&pipeline.reader, advice(epoch, entry, flow));
        let carried_over = epoch.journal.history().entries[entry].carried_over.clone();
        if let Some(captured) = &pipeline.captured {
            let is_loaded = captured.table.phase != Phase::Follow;
            let splits = if is_loaded { reader.split(advice, &job)? } else { Vec::new() };
            record_tasks(epoch, entry, flow, splits, captured.position.get().cloned())?;
        } else if let Some(key) = &pipeline.key {
            let copies = match copies.entry(pipeline.content) {
                Entry::Occupied(read) => read.into_mut(),
                Entry::Vacant(unread) => unread.insert(Copies::read(epoch.setup, key)?),
            };
            let start = incremental::start(epoch, (entry, flow), key, copies)?;
            let may_start_again = epoch.setup.options.restart;
            let since = Since { watermark: start.watermark.as_ref(), may_start_again };
            let Increment { splits, watermark } = reader.split_since(since, advice, &job)?;
            let next = watermark.map(|watermark| start.advance_to(watermark, &job));
            record_tasks(epoch, entry, flow, splits, next)?;
        } else if carried_over.is_empty() {
            split_whole(epoch, entry, flow)?;
        } else {
            let splits = reader.split_rest(&carried_over, &[], advice, &job)?;
            record_tasks(epoch, entry, flow, splits, None)?;
        }
    }
    Ok(())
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
        TaskLayout::Free | TaskLayout::Keyed if flow.most_rows.is_some() => TaskLayout::Single,
        layout => layout,
    }
}

pub(super) fn advice(epoch: &Epoch<'_>, entry: usize, flow: &Flow) -> SplitAdvice {
    let auto_split = match layout(epoch, entry, flow) {
        TaskLayout::Free | TaskLayout::Single => true,
        TaskLayout::Keyed => epoch.setup.budget.wanted_channels > 1,
        TaskLayout::Exactly(_) => false,
    };
    let auto_split = auto_split
        && flow.most_rows.is_none()
        && epoch.setup.settings.job.setting.auto_split != Some(false);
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
    splits: Vec<Split<Packed>>,
    increment: Option<NextWatermark>,
) -> Result<()> {
    let (pipeline, job) = (&epoch.pipelines[entry], &epoch.setup.context);
    // A target with a position knows by itself which rows it has.
    let has_position = increment.as_ref().is_some_and(|next| next.is_kept_in_target);
    let tasks = Tasks {
        shape: flow.shape(job),
        splits: into_tasks(epoch, entry, flow, splits)?,
        increment,
        watermark: None,
        only_append: !has_position && pipeline.only_appends(flow, job)?,
        has_post_sql: !flow.load.removed_after.is_empty(),
        guarantee: Some(pipeline.writer.guarantee()),
    };
    epoch.journal.record(Record::Split { entry, tasks: tasks.into() })
}

/// The splits of each task.
pub(super) fn into_tasks(
    epoch: &Epoch<'_>,
    entry: usize,
    flow: &Flow,
    mut splits: Vec<Split<Packed>>,
) -> Result<Vec<Vec<Split<Packed>>>> {
    for split in &mut splits {
        split.label = mask_secrets(&split.label);
    }
    Ok(match layout(epoch, entry, flow) {
        TaskLayout::Single => vec![splits],
        TaskLayout::Exactly(wanted) if wanted != splits.len() => {
            let cause =
                format!("the target has {wanted} tables, but the source {} tasks", splits.len());
            return Err(
                Error::new(cause).help("name one target table, or one for each task of the source")
            );
        }
        _ if advice(epoch, entry, flow).auto_split
            && !epoch.pipelines[entry].reader.is_database() =>
        {
            plan::bundles(splits, epoch.setup.budget.wanted_channels)
        }
        _ => splits.into_iter().map(|split| vec![split]).collect(),
    })
}

pub(super) fn recorded_plan(epoch: &Epoch<'_>, flows: &[Flow]) -> Plan {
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
    let widest = flows.iter().map(|flow| flow.delivered.fields().len()).max();
    let channels = epoch.setup.budget.channels_for(widest.unwrap_or(0));
    Plan::new(tasks, channels, epoch.setup.settings.channels_per_group.get())
}
