//! One pass from the sources to the targets: a pipeline for each table, and the journal of their steps.

use std::sync::atomic::AtomicBool;

use super::pipeline::Pipeline;
use super::setup::Setup;
use crate::journal::{EntryHistory, History, Journal, Record};
use crate::{Guarantee, JobContext, Result, Table};

/// An *entry* is the number of a pipeline, and of its part of the journal.
pub(super) struct Epoch<'a> {
    pub setup: &'a Setup,
    pub pipelines: Vec<Pipeline>,
    pub journal: Journal,
    /// Whether something staged may be left that only the journal leads to.
    pub has_left_debris: AtomicBool,
    /// Whether an earlier attempt of this run has left no record in its state folder.
    pub is_blind_retry: bool,
}

impl<'a> Epoch<'a> {
    /// Asks the readers of `contents` for their tables. It comes before all else that touches a source.
    pub fn new(setup: &'a Setup, contents: Vec<Pipeline>) -> Result<Self> {
        Self::among(setup, contents, &|_| true)
    }

    /// The same, for only the tables that are wanted by their [`Pipeline::full_name`].
    pub fn among(
        setup: &'a Setup,
        contents: Vec<Pipeline>,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut pipelines = Vec::new();
        for content in contents {
            pipelines.extend(content.for_each_table(is_wanted, &setup.context)?);
        }
        Ok(Self::of(setup, pipelines))
    }

    /// Makes the writers for these [`Self::tables`], without asking the source. Nothing can be read.
    pub fn without_source(
        setup: &'a Setup,
        contents: Vec<Pipeline>,
        tables: &[(usize, Table)],
    ) -> Result<Self> {
        let mut pipelines = Vec::new();
        for pipeline in contents {
            let mut readers = Vec::new();
            for (_, table) in tables.iter().filter(|(content, _)| *content == pipeline.content) {
                readers.push((table.clone(), pipeline.reader.remake(&setup.context)?));
            }
            if readers.is_empty() {
                pipelines.push(pipeline);
            } else {
                pipelines.extend(pipeline.with_readers(readers, &setup.context)?);
            }
        }
        Ok(Self::of(setup, pipelines))
    }

    fn of(setup: &'a Setup, pipelines: Vec<Pipeline>) -> Self {
        let journal = Journal::in_memory(pipelines.iter().map(Pipeline::full_name).collect());
        Self {
            setup,
            pipelines,
            journal,
            has_left_debris: AtomicBool::new(false),
            is_blind_retry: false,
        }
    }

    /// Replaces the plugins with new ones for the same tables, since each can have only one `init`.
    pub fn renew_plugins(&mut self) -> Result<()> {
        let (job, names) = (&self.setup.context, self.plugin_names());
        job.release_targets();
        let mut contents = Vec::new();
        for tables in self.pipelines.chunk_by(|a, b| a.content == b.content) {
            contents.push(tables[0].remake(job)?);
        }
        let is_known = |name: &str| names.iter().any(|known| known == name);
        let renewed = Self::among(self.setup, contents, &is_known)?;
        if renewed.plugin_names() != names {
            return Err(
                crate::Error::new("a table of the source is gone").help("run the job again")
            );
        }
        self.pipelines = renewed.pipelines;
        Ok(())
    }

    /// The same for the tables that the source has now. The journal has to start afresh.
    pub fn renew_tables(&mut self) -> Result<()> {
        let job = &self.setup.context;
        job.release_targets();
        self.pipelines = Self::new(self.setup, vec![self.pipelines[0].remake(job)?])?.pipelines;
        Ok(())
    }

    pub fn plugin_names(&self) -> Vec<String> {
        self.pipelines.iter().map(Pipeline::full_name).collect()
    }

    /// The tables that were found, each with the number of its entry of `job.content`.
    pub fn tables(&self) -> Vec<(usize, Table)> {
        self.pipelines.iter().filter_map(|it| Some((it.content, it.table.clone()?))).collect()
    }

    /// A copy, so that the journal is not locked while a plugin works.
    pub fn entries(&self) -> Vec<EntryHistory> {
        self.journal.history().entries.clone()
    }

    pub fn is_sealed(&self) -> bool {
        self.journal.history().is_sealed()
    }

    pub fn is_staged(&self, entry: usize) -> bool {
        self.is_staged_in(&self.journal.history(), entry)
    }

    /// Whether the run can be given up without a trace, as long as it is not sealed.
    pub fn can_start_again(&self) -> bool {
        (0..self.pipelines.len()).all(|entry| self.is_staged(entry))
    }

    /// A writer knows only after `init`, which a run that merely finishes a commit leaves out.
    pub fn is_staged_in(&self, history: &History, entry: usize) -> bool {
        let recorded = history.entries[entry].tasks.as_ref().and_then(|tasks| tasks.guarantee);
        recorded.unwrap_or_else(|| self.pipelines[entry].writer.guarantee()) == Guarantee::Staged
    }

    /// Whether all that the entry's writer stages is in its receipts.
    pub fn stages_files(&self, entry: usize) -> bool {
        self.is_staged(entry) && !self.pipelines[entry].writer.is_database()
    }

    /// Whether its writer stages in `prepare` too, and clears that in `cleanup`.
    pub fn stages_tables(&self, entry: usize) -> bool {
        self.is_staged(entry) && self.pipelines[entry].writer.is_database()
    }

    /// The context for the plugins of one entry.
    pub fn context_of(&self, entry: usize) -> JobContext {
        self.context_in(&self.journal.history(), entry)
    }

    /// The same in the run that `history` is of.
    pub fn context_in(&self, history: &History, entry: usize) -> JobContext {
        let run_key = format!("{}.{entry}", history.start.run).into();
        let pipeline = &self.pipelines[entry];
        let increment = history.entries[entry].tasks.as_ref().and_then(|it| it.increment.as_ref());
        JobContext {
            run_key,
            is_marking: history.is_marking,
            has_journal: self.journal.is_stored(),
            is_incremental: pipeline.key.is_some(),
            advance: increment.filter(|it| it.is_kept_in_target).map(|it| it.advance.clone()),
            captured: pipeline.captured.as_ref().map(|captured| captured.table.clone()),
            outputs: pipeline.outputs.clone(),
            ..self.setup.context.clone()
        }
    }

    /// Records a step before or after the rows. For files those do nothing, and need no disk wait.
    pub fn record_step(&self, entry: usize, record: Record) -> Result<()> {
        if self.stages_files(entry) {
            self.journal.record_lightly(record)
        } else {
            self.journal.record(record)
        }
    }
}
