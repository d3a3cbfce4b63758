//! Reads the watermarks that a run starts from, and moves them once its rows are committed.

use std::collections::BTreeMap;

use super::Run;
use super::pipeline::Pipeline;
use crate::journal::{EntryHistory, hash};
use crate::{Error, Result, Watermarks};

impl Run {
    /// The keys under which the job's watermarks are stored: one for each incremental entry of
    /// `job.content`.
    #[doc(hidden)]
    pub fn watermark_keys(&self) -> Vec<String> {
        let incremental = self.pipelines.iter().filter(|pipeline| pipeline.reader.is_incremental());
        let mut keys: Vec<String> =
            incremental.map(|pipeline| self.watermark_key(pipeline)).collect();
        keys.dedup();
        keys
    }

    fn watermark_key(&self, pipeline: &Pipeline) -> String {
        let text = match self.options.journal.as_ref().and_then(|journal| journal.key.as_ref()) {
            Some(key) => format!("{key} {}", pipeline.content),
            None => format!("{} {}", pipeline.places, self.own_folder()),
        };
        hash(text.as_bytes())
    }

    fn watermarks(&self) -> Result<Watermarks> {
        let journal = self.options.journal.as_ref().ok_or_else(|| {
            Error::new("an incremental job needs a folder for its watermark")
                .help("set `Options::journal`")
        })?;
        Watermarks::open_with(
            &journal.folder,
            self.open_remote_state,
            &self.context.uncancellable(),
        )
    }

    /// Gives each incremental pipeline the watermark that it goes on from.
    pub(super) fn load_watermarks(&mut self) -> Result<()> {
        for key in self.watermark_keys() {
            let mut tables =
                self.watermarks()?.get(&key)?.map(|file| file.tables).unwrap_or_default();
            if tables.is_empty() {
                log::info!("the job has no watermark yet (key {key}), and reads everything");
            }
            for entry in 0..self.pipelines.len() {
                if self.watermark_key(&self.pipelines[entry]) == key {
                    let pipeline = &mut self.pipelines[entry];
                    pipeline.watermark = tables.remove(&pipeline.table_name().unwrap_or_default());
                }
            }
        }
        Ok(())
    }

    /// Stores the watermarks of those `entries` whose rows are committed. It can be repeated.
    pub(super) fn move_watermarks(&self, entries: &[EntryHistory]) -> Result<()> {
        let mut moved: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (pipeline, entry) in
            self.pipelines.iter().zip(entries).filter(|(_, entry)| entry.published.is_some())
        {
            if let Some(watermark) = entry.tasks.as_ref().and_then(|tasks| tasks.watermark.clone())
            {
                let tables =
                    moved.entry((self.watermark_key(pipeline), &pipeline.places)).or_default();
                tables.insert(pipeline.table_name().unwrap_or_default(), watermark);
            }
        }
        moved
            .into_iter()
            .try_for_each(|((key, job), tables)| self.watermarks()?.advance(&key, job, tables))
    }
}
