//! Cuts the sources into tasks, and records those.

use serde_json::Value as Json;

use super::pipeline::{Flow, Pipeline};
use super::{Plan, PlannedTask, Run, plan};
use crate::journal::{Record, Tasks};
use crate::{Error, Result, Split, SplitAdvice, TaskLayout, Watermark, mask_secrets};

impl Run {
    /// What this run is to load of one entry.
    pub(super) fn split(&self, entry: usize, flow: &Flow) -> Result<()> {
        let (pipeline, advice) = (&self.pipelines[entry], self.advice(entry));
        if !pipeline.reader.is_incremental() {
            return self.split_whole(entry, flow);
        }
        let (splits, watermark) =
            pipeline.reader.split_since(pipeline.watermark.as_ref(), advice, &self.context)?;
        self.record_tasks(entry, flow, splits, watermark)
    }

    /// All of its source, whatever earlier runs have loaded.
    pub(super) fn split_whole(&self, entry: usize, flow: &Flow) -> Result<()> {
        let splits = self.pipelines[entry].reader.split(self.advice(entry), &self.context)?;
        self.record_tasks(entry, flow, splits, None)
    }

    /// Of the rows of files that have one key, the last must win, so those are read in order.
    fn layout(&self, entry: usize) -> TaskLayout {
        let Pipeline { reader, writer, .. } = &self.pipelines[entry];
        let keeps_order = writer.merges_rows()
            && !reader.is_database()
            && self.settings.job.setting.auto_split != Some(true);
        match writer.layout() {
            TaskLayout::Keyed if keeps_order => TaskLayout::Single,
            layout => layout,
        }
    }

    fn advice(&self, entry: usize) -> SplitAdvice {
        let writer = &self.pipelines[entry].writer;
        let auto_split = match self.layout(entry) {
            TaskLayout::Free | TaskLayout::Single => true,
            TaskLayout::Keyed => self.wanted_channels > 1,
            TaskLayout::Exactly(_) => false,
        };
        let auto_split = auto_split && self.settings.job.setting.auto_split != Some(false);
        SplitAdvice {
            is_resumable: self.is_resumable(),
            may_repeat_rows: writer.merges_rows(),
            ..SplitAdvice::new(self.wanted_channels, auto_split)
        }
    }

    fn record_tasks(
        &self,
        entry: usize,
        flow: &Flow,
        mut splits: Vec<Split<Json>>,
        watermark: Option<Watermark>,
    ) -> Result<()> {
        let pipeline = &self.pipelines[entry];
        splits.iter_mut().for_each(|split| split.label = mask_secrets(&split.label));
        let splits = match self.layout(entry) {
            TaskLayout::Single => vec![splits],
            TaskLayout::Exactly(wanted) if wanted != splits.len() => {
                let cause = format!(
                    "the target has {wanted} tables, but the source {} tasks",
                    splits.len()
                );
                return Err(Error::new(cause)
                    .help("name one target table, or one for each task of the source"));
            }
            _ if self.advice(entry).auto_split && !pipeline.reader.is_database() => {
                plan::bundles(splits, self.wanted_channels)
            }
            _ => splits.into_iter().map(|split| vec![split]).collect(),
        };
        let only_append = self.only_appends(entry)?;
        let (shape, guarantee) = (flow.shape(&self.context), Some(pipeline.writer.guarantee()));
        let tasks = Tasks { shape, splits, watermark, only_append, guarantee };
        self.journal.record(Record::Split { entry, tasks })
    }

    pub(super) fn recorded_plan(&self) -> Plan {
        let mut tasks = Vec::new();
        for (content, entry) in self.journal.history().entries.iter().enumerate() {
            let slices = entry.tasks.iter().flat_map(|tasks| tasks.splits.clone()).enumerate();
            let table = self.pipelines[content].table_name();
            let first = tasks.len();
            tasks.extend(slices.map(|(slice, splits)| PlannedTask {
                id: first + slice,
                content,
                table: table.clone(),
                slice,
                splits,
            }));
        }
        Plan::new(tasks, self.budget.channels, self.settings.channels_per_group.get())
    }
}
